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
from kgxai.text.concepts.mining import ConceptSettings
from kgxai.workflows.registry import MODELS
from tests.helpers import run

ROOT = Path(__file__).parents[1]
SETTINGS = [
    BuildSettings,
    ConceptSettings,
    *(entry.settings_class for entry in MODELS.values() if entry.settings),
]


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


@pytest.mark.parametrize("settings", SETTINGS)
def test_every_setting_is_listed_with_its_default(settings):
    for name, field in settings.model_fields.items():
        default = field.default
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else str(default)
        assert f"| `{name}` | {shown or 'none'} |" in text("docs/settings.md")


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
