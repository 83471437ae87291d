"""How datasets, models and results become bytes: Parquet, safetensors, JSON and CSV, no pickle."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TextIO

import pandas as pd
import safetensors.torch
from pydantic import BaseModel
from torch import Tensor

from kgxai.core.dataset import Dataset
from kgxai.core.training import Training
from kgxai.data.summary import Summary
from kgxai.graphs import Edges, Graph, Relation, Vocabulary
from kgxai.workflows.display.plain import CONTROL

# Where the decimal mark is a comma, spreadsheets also begin a cell after each semicolon.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"\ufeff]*[=+\-@＝＋－＠])')
_NEGATIVE = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def dataset_files(dataset: Dataset, summary: Summary) -> dict[str, bytes]:
    graph = dataset.graph
    tensors: dict[str, Tensor] = {}
    relations = []
    for number, relation in enumerate(graph.relations[::2]):
        edges = graph.edges(relation)
        columns = {"head": edges.head.int(), "tail": edges.tail.int(), **edges.data}
        tensors |= {f"{number}.{name}": values for name, values in columns.items()}
        relations.append({"relation": relation, "data": list(edges.data)})
    nodes = [pd.DataFrame({"type": k, "id": v.ids, "name": v.names}) for k, v in graph.ids.items()]
    tables = {"nodes": pd.concat(nodes), "mentions": graph.mentions} | dict(dataset.tables)
    tables |= dataset.texts
    about = {
        "relations": relations,
        "metapaths": graph.metapaths,
        "verb": dataset.verb,
        "summary": asdict(summary),
    }
    return {
        "graph.json": json.dumps(about, indent=1).encode(),
        "edges.safetensors": safetensors.torch.save(tensors),
        **{f"{n}.parquet": t.to_parquet(index=False) for n, t in tables.items() if t is not None},
    }


class LazyTables(Mapping[str, pd.DataFrame]):
    """Parquet files that are read when first asked for, as most commands need no review text."""

    def __init__(self, readers: Mapping[str, Callable[[], bytes]]) -> None:
        self._readers, self._tables = readers, dict[str, pd.DataFrame]()

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = pd.read_parquet(io.BytesIO(self._readers[name]()))
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def dataset_from(files: Mapping[str, bytes], texts: Mapping[str, pd.DataFrame]) -> Dataset:
    about = json.loads(files["graph.json"])
    tensors = safetensors.torch.load(files["edges.safetensors"])
    tables = {
        name.removesuffix(".parquet"): pd.read_parquet(io.BytesIO(content))
        for name, content in files.items()
        if name.endswith(".parquet")
    }
    edges = {
        Relation(*stored["relation"]): Edges(
            tensors[f"{number}.head"],
            tensors[f"{number}.tail"],
            {name: tensors[f"{number}.{name}"] for name in stored["data"]},
        )
        for number, stored in enumerate(about["relations"])
    }
    graph = Graph(
        [
            Vocabulary(kind, rows["id"], rows["name"])
            for kind, rows in tables["nodes"].groupby("type")
        ],
        edges,
        mentions=tables.get("mentions"),
        metapaths=[tuple(Relation(*r) for r in metapath) for metapath in about["metapaths"]],
    )
    return Dataset(graph, {"valid": tables["valid"], "test": tables["test"]}, about["verb"], texts)


class ModelRecord(BaseModel):
    """Where a model came from. `graph` and `parents` hold fingerprints."""

    model: str
    graph: str
    parents: dict[str, str]
    settings: dict[str, Any]
    seed: int
    device: str
    version: str
    training: Training
    fingerprint: str = ""

    def signed(self, tensors: Mapping[str, Tensor]) -> "ModelRecord":
        """Return the record with a fingerprint of all that decides the model's answers."""
        origin = [self.model, self.graph, self.parents, self.settings]
        hashed = hashlib.sha256(json.dumps(origin, sort_keys=True).encode())
        for name in sorted(tensors):
            hashed.update(name.encode())
            hashed.update(tensors[name].cpu().contiguous().numpy().data)
        return self.model_copy(update={"fingerprint": hashed.hexdigest()[:16]})


def model_file(record: ModelRecord, tensors: Mapping[str, Tensor]) -> bytes:
    """One file holds weights and record, so one rename replaces both."""
    on_host = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(on_host, {"kgxai": record.model_dump_json()})


def model_from(content: bytes) -> tuple[ModelRecord, dict[str, Tensor]]:
    tensors = safetensors.torch.load(content)
    # The library reads metadata from paths only, and a path may be replaced between two reads.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    record = ModelRecord.model_validate_json(header["__metadata__"]["kgxai"])
    if record.signed(tensors) != record:
        raise ValueError("its contents do not match their checksum")
    return record, tensors


def write_csv(stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> int:
    """Write a table that is safe to open in a spreadsheet, and return its number of rows.

    Text that would be run as a formula gets a leading '. None and NaN are empty cells.

    >>> import sys
    >>> write_csv(sys.stdout, ["name", "score"], [["=1+1", -1.5], ["-7", None]])
    name,score
    '=1+1,-1.5
    -7,
    2
    """
    writer, count = csv.writer(stream, lineterminator="\n"), 0
    writer.writerow(map(_inert, header))
    for row in rows:
        writer.writerow(map(_inert, row))
        count += 1
    return count


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return None if pd.isna(value) is True else value
    return value if _NEGATIVE.fullmatch(value) else _FORMULA.sub("'", CONTROL.sub(" ", value))
