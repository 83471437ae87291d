import os

import pytest

from kgxai.text.parser import DEFAULT_PARSER, MissingParser, load_parser


@pytest.fixture(scope="session")
def parser():
    """The real parser. Without it a test skips, unless KGXAI_REQUIRE_PARSER is set, as in CI."""
    try:
        return load_parser(DEFAULT_PARSER)
    except MissingParser as error:
        if os.environ.get("KGXAI_REQUIRE_PARSER"):
            raise
        pytest.skip(str(error))
