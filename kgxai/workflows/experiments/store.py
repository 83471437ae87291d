"""What an experiment has finished, filed under hashes of all that it depends on."""

import io
import json
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

import kgxai.graphs
from kgxai.errors import WorkspaceError
from kgxai.workflows.formats import digest
from kgxai.workflows.workspace import Workspace


@cache
def source_code() -> str:
    """Return a hash of kgxai's code. A metric can be mended without a new version number.

    A wheel and a clone give the same one. The commands only parse and print, and are left out.
    """
    own, graphs = (Path(package.__file__ or "").parent for package in (kgxai, kgxai.graphs))
    found = {*own.rglob("*.py"), *graphs.rglob("*.py")} - {*own.glob("cli/*.py")}
    files = {file.resolve() for file in found}
    return digest("".join(sorted(digest(file.read_bytes()) for file in files)).encode())


def folder_stamps(name: str) -> list[tuple[str, int, int]]:
    """Tell apart the pretrained models that one folder has held. A name on the hub has none."""
    files = sorted(file for file in Path(name).glob("*") if file.is_file())
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


class Store:
    """The folder `experiments/<name>` of a workspace."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        workspace.check_writable(force=False)
        self._workspace, self.path = workspace, workspace.experiment(name)
        self.vectors = workspace.path / "vectors"

    def workspace(self, dataset: str, seed: int, variant: str | None = None) -> Path:
        name = f"seed-{seed}-{variant}" if variant else f"seed-{seed}"
        return self.path / "workspaces" / dataset / name

    def turn(self, work: str) -> AbstractContextManager[None]:
        """Let one process at a time do some work, so that the others can reuse it."""
        return self._workspace.training(work)

    @staticmethod
    def key(*inputs: object) -> str:
        return digest(json.dumps([version("kgxai"), *inputs], sort_keys=True).encode())

    def read(self, folder: str, key: str) -> dict[str, Any] | None:
        """Return what `write` stored, with its table as "table"; None if nothing was."""
        file = self.path / folder / f"{key}.json"
        if not file.exists():
            return None
        try:
            content, checksum = json.loads(file.read_bytes()).values()
            table = file.with_suffix(".parquet").read_bytes() if "table" in content else b""
            if checksum != _checksum(content, table):
                raise ValueError
        except (ValueError, TypeError, AttributeError, FileNotFoundError):
            raise WorkspaceError(
                f"{file} is damaged; delete it, and it is computed again"
            ) from None
        return content | ({"table": pd.read_parquet(io.BytesIO(table))} if table else {})

    def write(self, folder: str, key: str, content: dict[str, Any]) -> None:
        """The JSON file goes last, so a result counts only once it is whole."""
        file, table = self.path / folder / f"{key}.json", b""
        if "table" in content:
            table, content = content["table"].to_parquet(index=False), content | {"table": True}
            self._workspace.store_file(file.with_suffix(".parquet"), table)
        whole = {"content": content, "checksum": _checksum(content, table)}
        self._workspace.store_file(file, json.dumps(whole, indent=1).encode())


def _checksum(content: dict[str, Any], table: bytes) -> str:
    return digest(json.dumps(content).encode() + table)
