"""One loop over batches of users: in this process, or as Parquet shards on a cluster."""

import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from kgxai.core.progress import log, track
from kgxai.core.ranking import batch_size
from kgxai.core.runtime import release_memory
from kgxai.workflows.experiments.store import source_code
from kgxai.workflows.formats import digest
from kgxai.workflows.models import Models
from kgxai.workflows.shards.cluster import Cluster, Dispatch
from kgxai.workflows.shards.parcel import Parcel

Part = TypeVar("Part")
# Where batches are small or very many, a shard holds several.
_FEWEST_USERS, _MOST_SHARDS = 32, 10_000
_KEPT = 7 * 24 * 3600  # seconds for which an unfinished run's shards wait


class Job(Protocol[Part]):
    """A dataclass of all the options that decide the result for a batch of users."""

    def start(self, models: Models) -> Callable[[Tensor], Part]:
        """Load or train every model that is needed, and return what works on one batch."""

    def pack(self, parts: list[Part]) -> pa.Table: ...

    def unpack(self, table: pa.Table) -> Part:
        """Return what was packed, joined end to end."""


class Sharding:
    """Runs jobs: in this process, unless it has a cluster."""

    def __init__(self, cluster: Cluster | None = None) -> None:
        self.cluster, self._folders = cluster, list[Path]()

    def map(
        self, models: Models, job: Job[Part], users: Tensor, task: str, size: int | None = None
    ) -> Iterator[Part]:
        """Give the results for the `users`, in their order. Training and its errors come first.

        Batches have the same users in every mode, as a matrix product rounds by its shape.
        """
        work, size = job.start(models), size or batch_size(models.graph.num_items, models.device)
        if self.cluster is None or not len(users):
            return _here(work, users.to(models.device).split(size) if len(users) else (), task)
        parcel, rows = Parcel(models, job.start), users.cpu().numpy()
        shard = size * -(-max(_FEWEST_USERS, len(rows) // _MOST_SHARDS) // size)
        libraries = [version(name) for name in ("kgxai", "torch", "numpy", "numba")]
        inputs = [source_code(), libraries, torch.get_num_threads(), parcel.marks]
        inputs += [type(job).__name__, job, digest(rows.tobytes()), size, shard]
        key = digest(json.dumps(inputs, default=_plain, sort_keys=True).encode())
        self._folders.append(folder := models.workspace.path / "shards" / key)
        shards = [rows[start : start + shard] for start in range(0, len(rows), shard)]
        setup, cluster = _Setup(parcel, job, size), self.cluster
        tables = _shards(_Folder(folder), shards, task, lambda: cluster.map(setup, models.device))
        return map(job.unpack, tables)

    def _clear(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # another run is using the folder
                for other in folder.parent.glob("[0-9a-f]" * len(folder.name)):
                    if other.stat().st_mtime < time.time() - _KEPT:
                        shutil.rmtree(other)
                folder.parent.rmdir()


@contextmanager
def sharded(cluster: AbstractContextManager[Cluster | None]) -> Iterator[Sharding]:
    """The shards are deleted if the block ends well, and otherwise stay for the next run."""
    with cluster as opened:
        yield (sharding := Sharding(opened))
    sharding._clear()


def _plain(value: Any) -> Any:
    return digest(value.cpu().numpy().tobytes()) if isinstance(value, Tensor) else vars(value)


def _here(work: Callable[[Tensor], Part], batches: Sequence[Tensor], task: str) -> Iterator[Part]:
    for batch in track(batches, task):
        yield work(batch)
        release_memory()


@dataclass(frozen=True)
class _Setup:
    """Called on a worker, it returns what turns a shard's users into the bytes of its file."""

    parcel: Parcel
    job: Job[Any]
    size: int

    def __call__(self) -> Callable[[np.ndarray], bytes]:
        with self.parcel.opened() as models:
            work = self.job.start(models)

        def shard(users: np.ndarray) -> bytes:
            batches = torch.tensor(users, device=models.device).split(self.size)
            pq.write_table(self.job.pack(list(map(work, batches))), sink := pa.BufferOutputStream())
            release_memory()
            return sink.getvalue().to_pybytes()

        return shard


class _Folder:
    """Files named `<number>-<hash of the content>.parquet`. It needs no lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.files = {file.name.split("-")[0]: file for file in path.glob("[0-9]*-*.parquet")}

    def read(self, number: str) -> pa.Table | None:
        """Return None for a shard that is missing or damaged."""
        with suppress(KeyError, FileNotFoundError):
            content = (file := self.files.pop(number)).read_bytes()
            if file.stem == f"{number}-{digest(content)}":
                return pq.read_table(pa.BufferReader(content))
            file.unlink()
        return None

    def write(self, number: str, content: bytes) -> None:
        staged = self._path / f".{secrets.token_hex(8)}"
        with suppress(FileNotFoundError):  # the same run has just ended in another process
            self._path.mkdir(parents=True, exist_ok=True)
            staged.write_bytes(content)
            os.replace(staged, file := self._path / f"{number}-{digest(content)}.parquet")
            self.files[number] = file


def _shards(
    folder: _Folder, shards: list[np.ndarray], task: str, connect: Callable[[], Dispatch]
) -> Iterator[pa.Table]:
    """Results go to disk as they come, and are read back in order. So one at a time is held."""
    users = {f"{place:05d}": rows for place, rows in enumerate(shards)}
    if done := len(folder.files):
        log.info("Resuming: %d of %d shards are done.", done, len(users))
    dispatch: Dispatch | None = None

    def advance(dispatch: Dispatch, wait: bool) -> None:
        for name, content in dispatch.finished(wait):
            folder.write(name.removeprefix("shard "), content)

    for place, number in enumerate(track(list(users), task)):
        while (table := folder.read(number)) is None:
            if dispatch is None:
                dispatch = connect()
                for later in list(users)[place:]:
                    if later not in folder.files:
                        dispatch.add(f"shard {later}", users[later])
            if f"shard {number}" not in dispatch:
                dispatch.add(f"shard {number}", users[number])
            advance(dispatch, wait=True)
        if dispatch is not None:
            advance(dispatch, wait=False)
        yield table
