"""Teachers that are not built in: a file of scores, `module:factory`, or an object.

A file's rows are copied into the workspace. Of a Python model, only a sample of its scores is
stored, by which a student knows it again.
"""

import hashlib
import inspect
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from kgxai.adapters import TrainingData, adapted
from kgxai.adapters.aligned import aligned, is_factory
from kgxai.adapters.calling import their_code
from kgxai.adapters.lists import Lists, match_lists
from kgxai.core.dataset import Dataset
from kgxai.core.progress import log
from kgxai.core.protocols import Recommender
from kgxai.core.training import Training
from kgxai.data.ids import require_same_spelling
from kgxai.data.parts import parts_of
from kgxai.data.scores import read_scores
from kgxai.errors import UsageError
from kgxai.graphs import ITEM, USER
from kgxai.workflows.formats import ModelRecord, digest
from kgxai.workflows.importing import imported, permit, permitted, place_of
from kgxai.workflows.registry import FACTORY, is_foreign, storage_name
from kgxai.workflows.sample import alike, sample_scores
from kgxai.workflows.workspace import Workspace

_COPY = re.compile(r" \(\d+\)$")
_Stored = tuple[ModelRecord, dict[str, Tensor]]
# The objects that this process has been given, by workspace and name.
_PASSED: dict[tuple[Path, str], object] = {}


@dataclass(frozen=True)
class Foreign:
    name: str
    model: Recommender
    record: ModelRecord


def teacher_name(given: object) -> str:
    """Return the name by which a teacher goes, unless another in the workspace has it already.

    >>> [teacher_name(t) for t in ("ease", "out/recs.csv", "src/mine.py:load", 3)]
    ['ease', 'recs.csv', 'mine.py:load', '<int>']
    """
    if not isinstance(given, str | os.PathLike):
        return f"<{getattr(given, '__name__', type(given).__name__).strip('<>')}>"
    name = Path(text := os.fspath(given)).name
    built_in = isinstance(given, str) and text == name
    return name if is_foreign(name) or built_in else f"./{name}"


