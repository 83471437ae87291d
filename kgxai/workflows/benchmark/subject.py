"""What is measured: a graph, and for each model the stored one or else an untrained one."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kgxai.core.ranking import sample_users
from kgxai.core.runtime import seeded
from kgxai.errors import UsageError
from kgxai.graphs import Graph
from kgxai.graphs.csr import MAX_SIZE
from kgxai.workflows.benchmark.generated import aspect_count, aspect_graph, graph_of_size
from kgxai.workflows.benchmark.timing import free_memory
from kgxai.workflows.formats import ModelRecord
from kgxai.workflows.models import WorkspacePath
from kgxai.workflows.pairing import EXPLAINING, check_graph
from kgxai.workflows.registry import MODELS, TEACHERS, storage_name
from kgxai.workflows.workspace import Workspace

FEWEST_EDGES = 1000
# Bytes at the peak of making a graph: 4.3 GB were measured for 100 million edges.
_BYTES_PER_EDGE = 50
# Bytes for each node: a model's embeddings, and the copies that making and using it take.
_BYTES_PER_NODE = {"pgpr": 1000, "cafe": 2000, "kprn": 300, "ham": 1500, "sam": 1500}
_BYTES_PER_CELL = 16  # SAM holds a few tables of items × aspects
_GPU_SCALE = 16  # a GPU needs larger batches to fill it


class Made(NamedTuple):
    """`record` is None for an untrained model."""

    model: Any
    record: ModelRecord | None


def check_memory(what: str, needed: int, fix: str) -> None:
    if needed > (free := free_memory()):
        raise UsageError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free; {fix}"
        )


class Subject:
    """It reads a workspace and never writes to it. `scale` multiplies every amount of work."""

    def __init__(
        self, graph: Graph, seed: int = 0, stored: tuple[Workspace, str] | None = None
    ) -> None:
        """`stored` is a workspace and its dataset's fingerprint, unless the graph is generated."""
        self.graph, self.seed, self._stored = graph, seed, stored
        self.scale: float = _GPU_SCALE if graph.device.type == "cuda" else 1

    @classmethod
    def of_workspace(cls, path: WorkspacePath, device: torch.device, seed: int = 0) -> "Subject":
        dataset = (workspace := Workspace(path)).load_dataset()
        return cls(dataset.graph.to(device), seed, (workspace, dataset.fingerprint))

    @classmethod
    def of_size(cls, edges: int, device: torch.device, seed: int = 0) -> "Subject":
        if edges < FEWEST_EDGES:
            raise UsageError(f"`edges` must be at least {FEWEST_EDGES:,}, not {edges}")
        if edges > MAX_SIZE // 2:
            raise UsageError(f"a graph holds at most {MAX_SIZE // 2:,} edges; ask for fewer")
        check_memory(f"a graph of {edges:,} edges", edges * _BYTES_PER_EDGE, "ask for fewer")
        return cls(graph_of_size(edges, seed).to(device), seed)

    def amount(self, usual: float) -> int:
        return max(1, int(usual * self.scale))

    def users(self, most: int) -> Tensor:
        """Return distinct users, since a search may share its work among equal ones."""
        everyone = torch.arange(self.graph.num_users, device=self.graph.device)
        return sample_users(everyone, most, self.seed)

    @cached_property
    def _last_teacher(self) -> str | None:
        last = self._stored[0].last_distilled() if self._stored else None
        return last[0] if last else None

    @property
    def masked_teacher(self) -> str:
        """The teacher that was distilled last, if it has reasons of its own to mask; else PGPR."""
        return self._last_teacher if self._last_teacher in EXPLAINING else "pgpr"

    def model(self, name: str) -> Made:
        """Raise a UsageError if the graph lacks what the model reads, or memory is short."""
        entry, graph = MODELS[name], self.graph
        needed = graph.num_nodes * _BYTES_PER_NODE.get(name, 0)
        generate = entry.kind == "aspects" and self._stored is None
        if name == "sam":
            aspects = aspect_count(graph.num_items) if generate else graph.num_aspects
            needed += graph.num_items * aspects * _BYTES_PER_CELL
        check_memory(name, needed, "use a smaller graph")
        if generate:
            graph = aspect_graph(graph.num_users, graph.num_items, self.seed).to(graph.device)
        elif entry.kind == "aspects" and not graph.has_mentions:
            raise UsageError(f"{name} needs review aspects, which this graph lacks; try --edges")
        else:
            check_graph(graph, name, entry.kind)

        parents = {need: self.model(need) for need in entry.needs}
        record, tensors = self._load(name, parents) or (None, None)
        settings = entry.settings_class.parse(record.settings if record else {}, name)
        with seeded(self.seed, graph.device):
            needs = (parent.model for parent in parents.values())
            model = entry.model_class(entry.kind)(graph, settings, *needs).to(graph.device)
        if tensors is not None:
            model.load_state_dict(tensors)
        return Made(model.eval(), record)

    def _load(
        self, name: str, parents: dict[str, Made]
    ) -> tuple[ModelRecord, dict[str, Tensor]] | None:
        """Find a stored model that was built on these parents. A student may have any teacher."""
        if self._stored is None:
            return None
        (workspace, graph), keys = self._stored, [name]
        if MODELS[name].role == "student":
            teachers = filter(None, [self._last_teacher, *TEACHERS])
            keys = [f"{name}@{storage_name(teacher)}" for teacher in teachers]
        marks = {need: made.record and made.record.fingerprint for need, made in parents.items()}
        for key in keys:
            found = workspace.load_model(key, graph)
            if found and marks.items() <= found[0].parents.items():
                return found
        return None
