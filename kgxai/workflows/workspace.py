"""The folder that holds a graph and its models.

    workspace.json                        the format version, and which graph is current
    graphs/<hash>/                        a graph and its held-out rows; never changed in place
    models/<fingerprint>/<name>.safetensors
    feedback.parquet                      dislikes, by people's IDs; no rebuild touches it
    concepts/<hash of reviews>.csv        concepts, which people may edit; no rebuild touches them
    vectors/                              a language model's vectors; made again if deleted
    experiments/<name>/                   an experiment's own workspaces, results and tables
    shards/<key>/                         results of a run on Ray that has not ended
    .kgxai/                               locks, and files on their way in

Every change ends in one rename, made under a lock. So readers need no lock, and a process that is
killed leaves the old state or the new one.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import BaseModel, StringConstraints, TypeAdapter
from safetensors import SafetensorError
from torch import Tensor

from kgxai.core.dataset import TEXTS, Dataset
from kgxai.core.progress import log
from kgxai.data.summary import Summary
from kgxai.errors import WorkspaceError
from kgxai.workflows import formats
from kgxai.workflows.formats import ModelRecord

FORMAT = 1
_HASH = "^[0-9a-f]{16}$"
_Hash = Annotated[str, StringConstraints(pattern=_HASH)]
_FileName = Annotated[str, StringConstraints(pattern=r"^\w+\.\w+$")]


class _StoredGraph(BaseModel):
    folder: _Hash
    fingerprint: _Hash
    test: _Hash
    files: dict[_FileName, _Hash]


class _Manifest(BaseModel):
    format: int
    graph: _StoredGraph | None
    # The teacher and explainer of the last `distill`.
    last: tuple[str, str] | None = None


class _Damaged(WorkspaceError):
    def __init__(self, file: Path, cause: str) -> None:
        super().__init__(
            f"the workspace is damaged: {file} {cause}; "
            "restore it, or run `kgxai build-graph --force` on your data again"
        )


class _Replaced(WorkspaceError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"the graph in {path} was replaced while this command ran; run it again")


def obstacle(path: Path) -> str | None:
    """Say why a folder could not be written at this path, if it could not."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not nearest.is_dir():
        return f"{nearest} is a file"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"{nearest} is read-only"


