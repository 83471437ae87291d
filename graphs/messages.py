"""Message passing along one relation: `dgl.ops` on the CPU, and torch over the CSR on CUDA.

DGL's wheels have no CUDA. All operations are differentiable in both of their arguments.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from kgxai.graphs._dgl import dgl
from kgxai.graphs.csr import expand, offsets
from kgxai.graphs.graph import Graph
from kgxai.graphs.schema import Relation
from kgxai.graphs.segments import segment_softmax

End = Literal["head", "tail"]


@dataclass(frozen=True, eq=False)
class Links:
    """A sparse [heads, tails] table. Its edges are sorted by head and then tail, as in the CSR."""

    heads: Tensor  # [edges] rows
    tails: Tensor  # [edges] rows
    values: Tensor  # [edges]
    shape: tuple[int, int]

    @classmethod
    def of(cls, graph: Graph, relation: Relation, values: Tensor) -> "Links":
        """Take a forward relation's edges, with one value for each of `graph.edges(relation)`."""
        shape = len(graph.ids[relation.head]), len(graph.ids[relation.tail])
        nodes = torch.arange(shape[0], device=graph.device) + graph.start[relation.head]
        heads, tails = graph.csr.neighbours(nodes, graph.number(relation))
        return cls(heads, tails - graph.start[relation.tail], values.to(graph.device), shape)

    def take(self, rows: Tensor) -> "Links":
        """Return the table of these heads alone, which are numbered by their place in `rows`."""
        first = self._bounds[rows]
        heads, place = expand(self._bounds[rows + 1] - first)
        edges = first[heads] + place
        return Links(heads, self.tails[edges], self.values[edges], (len(rows), self.shape[1]))

    def find(self, heads: Tensor, tails: Tensor) -> Tensor:
        """Return the position of each of these edges, or -1 where there is no such edge."""
        wanted = heads.long() << 32 | tails
        places = torch.searchsorted(self._keys[:-1], wanted)
        return places.masked_fill(self._keys[places] != wanted, -1)

    def dense(self, values: Tensor | None = None) -> Tensor:
        """Return the table with 0 where there is no edge. `take` a batch of heads first."""
        values = self.values if values is None else values
        return values.new_zeros(self.shape).index_put((self.heads, self.tails), values)

    def degrees(self, end: End) -> Tensor:
        rows = self.heads if end == "head" else self.tails
        return torch.bincount(rows, minlength=self.shape[end == "tail"])

    def dot(self, of_heads: Tensor, of_tails: Tensor) -> Tensor:
        """Return [edges]: the dot product of the vectors at each edge's two ends."""
        return self._engine.dot(of_heads, of_tails)

    def softmax(self, logits: Tensor, at: End) -> Tensor:
        """Return [edges] weights that add up to 1 at each head, or at each tail."""
        return self._engine.softmax(logits, at)

    def send(self, vectors: Tensor, weights: Tensor, to: End) -> Tensor:
        """Give each node at the end `to` the sum over its edges of weight × the other's vector."""
        return self._engine.send(vectors, weights, to)

    def singular_vectors(self, weights: Tensor, rank: int) -> Tensor:
        """Return [tails, at most `rank`]: the table's leading right singular vectors."""
        cells = torch.stack([self.heads, self.tails])
        with warnings.catch_warnings():
            # torch 2.11 says that the checks are off by default, even if it is told not to check.
            warnings.filterwarnings("ignore", "Sparse invariant checks")
            table = torch.sparse_coo_tensor(cells, weights, self.shape, check_invariants=False)
        return torch.svd_lowrank(table, min(rank, *self.shape), niter=4)[2].contiguous()

    @cached_property
    def _keys(self) -> Tensor:
        """One for each edge, rising, and a last that matches none."""
        return pad(self.heads << 32 | self.tails, (0, 1), value=-1)

    @cached_property
    def _bounds(self) -> Tensor:
        return offsets(self.degrees("head"))

    @cached_property
    def _engine(self) -> "DGLEngine | CSREngine":
        # DGL leaves results undefined where there is no edge at all.
        on_host = self.heads.device.type == "cpu" and len(self.heads) > 0
        return DGLEngine(self) if on_host else CSREngine(self)


class DGLEngine:
    def __init__(self, links: Links) -> None:
        sizes = dict(zip(("head", "tail"), links.shape, strict=True))
        forward = dgl.heterograph({("head", "to", "tail"): (links.heads, links.tails)}, sizes)
        self._into = {"tail": forward, "head": forward.reverse()}

    def dot(self, of_heads: Tensor, of_tails: Tensor) -> Tensor:
        return dgl.ops.u_dot_v(self._into["tail"], of_heads, of_tails)[:, 0]

    def softmax(self, logits: Tensor, at: End) -> Tensor:
        return dgl.ops.edge_softmax(self._into[at], logits[:, None])[:, 0]

    def send(self, vectors: Tensor, weights: Tensor, to: End) -> Tensor:
        return dgl.ops.u_mul_e_sum(self._into[to], vectors.contiguous(), weights[:, None])


class CSREngine:
    def __init__(self, links: Links) -> None:
        self._heads, self._tails = links.heads, links.tails
        self._degrees = {"head": links.degrees("head"), "tail": links.degrees("tail")}
        # The edges as they stand in the CSR of the relation, and in that of its reverse.
        self._order = {
            "head": torch.arange(len(links.heads), device=links.heads.device),
            "tail": links.tails.argsort(stable=True),
        }

    def dot(self, of_heads: Tensor, of_tails: Tensor) -> Tensor:
        ends = of_heads.index_select(0, self._heads), of_tails.index_select(0, self._tails)
        return torch.linalg.vecdot(*ends)

    def softmax(self, logits: Tensor, at: End) -> Tensor:
        shares = segment_softmax(logits.index_select(0, self._order[at]), self._degrees[at])
        return torch.zeros_like(shares).index_copy(0, self._order[at], shares)

    def send(self, vectors: Tensor, weights: Tensor, to: End) -> Tensor:
        order = self._order[to]
        return embedding_bag(
            (self._tails if to == "head" else self._heads)[order],
            vectors.contiguous(),
            offsets(self._degrees[to]),
            mode="sum",
            per_sample_weights=weights.index_select(0, order),
            include_last_offset=True,
        )