class ForeignTeachers:
    def __init__(self, workspace: Workspace, dataset: Dataset) -> None:
        self._workspace, self._dataset, self._graph = workspace, dataset, dataset.graph
        self._home = workspace.path.resolve()

    def named(self, given: Any, columns: Mapping[str, str] | None = None) -> Foreign:
        """Open a teacher that the person has named or passed."""
        text = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
        if isinstance(given, pd.DataFrame):
            return self._table(teacher_name(given), given, columns, {})
        if text and not FACTORY.fullmatch(text):
            return self._file(text, columns)
        if columns:
            raise UsageError(f"--column is for a file of scores, and {teacher_name(given)} is none")
        if not text:
            found = self._object(teacher_name(given), given, "")
            _PASSED[self._home, found.name] = given
            return found
        name, place = teacher_name(text), place_of(text)
        origin = digest(bytes(place)) if place.suffix == ".py" else name
        found = self._object(name, imported(name, place), origin)
        permit(self._home, found.name, place)
        return found

    def recalled(self, name: str) -> Foreign:
        """Open the teacher that the workspace names."""
        stored = self._stored(name)
        if stored and "score" in stored[1]:
            return Foreign(name, Lists(self._graph, stored[1]), stored[0])
        if (self._home, name) in _PASSED:
            given = _PASSED[self._home, name]
        elif FACTORY.fullmatch(code := _COPY.sub("", name)):
            given = imported(code, permitted(self._home, name))
        else:
            raise UsageError(
                f"the teacher {name} is not stored in the workspace; pass the object again, "
                "or make it importable and give it as --teacher module:factory"
            )
        return self._object(name, given, stored[0].settings["origin"] if stored else "", True)

    def _stored(self, name: str) -> _Stored | None:
        return self._workspace.load_model(storage_name(name), self._dataset.fingerprint)

    def _free(self, name: str, same: Callable[[_Stored], bool]) -> tuple[str, _Stored | None]:
        """Two teachers of one name must not replace each other, so the second is `name (2)`."""
        names = (name if n == 1 else f"{name} ({n})" for n in count(1))
        return next((n, s) for n in names if (s := self._stored(n)) is None or same(s))

    def _file(self, text: str, columns: Mapping[str, str] | None) -> Foreign:
        if not (path := Path(text)).exists():
            if self._stored(text):
                return self.recalled(text)
            raise UsageError(
                f"the teacher {path} is not a file; give a file of scores or lists, "
                "module:factory, or the name of a built-in teacher"
            )
        content = hashlib.sha256()
        for part in parts_of(path) if path.is_dir() else [path]:
            with part.open("rb") as stream:
                content.update(hashlib.file_digest(stream, "sha256").digest())
        about = {"origin": digest(bytes(path.resolve())), "digest": content.hexdigest()}
        name, stored = self._free(
            teacher_name(text), lambda s: any(s[0].settings.get(k) == about[k] for k in about)
        )
        before: dict[str, Any] = stored[0].settings if stored else {"digest": "", "columns": {}}
        if before["digest"] == about["digest"] and columns in (None, {}, before["columns"]):
            return self.recalled(name)
        if before["columns"] and not columns:
            with suppress(UsageError):  # they may no longer fit
                return self._table(name, path, before["columns"], about)
        return self._table(name, path, columns, about)

    def _table(
        self,
        name: str,
        source: Path | pd.DataFrame,
        columns: Mapping[str, str] | None,
        about: dict[str, Any],
    ) -> Foreign:
        table = read_scores(source, columns)
        for kind in (USER, ITEM):
            ours = self._graph.ids[kind].ids
            require_same_spelling(table.rows[kind], ours, table.name, "the graph", kind)
        tensors, notes = match_lists(self._dataset, table.name, table.rows)
        if isinstance(source, pd.DataFrame):
            name, _ = self._free(name, lambda s: all(s[1][k].equal(tensors[k]) for k in tensors))
        users = len(tensors["user"].unique_consecutive())
        log.info("Read %s: %s rows for %s users.", name, f"{len(tensors['user']):,}", f"{users:,}")
        notes[:0] = [f"{d.rows:,} rows are left out, which {d.reason}." for d in table.dropped]
        notes += [note.removeprefix(f"{table.name}: ") for note in table.notes]
        record = self._store(name, tensors, about | {"columns": dict(columns or {})}, notes)
        return Foreign(name, Lists(self._graph, tensors), record)

    def _object(self, name: str, given: Any, origin: str, recalled: bool = False) -> Foreign:
        """`origin` tells code from other code of its name. An object is told by its scores."""
        data = TrainingData.of(self._graph)
        with their_code(name):
            if is_factory(given):
                given = given(data) if _takes_data(given) else given()
            given = adapted(given, data)
        model, notes = aligned(self._graph, given, name)
        sample = sample_scores(self._graph, model)

        def same(stored: _Stored) -> bool:
            known = bool(origin) and stored[0].settings.get("origin") == origin
            return recalled or known or alike(stored[1], sample)

        name, stored = self._free(name, same)
        if stored and alike(stored[1], sample):
            return Foreign(name, model, stored[0])
        if stored:
            log.warning(
                "%s gives other scores than before, so its students will be trained again. If it "
                "is meant to be the same, fix its seed or load it from a file.",
                name,
            )
        return Foreign(name, model, self._store(name, sample, {"origin": origin}, notes))

    def _store(
        self, name: str, tensors: dict[str, Tensor], about: dict[str, Any], notes: list[str]
    ) -> ModelRecord:
        for note in notes:
            log.warning("%s: %s", name, note)
        record = ModelRecord(
            model=storage_name(name),
            graph=self._dataset.fingerprint,
            parents={},
            settings=about | {"notes": notes},
            seed=0,
            device=self._graph.device.type,
            version=version("kgxai"),
            training=Training("", None, 0, 0, 0.0),
        ).signed(tensors)
        self._workspace.store_model(record, tensors)
        return record


def _takes_data(factory: Any) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    first = next((p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD), None)
    return first is not None and (first.default is first.empty or first.name == "data")
