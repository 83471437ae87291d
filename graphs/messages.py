"""Message passing along one relation: `dgl.ops` on the CPU, and torch over the CSR on CUDA.

DGL's wheels have no CUDA. Sums of vectors use `embedding_bag` on both, which is several times
faster than DGL's `u_mul_e_sum`. All operations are differentiable in both of their arguments.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from kgxai.graphs._dgl import dgl
from kgxai.graphs.csr import expand, offsets
from kgxai.graphs.graph import Graph
from kgxai.graphs.schema import Relation
from kgxai.graphs.segments import segment_softmax

End = Literal["head", "tail"]
_OTHER: dict[End, End] = {"head": "tail", "tail": "head"}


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


class _Bags(NamedTuple):
    """The edges, grouped by the node at one end."""

    sources: Tensor  # [edges] the row at the other end
    bounds: Tensor  # [nodes + 1]
    order: Tensor | None  # [edges] their places in the table, unless they are in its order

    @classmethod
    def of(cls, heads: Tensor, tails: Tensor, shape: tuple[int, int], to: End) -> "_Bags":
        if to == "head":
            return cls(tails, offsets(torch.bincount(heads, minlength=shape[0])), None)
        order = tails.argsort(stable=True)
        return cls(heads[order], offsets(torch.bincount(tails, minlength=shape[1])), order)

    def sums(self, vectors: Tensor, weights: Tensor) -> Tensor:
        weights = (
            weights.contiguous() if self.order is None else weights.index_select(0, self.order)
        )
        return embedding_bag(
            self.sources,
            vectors.contiguous(),
            self.bounds,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )


class _Send(torch.autograd.Function):
    """The gradient is the same sum, sent the other way. Torch's own would sort the edges anew."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, weights: Tensor, engine: "DGLEngine", to: End) -> Tensor:
        ctx.save_for_backward(vectors, weights)
        ctx.engine, ctx.to = engine, to
        return engine.bags(to).sums(vectors.detach(), weights.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        vectors, weights = ctx.saved_tensors
        gradient, of_vectors, of_weights = gradient.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            of_vectors = ctx.engine.send(gradient, weights, _OTHER[ctx.to])
        if ctx.needs_input_grad[1]:
            ends = (gradient, vectors) if ctx.to == "head" else (vectors, gradient)
            of_weights = ctx.engine.dot(*ends)
        return of_vectors, of_weights, None, None


class DGLEngine:
    def __init__(self, links: Links) -> None:
        # Not `links` itself, which holds this engine: a cycle would keep both alive.
        self._ends, self._shape = (links.heads, links.tails), links.shape
        self._bags: dict[End, _Bags] = {}

    @cached_property
    def _into(self) -> "dict[End, dgl.DGLGraph]":
        sizes = dict(zip(("head", "tail"), self._shape, strict=True))
        forward = dgl.heterograph({("head", "to", "tail"): self._ends}, sizes)
        return {"tail": forward, "head": forward.reverse()}

    def bags(self, to: End) -> _Bags:
        if to not in self._bags:
            self._bags[to] = _Bags.of(*self._ends, self._shape, to)
        return self._bags[to]

    def dot(self, of_heads: Tensor, of_tails: Tensor) -> Tensor:
        return dgl.ops.u_dot_v(self._into["tail"], of_heads, of_tails)[:, 0]

    def softmax(self, logits: Tensor, at: End) -> Tensor:
        return dgl.ops.edge_softmax(self._into[at], logits[:, None])[:, 0]

    def send(self, vectors: Tensor, weights: Tensor, to: End) -> Tensor:
        return _Send.apply(vectors.contiguous(), weights, self, to)


class CSREngine:
    def __init__(self, links: Links) -> None:
        self._heads, self._tails = links.heads, links.tails
        self._bags = {to: _Bags.of(links.heads, links.tails, links.shape, to) for to in _OTHER}

    def dot(self, of_heads: Tensor, of_tails: Tensor) -> Tensor:
        ends = of_heads.index_select(0, self._heads), of_tails.index_select(0, self._tails)
        return torch.linalg.vecdot(*ends)

    def softmax(self, logits: Tensor, at: End) -> Tensor:
        _, bounds, order = self._bags[at]
        if order is None:
            return segment_softmax(logits, bounds.diff())
        shares = segment_softmax(logits.index_select(0, order), bounds.diff())
        return torch.zeros_like(shares).index_copy(0, order, shares)

    def send(self, vectors: Tensor, weights: Tensor, to: End) -> Tensor:
        return self._bags[to].sums(vectors, weights)
