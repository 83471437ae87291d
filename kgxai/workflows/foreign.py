"""Teachers that are not built in: a file of scores, `module:factory`, or an object.

A file's rows are copied into the workspace. Of a Python model, only a sample of its scores is
stored, by which a student knows it again.
"""

import hashlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from platformdirs import user_state_path
from torch import Tensor

from kgxai.adapters import TrainingData, adapted
from kgxai.adapters.aligned import aligned, is_factory
from kgxai.adapters.calling import their_code
from kgxai.adapters.lists import Lists, match_lists
from kgxai.core.dataset import Dataset
from kgxai.core.progress import log
from kgxai.core.protocols import Recommender
from kgxai.core.ranking import LOWEST, sample_users, scores_of, user_batches
from kgxai.core.training import Training
from kgxai.data.scores import read_scores
from kgxai.errors import UsageError
from kgxai.workflows.formats import ModelRecord, digest
from kgxai.workflows.registry import FACTORY, is_foreign, storage_name
from kgxai.workflows.workspace import Workspace

_SAMPLED_USERS, _SAMPLED_ITEMS, _TOLERANCE = 256, 32, 1e-3
# The objects that this process has been given, by workspace and name.
_PASSED: dict[tuple[Path, str], object] = {}


@dataclass(frozen=True)
class Foreign:
    model: Recommender
    record: ModelRecord


def teacher_name(given: object) -> str:
    """Return the name by which a teacher goes in the workspace and in results.

    >>> [teacher_name(t) for t in ("ease", "out/recs.csv", "src/mine.py:load", 3)]
    ['ease', 'recs.csv', 'mine:load', '<int>']
    """
    if not isinstance(given, str | os.PathLike):
        return f"<{getattr(given, '__name__', type(given).__name__).strip('<>')}>"
    text = os.fspath(given)
    if match := FACTORY.fullmatch(text):
        return f"{Path(match['file']).stem if match['file'] else match['module']}:{match['name']}"
    name = Path(text).name
    return name if is_foreign(name) or text == name else f"./{name}"


