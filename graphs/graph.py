"""The heterograph of users, items, aspects and knowledge-graph entities."""

import copy
import hashlib
import json
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgxai.errors import DataError
from kgxai.graphs._dgl import dgl
from kgxai.graphs.csr import CSR, MAX_SIZE
from kgxai.graphs.ids import Vocabulary
from kgxai.graphs.schema import ASPECT, BUILT_IN, INTERACT, ITEM, USER, Metapath, Relation

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True)
class Edges:
    """The distinct edges of one relation, as rows of their two node types, with their data."""

    head: Tensor
    tail: Tensor
    data: Mapping[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Node:
    type: str
    id: str
    name: str


def _edge_order(edges: Edges, tails: int) -> Tensor | slice:
    """Return what sorts the edges by head and then tail. Stored ones are in that order already."""
    keys = torch.add(edges.tail, edges.head.long(), alpha=tails)
    return slice(None) if bool((keys[1:] > keys[:-1]).all()) else keys.argsort()


class Graph:
    """One DGL heterograph, its IDs, its metapaths and its CSR. It holds training data only.

    Users and items are addressed by their row within their type. Paths and masks mix types, so
    they hold graph-wide *node numbers*: `graph.start[type] + row`. Users come first, so a user's
    row is also their node number.
    """

    def __init__(
        self,
        vocabularies: Iterable[Vocabulary],
        edges: Mapping[Relation, Edges],
        *,
        mentions: pd.DataFrame | None = None,
        metapaths: Sequence[Metapath] = (),
    ) -> None:
        """`edges` holds forward relations; their reverses are added here."""
        by_type = {vocabulary.kind: vocabulary for vocabulary in vocabularies}
        order = [USER, ITEM, *sorted(set(by_type) - {USER, ITEM})]
        self.ids = {kind: by_type[kind] for kind in order}
        *starts, self.num_nodes = accumulate(map(len, self.ids.values()), initial=0)
        self.start = dict(zip(order, starts, strict=True))
        if max(self.num_nodes, 2 * sum(len(e.head) for e in edges.values())) > MAX_SIZE:
            raise DataError(
                f"a graph holds at most {MAX_SIZE // 2:,} edges; use a part of the data"
            )

        forward = [INTERACT, *sorted(set(edges) - {INTERACT})]
        self.relations = [r for relation in forward for r in (relation, relation.reverse)]
        self._numbers = {relation: n for n, relation in enumerate(self.relations)}
        self._dgl = self._heterograph(edges)
        self.csr = self._flatten()
        self.metapaths = tuple(metapaths)
        # One row per training mention: user, item, aspect (rows), sentiment, opinion, sentence.
        # Where aspect nodes are concepts, `word` is the ID of the aspect that was mentioned.
        self.mentions = mentions

    def _heterograph(self, edges: Mapping[Relation, Edges]) -> "dgl.DGLGraph":
        ends, data = {}, {}
        for relation, given in edges.items():
            # Sorted edges give sorted CSR rows in both directions, which the kernels bisect.
            order = _edge_order(given, len(self.ids[relation.tail]))
            head, tail = (end[order].to(torch.int32, copy=True) for end in (given.head, given.tail))
            ends[relation], ends[relation.reverse] = (head, tail), (tail, head)
            data[relation] = {name: values[order].clone() for name, values in given.data.items()}
            data[relation.reverse] = data[relation]
        sizes = {kind: len(ids) for kind, ids in self.ids.items()}
        graph = dgl.heterograph({tuple(r): e for r, e in ends.items()}, sizes)
        for relation, columns in data.items():
            graph.edges[relation].data.update(columns)
        return graph

    def _flatten(self) -> CSR:
        indptrs, row_base = [], []
        # NumPy asks for huge pages, which spare a walk most of its address translations.
        indices = torch.from_numpy(np.empty(self._dgl.num_edges(), np.int32))
        rows = size = 0
        for relation in self.relations:
            indptr, tails, _ = self._dgl.adj_tensors("csr", etype=relation)
            indptrs.append(indptr[:-1] + size)
            torch.add(tails, self.start[relation.tail], out=indices[size : size + len(tails)])
            row_base.append(rows - self.start[relation.head])
            rows, size = rows + len(indptr) - 1, size + len(tails)
        indptrs.append(torch.tensor([size], dtype=torch.int32))
        indptr = torch.from_numpy(np.concatenate([part.numpy() for part in indptrs]))
        return CSR(indptr, indices, torch.tensor(row_base))

    @property
    def device(self) -> torch.device:
        return self.csr.device

    @property
    def num_users(self) -> int:
        return len(self.ids[USER])

    @property
    def num_items(self) -> int:
        return len(self.ids[ITEM])

    @property
    def num_aspects(self) -> int:
        return len(self.ids.get(ASPECT, ()))

    @property
    def has_mentions(self) -> bool:
        """Whether training reviews give aspects. Triples alone can make aspect nodes too."""
        return self.mentions is not None

    @property
    def num_triples(self) -> int:
        return sum(self._dgl.num_edges(r) for r in self.relations[::2] if r not in BUILT_IN)

    def number(self, relation: Relation) -> int:
        """Return the number by which tensors refer to a relation."""
        return self._numbers[relation]

    def edges(self, relation: Relation) -> Edges:
        head, tail = self._dgl.edges(etype=relation)
        return Edges(head.long(), tail.long(), dict(self._dgl.edges[relation].data))

    def history(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """Return (position in `users`, item) for each of their training interactions."""
        owner, nodes = self.csr.neighbours(users, self.number(INTERACT))
        return owner, nodes - self.start[ITEM]

    def node(self, number: int) -> Node:
        kind = list(self.start)[bisect_right(list(self.start.values()), number) - 1]
        return Node(kind, *self.ids[kind].at(number - self.start[kind]))

    def to(self, device: torch.device | str) -> "Graph":
        """Return the same graph with its CSR on `device`. The heterograph stays on the host."""
        moved = copy.copy(self)
        moved.csr = CSR(*(tensor.to(device) for tensor in self.csr))
        return moved

    def with_metapaths(self, metapaths: Sequence[Metapath]) -> "Graph":
        changed = copy.copy(self)
        changed.metapaths = tuple(metapaths)
        vars(changed).pop("fingerprint", None)
        return changed

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a model can learn from. Names are not part of it."""
        ids = {kind: vocabulary.ids.tolist() for kind, vocabulary in self.ids.items()}
        digest = hashlib.sha256(json.dumps([ids, self.relations, self.metapaths]).encode())
        tensors = list(self.csr)
        for relation in self.relations[::2]:
            tensors += [values for _, values in sorted(self._dgl.edges[relation].data.items())]
        if self.mentions is not None:
            numbers = self.mentions[[USER, ITEM, ASPECT, "sentiment"]].to_numpy("float64")
            tensors.append(torch.tensor(numbers))
        for tensor in tensors:
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()[:16]

    def aspect_view(self) -> "dgl.DGLGraph":
        """Return the user-aspect-item graph. It shares the heterograph's storage."""
        return self._view(r for r in self.relations[::2] if r in BUILT_IN)

    def knowledge_view(self) -> "dgl.DGLGraph":
        """Return the interactions and the triples. It shares the heterograph's storage."""
        return self._view(r for r in self.relations[::2] if r == INTERACT or r not in BUILT_IN)

    def _view(self, forward: Iterable[Relation]) -> "dgl.DGLGraph":
        return self._dgl.edge_type_subgraph([r for f in forward for r in (f, f.reverse)])

    def to_dgl(self) -> "dgl.DGLGraph":
        """Return the heterograph. Row `n` of a type has the ID `graph.ids[type].ids[n]`."""
        return self._dgl.clone()

    def to_networkx(self) -> "nx.MultiDiGraph":
        """Return a copy whose nodes are `(type, id)` and whose edge keys are relation names."""
        import networkx as nx

        export = nx.MultiDiGraph()
        keys = {kind: [(kind, id_) for id_ in v.ids] for kind, v in self.ids.items()}
        for kind, vocabulary in self.ids.items():
            for key, name in zip(keys[kind], vocabulary.names, strict=True):
                export.add_node(key, name=name)
        for relation in self.relations:
            edges = self.edges(relation)
            columns = [column.tolist() for column in (edges.head, edges.tail, *edges.data.values())]
            for head, tail, *values in zip(*columns, strict=True):
                data = dict(zip(edges.data, values, strict=True))
                source, target = keys[relation.head][head], keys[relation.tail][tail]
                export.add_edge(source, target, relation.name, **data)
        return export
