"""Importing a teacher's code, and only code that the person has named."""

import importlib.util
import os
import pkgutil
import sys
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from platformdirs import user_state_path

from kgxai.adapters.calling import their_code
from kgxai.errors import UsageError
from kgxai.workflows.formats import digest
from kgxai.workflows.registry import FACTORY


def place_of(text: str) -> Path:
    """Return the file of `file.py:name`, or the folder in which to look for `module:name`."""
    match = FACTORY.fullmatch(text)
    return Path(match["file"]).resolve() if match and match["file"] else Path.cwd()


def imported(name: str, place: Path) -> object:
    match = FACTORY.fullmatch(name)
    assert match, "the caller has told code from files"
    if match["file"] and not place.is_file():
        raise UsageError(f"the teacher's file {place} does not exist; check the path")
    if (folder := str(place.parent if match["file"] else place)) not in sys.path:
        sys.path.insert(0, folder)
    with their_code(name):
        if not match["file"]:
            return pkgutil.resolve_name(name)
        # Under its own name it could be taken for another file, or for a module such as `random`.
        spec = importlib.util.spec_from_file_location(f"teacher_{digest(bytes(place))}", place)
        assert spec, "a .py file has a spec"
        assert spec.loader, "and a loader"
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return attrgetter(match["name"])(module)


def permit(workspace: Path, name: str, place: Path) -> None:
    """Note, outside the workspace, that this person has named this code for it."""
    with suppress(OSError):  # then it has to be named each time
        (note := _note(workspace, name)).parent.mkdir(parents=True, exist_ok=True)
        note.write_bytes(bytes(place))


def permitted(workspace: Path, name: str) -> Path:
    """Return the place of code that a workspace names. A workspace may come from anyone."""
    if not (note := _note(workspace, name)).is_file():
        raise UsageError(
            f"the workspace's teacher is the Python code {name!r}, and kgxai runs only code "
            f"that you have named; if you trust it, add --teacher {name.partition(' (')[0]}"
        )
    return Path(os.fsdecode(note.read_bytes()))


def _note(workspace: Path, name: str) -> Path:
    return user_state_path("kgxai") / "teachers" / digest(bytes(workspace) + os.fsencode(name))
