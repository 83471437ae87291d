import os
import shutil

import pytest

from kgxai.text.parser import DEFAULT_PARSER, MissingParser, load_parser
from tests.text.tiny import planted_workspace, tiny_bert


@pytest.fixture(scope="session")
def parser():
    """The real parser. Without it a test skips, unless KGXAI_REQUIRE_PARSER is set, as in CI."""
    try:
        return load_parser(DEFAULT_PARSER)
    except MissingParser as error:
        if os.environ.get("KGXAI_REQUIRE_PARSER"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def _planted(tmp_path_factory):
    return planted_workspace(tmp_path_factory.mktemp("planted"))


@pytest.fixture
def planted(_planted, tmp_path):
    """A workspace of `tiny.planted_tables`, which a test may change."""
    return shutil.copytree(_planted, tmp_path / "planted")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("encoder"))