class ForeignTeachers:
    def __init__(self, workspace: Workspace, dataset: Dataset) -> None:
        self._workspace, self._dataset, self._graph = workspace, dataset, dataset.graph
        self._home = workspace.path.resolve()

    def named(self, given: Any, columns: Mapping[str, str] | None = None) -> Foreign:
        """Open a teacher that the person has named or passed."""
        name = teacher_name(given)
        if isinstance(given, pd.DataFrame):
            return self._import(name, given, "", columns)
        text = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        if text is not None and not (match := FACTORY.fullmatch(text)):
            return self._file(name, Path(text), columns)
        if columns:
            raise UsageError(f"--column is for a file of scores, and {name} is not one")
        if text is None:
            _PASSED[self._home, name] = given
            return self._object(name, given)
        assert match
        folder = Path(match["file"]).parent.resolve() if match["file"] else Path.cwd()
        found = self._code(name, folder)
        with suppress(OSError):  # then it has to be named each time
            (note := self._permit(name)).parent.mkdir(parents=True, exist_ok=True)
            note.write_bytes(os.fsencode(folder))
        return found

    def recalled(self, name: str) -> Foreign:
        """Open the teacher that the workspace names.

        A workspace may come from anyone. So code is imported only if this person has named it for
        this workspace before, which is noted outside it.
        """
        stored = self._stored(name)
        if stored and "digest" in stored[0].settings:
            return Foreign(Lists(self._graph, stored[1]), stored[0])
        if (self._home, name) in _PASSED:
            return self._object(name, _PASSED[self._home, name])
        if not FACTORY.fullmatch(name):
            raise UsageError(
                f"the teacher {name} is not stored in the workspace; pass the object or file "
                "again, or make an object importable and give it as --teacher module:factory"
            )
        if not self._permit(name).is_file():
            raise UsageError(
                f"the workspace's teacher is the Python code {name!r}, and kgxai runs only code "
                f"that you have named; if you trust it, add --teacher {name}"
            )
        return self._code(name, Path(os.fsdecode(self._permit(name).read_bytes())))

    def _permit(self, name: str) -> Path:
        return user_state_path("kgxai") / "teachers" / digest(os.fsencode(self._home / name))

    def _stored(self, name: str) -> tuple[ModelRecord, dict[str, Tensor]] | None:
        return self._workspace.load_model(storage_name(name), self._dataset.fingerprint)

    def _file(self, name: str, path: Path, columns: Mapping[str, str] | None) -> Foreign:
        stored = self._stored(name)
        if not path.is_file():
            if path == Path(name) and (stored or (self._home, name) in _PASSED):
                return self.recalled(name)
            raise UsageError(
                f"the teacher {path} is not a file; give a file of scores or lists, "
                "module:factory, or the name of a built-in teacher"
            )
        with path.open("rb") as stream:
            content = hashlib.file_digest(stream, "sha256").hexdigest()
        before = stored[0].settings if stored else {}
        if before.get("digest") == content and (not columns or columns == before["columns"]):
            return self.recalled(name)
        return self._import(name, path, content, columns)

    def _import(
        self,
        name: str,
        source: Path | pd.DataFrame,
        content: str,
        columns: Mapping[str, str] | None,
    ) -> Foreign:
        table = read_scores(source, columns)
        tensors, notes = match_lists(self._dataset, table.name, table.rows)
        dropped = [f"{d.rows:,} rows are left out, which {d.reason}." for d in table.dropped]
        users = len(tensors["user"].unique_consecutive())
        log.info("Read %s: %s rows for %s users.", name, f"{len(tensors['user']):,}", f"{users:,}")
        about = {"digest": content, "columns": dict(columns or {})}
        record = self._store(name, tensors, about, [*dropped, *notes, *table.notes])
        return Foreign(Lists(self._graph, tensors), record)

    def _code(self, name: str, folder: Path) -> Foreign:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        with their_code(name):
            given = pkgutil.resolve_name(name)
        return self._object(name, given)

    def _object(self, name: str, given: Any) -> Foreign:
        data = TrainingData.of(self._graph)
        with their_code(name):
            if is_factory(given):
                given = given(data) if _takes_data(given) else given()
            given = adapted(given, data)
        model, notes = aligned(self._graph, given, name)
        stored, sample = self._stored(name), self._sample(model)
        if stored and _alike(stored[1], sample):
            return Foreign(model, stored[0])
        if stored:
            log.warning(
                "%s gives other scores than before, so its students will be trained again. If it "
                "is meant to be the same, fix its seed or load it from a file.",
                name,
            )
        return Foreign(model, self._store(name, sample, {}, notes))

    def _sample(self, model: Recommender) -> dict[str, Tensor]:
        """Return some users' best scores, and their scores for some fixed items."""
        graph = self._graph
        users = sample_users(torch.arange(graph.num_users), _SAMPLED_USERS)
        items, rows = sample_users(torch.arange(graph.num_items), _SAMPLED_ITEMS), []
        for batch in user_batches(graph, users):
            scores = scores_of(model, graph, batch).cpu()
            rows.append(torch.cat([scores.topk(len(items)).values, scores[:, items]], 1))
        return {"sample": torch.cat(rows)}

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
    """A factory is given the training data if it has a parameter without a default."""
    parameters = inspect.signature(factory).parameters.values()
    return any(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def _alike(stored: Mapping[str, Tensor], new: Mapping[str, Tensor]) -> bool:
    """Allow for the rounding that differs from one machine or thread count to another."""
    if stored.keys() != new.keys():
        return False
    before, now = stored["sample"].double(), new["sample"].double()
    spread = before[:, :1] - before.where(before > LOWEST, before[:, :1]).amin(1, True)
    return bool(((now - before).abs() <= _TOLERANCE * spread).all())
