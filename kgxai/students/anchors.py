"""What the reviews say of a user or an item and an aspect, directly and through its neighbours.

Each aspect has a vector, from the largest singular vectors of the mentions. Vectors are passed
along the graph, and a node's dot product with an aspect's tells how near its neighbours are to it.
Nothing here is learnt, so no aspect can come to stand for another.
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from kgxai.core.aspects import TOP_RATING, attention, quality
from kgxai.core.histories import training_histories
from kgxai.core.runtime import fixed_order
from kgxai.graphs import DESCRIBED_BY, MENTIONS, Graph
from kgxai.graphs.messages import End, Links

_RANK, _LEADING = 48, 4
# A singular value of this share of the largest is halved in the soft fill.
_SOFTNESS = 0.3
# The first features are guesses at the cell, on the scale 0..1: a coarse and a soft low-rank fill,
# its mean among nodes that mention the same aspects, the mean across `interact`, its value, the
# fourth power of that, and its mean over all nodes. The logs of the cell's mentions and of the
# node's aspects follow.
GUESSES, FEATURES = 7, 9
ALIKE, OWN = 2, 4


class Anchors(nn.Module):
    """The features of one side: users, at the head of `interact`, or items, at its tail."""

    basis: Tensor  # [aspects, rank]

    def __init__(self, graph: Graph, side: End) -> None:
        super().__init__()
        self._graph, self._side = graph, side
        tables = attention(graph), quality(graph)
        self._own, self._other = tables if side == "head" else tables[::-1]
        counts = graph.edges(MENTIONS if side == "head" else DESCRIBED_BY).data["count"]
        self._counts = replace(self._own, values=counts.to(graph.device).float().log1p())
        self.register_buffer("basis", self._own.singular_vectors(self._own.values, _RANK))

    @cached_property
    def _messages(self) -> Tensor:
        """Return [rows, 4, rank]. It is first read once the basis is made or loaded."""
        graph, own, other = self._graph, self._own, self._other
        direct = own.send(self.basis, own.values / TOP_RATING, "head")
        alike = _mean(own, _mean(own, direct, "tail"), "head")
        bought = training_histories(graph)
        opposite = other.send(self.basis, other.values / TOP_RATING, "head")
        across = _mean(bought, opposite, self._side)
        energy = direct.square().sum(0)
        soft = direct * energy / (energy + _SOFTNESS**2 * energy[0])
        leading = direct * (torch.arange(len(energy), device=graph.device) < _LEADING)
        return torch.stack([leading, soft, alike, across], 1)

    @cached_property
    def _overall(self) -> Tensor:
        own = self._own
        with fixed_order(own.values.device):
            totals = own.values.new_zeros(own.shape[1]).index_add_(0, own.tails, own.values)
        return totals / (TOP_RATING * own.shape[0])

    @cached_property
    def _breadth(self) -> Tensor:
        degrees = self._own.degrees("head").float().log1p()
        return degrees - degrees.mean()

    def forward(self, rows: Tensor, aspects: Tensor) -> Tensor:
        """Return [batch, n, m, FEATURES] for [batch, n] rows and [batch, m] aspects."""
        distinct, place = rows.unique(return_inverse=True)
        cells = place[:, :, None], aspects[:, None]
        own = self._own.take(distinct).dense()[cells] / TOP_RATING
        count = self._counts.take(distinct).dense()[cells]
        near = torch.einsum("bnkr,bmr->bnmk", self._messages[rows], self.basis[aspects])
        overall, breadth = self._overall[aspects][:, None], self._breadth[rows][..., None]
        parts = *near.clamp(min=0).unbind(3), own, own**4, overall, count, breadth
        return torch.stack(torch.broadcast_tensors(*parts), 3)


def _mean(links: Links, vectors: Tensor, to: End) -> Tensor:
    total = links.send(vectors, torch.ones_like(links.values), to)
    return total / links.degrees(to).clamp(min=1)[:, None]
