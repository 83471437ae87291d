"""The docs against the product."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import kgxai
from kgxai.cli import feedback, main
from kgxai.data.build import BuildSettings
from kgxai.text.aspects import ExtractorSettings
from kgxai.text.concepts.mining import ConceptSettings
from kgxai.workflows.registry import MODELS
from tests.helpers import run

ROOT = Path(__file__).parents[1]
SETTINGS = {
    "build-graph": BuildSettings,
    "extractor": ExtractorSettings,
    "concepts": ConceptSettings,
    **{name: entry.settings_class for name, entry in MODELS.items() if entry.settings},
}


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def test_the_python_examples_run(copied, monkeypatch, capsys):
    copied.rename(copied.with_name("kgxai-workspace"))
    monkeypatch.chdir(copied.parent)
    names = {}
    pages = text("docs/python.md") + text("docs/notebooks.md")
    for example in re.findall(r"```python\n(.*?)```", pages, re.DOTALL):
        exec(example, names)
    assert "Because you" in capsys.readouterr().out


@pytest.mark.parametrize("owner", SETTINGS)
def test_each_table_of_settings_has_them_all_with_their_defaults(owner):
    listed = {}
    for section in text("docs/settings.md").split("\n## ")[1:]:
        if owner in re.split(", | and ", section.partition("\n")[0]):
            listed |= dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", section, re.MULTILINE))
    defaults = {name: field.default for name, field in SETTINGS[owner].model_fields.items()}
    assert listed == {
        name: (",".join(map(str, value)) if isinstance(value, tuple) else str(value)) or "none"
        for name, value in defaults.items()
    }


def test_every_option_is_listed():
    for command in [*main.commands, *(f"feedback {name}" for name in feedback.commands)]:
        shown = run(*command.split(), "--help").stdout
        for option in set(re.findall(r"--[a-z-]+", shown)) - {"--help"}:
            assert option in text("docs/commands.md"), command


def test_the_demo_tells_the_whole_story(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    story = run("demo").stdout
    for part in ("hidden taste", "Because you", "nGLD", "does not want", "It falls", "before"):
        assert part in story
    assert "Wrote kgxai-demo.html" in story.splitlines()[-1]
    (written,) = tmp_path.iterdir()
    assert story.splitlines()[-7] in written.read_text(encoding="utf-8")  # the verdict


def test_the_guide_ends_with_named_reasons_and_a_repair(real_data, tmp_path, monkeypatch):
    shutil.copytree(real_data / "ml-100k-recbole", tmp_path / "ml-100k-recbole")  # no download
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    printed = ""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", text("docs/guide.md"), re.DOTALL):
        if kind == "python":
            Path("movies.py").write_text(block)
        elif kind == "sh":
            results = [run(*shlex.split(line)[1:]) for line in block.splitlines()]
            assert [result.exit_code for result in results] == [0] * len(results)
            printed = "".join(result.stdout for result in results)
        else:
            assert set(block.splitlines()) <= set(printed.splitlines())
    assert "Because you watched Star Wars" in printed
    assert "294" not in [row.item for row in kgxai.recommend("4", top=10)]