class Workspace:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._own = self.path / ".kgxai"
        self._write_lock = FileLock(self._own / "workspace.lock")

    def load_dataset(self) -> Dataset:
        while True:
            with suppress(_Replaced):  # a rebuild took the files away
                return self._read_graph(self._stored_graph())

    def text_table(self, name: str) -> pd.DataFrame | None:
        """Return one table of `Dataset.texts`, without loading the graph."""
        while True:
            with suppress(_Replaced):
                return self._texts(self._stored_graph()).get(name)

    def summary(self) -> Summary:
        about = json.loads(self._read_file(self._stored_graph(), "graph.json"))
        return TypeAdapter(Summary).validate_python(about["summary"])

    def store_dataset(self, dataset: Dataset, summary: Summary, force: bool) -> None:
        """Make this the workspace's graph. Models stay if they were trained on the same one."""
        self.check_writable(force)
        files = formats.dataset_files(dataset, summary)
        hashes = {name: formats.digest(content) for name, content in files.items()}
        new = _StoredGraph(
            folder=formats.digest(json.dumps(hashes).encode()),
            fingerprint=dataset.fingerprint,
            test=formats.digest(dataset.tables["test"].to_csv(lineterminator="\n").encode()),
            files=hashes,
        )
        with self.writing():
            before = self._manifest_to_replace(force)
            old = before.graph
            if old and not force and (old.fingerprint, old.test) != (new.fingerprint, new.test):
                raise WorkspaceError(
                    f"{self.path} already holds another graph; add --force to replace it and "
                    "delete its models, or name a new workspace with -w"
                )
            # With a manifest first, a first build that is killed leaves an empty workspace.
            self._put_manifest(before)
            for name, content in files.items():
                self._put(self.path / "graphs" / new.folder / name, content)
            last = before.last if old and old.fingerprint == new.fingerprint else None
            self._put_manifest(_Manifest(format=FORMAT, graph=new, last=last))
            for kind, current in (("graphs", new.folder), ("models", new.fingerprint)):
                for folder in (self.path / kind).glob("*"):
                    if folder.name != current and re.match(_HASH, folder.name):
                        shutil.rmtree(folder)

    def check_writable(self, force: bool) -> None:
        """Refuse a folder that holds other files, a newer format or, without `force`, damage."""
        if self.path.is_file():
            raise WorkspaceError(f"{self.path} is a file; name a folder with -w")
        names = set(os.listdir(self.path)) if self.path.is_dir() else set()
        if names and self._own.name not in names and not {"workspace.json", "graphs"} <= names:
            raise WorkspaceError(
                f"{self.path} holds other files and is not a kgxai workspace; "
                "name a new or empty folder with -w"
            )
        self._manifest_to_replace(force)

    def load_model(self, key: str, graph: str) -> tuple[ModelRecord, dict[str, Tensor]] | None:
        """Return the model stored as `key` for the graph with this fingerprint, if there is one."""
        file = self._model_file(key, graph)
        fix = "delete that file, and the model will be trained again when it is needed"
        try:
            record, tensors = formats.model_from(file.read_bytes())
        except FileNotFoundError:
            return None
        except (SafetensorError, ValueError, KeyError) as error:
            cause = str(error).splitlines()[0]
            raise WorkspaceError(f"{file} is damaged ({cause}); {fix}") from None
        if record.graph != graph:
            raise WorkspaceError(
                f"{file} was trained on another graph ({record.graph}, not {graph}); {fix}"
            )
        if record.model != key:
            raise WorkspaceError(f"{file} holds the model {record.model!r}, not {key!r}; {fix}")
        return record, tensors

    def store_model(self, record: ModelRecord, tensors: dict[str, Tensor]) -> None:
        content = formats.model_file(record, tensors)
        with self.writing():
            self._manifest_of(record.graph)
            self._put(self._model_file(record.model, record.graph), content)

    def stamp(self, keys: Sequence[str]) -> list[object]:
        """Return what changes when the graph, or a model stored under these keys, is replaced."""
        graph = self._stored_graph()
        files = (self._model_file(key, graph.fingerprint) for key in keys)
        return [graph.folder, *(file.exists() and file.stat().st_mtime_ns for file in files)]

    def experiment(self, name: str) -> Path:
        """Return the folder for an experiment's files."""
        self._own.mkdir(parents=True, exist_ok=True)  # which marks this folder as a workspace
        return self.path / "experiments" / (name.strip(". ") or "unnamed")

    def store_file(self, file: Path, content: bytes) -> None:
        """Store what cannot be made again, so that even a power cut does not take it back."""
        with self.writing():
            self._put(file, content)
            if os.name == "posix":
                folder = os.open(file.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)

    def writing(self) -> FileLock:
        """Return the lock for any change. The thread that holds it may take it again."""
        self._own.mkdir(parents=True, exist_ok=True)
        return self._write_lock

    def feedback_file(self) -> Path:
        self._stored_graph()
        return self.path / "feedback.parquet"

    def last_distilled(self) -> tuple[str, str] | None:
        return self._manifest().last

    def remember_distilled(self, teacher: str, explainer: str, graph: str) -> None:
        with self.writing():
            manifest = self._manifest_of(graph)
            self._put_manifest(manifest.model_copy(update={"last": (teacher, explainer)}))

    @contextmanager
    def training(self, key: str) -> Iterator[None]:
        """Let one process at a time train a model, so that the others can reuse it."""
        lock = self._lock(key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another kgxai that is training %s.", key)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _lock(self, name: str) -> FileLock:
        self._own.mkdir(parents=True, exist_ok=True)
        return FileLock(self._own / f"{name}.lock")

    def _model_file(self, key: str, graph: str) -> Path:
        return self.path / "models" / graph / f"{key}.safetensors"

    def _manifest(self) -> _Manifest:
        file = self.path / "workspace.json"
        had_graphs = (self.path / "graphs").is_dir() and self._own.is_dir()
        try:
            content = json.loads(file.read_bytes())
            if content["format"] > FORMAT:
                raise WorkspaceError(
                    f"{self.path} has format {content['format']}, from a newer kgxai, and this one "
                    f"reads up to format {FORMAT}; upgrade kgxai, or name another workspace with -w"
                )
            return _Manifest.model_validate(content)
        except (FileNotFoundError, NotADirectoryError):
            if had_graphs:
                raise _Damaged(file, "is missing") from None
            return _Manifest(format=FORMAT, graph=None)
        except (ValueError, KeyError, TypeError):
            raise _Damaged(file, "is not as kgxai wrote it") from None

    def _stored_graph(self) -> _StoredGraph:
        if (stored := self._manifest().graph) is None:
            raise WorkspaceError(
                f"{self.path} holds no graph; run `kgxai build-graph` first, "
                "or name another workspace with -w"
            )
        return stored

    def _manifest_to_replace(self, force: bool) -> _Manifest:
        try:
            return self._manifest()
        except _Damaged:
            if not force:
                raise
            return _Manifest(format=FORMAT, graph=None)

    def _manifest_of(self, graph: str) -> _Manifest:
        manifest = self._manifest()
        if manifest.graph is None or manifest.graph.fingerprint != graph:
            raise _Replaced(self.path)
        return manifest

    def _read_graph(self, stored: _StoredGraph) -> Dataset:
        if formats.digest(json.dumps(stored.files).encode()) != stored.folder:
            raise _Damaged(self.path / "workspace.json", "is not as kgxai wrote it")
        lazy = {f"{name}.parquet" for name in TEXTS}
        files = {name: self._read_file(stored, name) for name in stored.files if name not in lazy}
        return formats.dataset_from(files, self._texts(stored))

    def _texts(self, stored: _StoredGraph) -> formats.LazyTables:
        names = (name for name in TEXTS if f"{name}.parquet" in stored.files)
        return formats.LazyTables(
            {n: partial(self._read_file, stored, f"{n}.parquet") for n in names}
        )

    def _read_file(self, stored: _StoredGraph, name: str) -> bytes:
        file = self.path / "graphs" / stored.folder / name
        try:
            content = file.read_bytes()
        except FileNotFoundError:
            if self._manifest().graph != stored:
                raise _Replaced(self.path) from None
            raise _Damaged(file, "is missing") from None
        if formats.digest(content) != stored.files[name]:
            raise _Damaged(file, "does not match its checksum")
        return content

    def _put_manifest(self, manifest: _Manifest) -> None:
        self._put(self.path / "workspace.json", manifest.model_dump_json(indent=1).encode())

    def _put(self, file: Path, content: bytes) -> None:
        """Replace a file in one step. The caller holds the lock, so one staging name serves all."""
        staged = self._own / "incoming"
        with staged.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        file.parent.mkdir(parents=True, exist_ok=True)
        os.replace(staged, file)


class HelpersWorkspace(Workspace):
    """What a rank other than 0 opens. It must find all that rank 0 has, and it writes nothing."""

    def store_model(self, record: ModelRecord, tensors: dict[str, Tensor]) -> None:
        stored = self.load_model(record.model, record.graph)
        if stored is None or stored[0].fingerprint != record.fingerprint:
            self._refuse("is not the one that rank 0 has")

    def training(self, key: str) -> NoReturn:
        self._refuse(f"needs {key}, which is missing or out of date there")

    def _refuse(self, fault: str) -> NoReturn:
        raise WorkspaceError(
            f"this rank's teacher in {self.path} {fault}; give every rank the same teacher, and "
            "put the workspace on a shared disk or copy rank 0's to every node"
        )
