"""Personalised PageRank on an undirected graph, between many pairs of nodes at once."""

from collections.abc import Iterable

import torch
from torch import Tensor

from kgxai.core.runtime import fixed_order
from kgxai.graphs import Graph, Relation
from kgxai.graphs.messages import Links

RESTART = 0.15
# The error falls by 0.56 in each round, against 0.85 without Chebyshev's weights.
_ROUNDS = 18
_CELLS = {"cpu": 2**22, "cuda": 2**28}


class PageRank:
    """PPR = 0.15·(I - 0.85·W)⁻¹, where W holds the edges' weights as shares of their node's."""

    def __init__(self, graph: Graph, tables: Iterable[tuple[Relation, Links]]) -> None:
        """Each table's edges count in both directions."""
        parts = []
        for relation, links in tables:
            ends = (
                links.heads + graph.start[relation.head],
                links.tails + graph.start[relation.tail],
            )
            parts += [(*ends, links.values), (*reversed(ends), links.values)]
        heads, tails, values = map(torch.cat, zip(*parts, strict=True))
        keys, edge = (heads << 32 | tails).unique(return_inverse=True)
        with fixed_order(graph.device):
            heads, values = keys >> 32, values.new_zeros(len(keys)).index_add_(0, edge, values)
            self.strengths = values.new_zeros(graph.num_nodes).index_add_(0, heads, values)
        shape = graph.num_nodes, graph.num_nodes
        self.steps = Links(heads, keys & 0xFFFFFFFF, values / self.strengths[heads], shape)

    def between(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Return PPR(source, target) for node numbers whose shapes broadcast."""
        sources, targets = torch.broadcast_tensors(sources, targets)
        distinct, column = targets.unique(return_inverse=True)
        found = self.strengths.new_empty(sources.shape)
        size = max(32, _CELLS[found.device.type] // len(self.strengths))
        for first in range(0, len(distinct), size):
            here = (column >= first) & (column < first + size)
            table = self._towards(distinct[first : first + size])
            found[here] = table[sources[here], column[here] - first]
        return found

    def without(self, users: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        """Return [rows, targets]: PPR° of each source, once its user's own edges are deleted.

        That removes the walks that go on after first meeting the user u, so for targets but u
        PPR°(n, t) = PPR(n, t) - PPR(n, u) / PPR(u, u) · PPR(u, t). So one graph serves all users.
        """
        starts, ends = torch.stack([sources, users], 1), torch.cat([targets, users[:, None]], 1)
        of_source, of_user = self.between(starts[:, :, None], ends[:, None]).unbind(1)
        return (of_source - of_source[:, -1:] / of_user[:, -1:] * of_user)[:, :-1]

    def _towards(self, targets: Tensor) -> Tensor:
        """Return [nodes, targets]. W's eigenvalues are real, so Chebyshev's iteration applies."""
        places = targets, torch.arange(len(targets), device=targets.device)
        onward = (1 - RESTART) * self.steps.values
        before = now = onward.new_zeros((len(self.strengths), len(targets)))
        weight = 1.0
        for number in range(_ROUNDS):
            stepped = self.steps.send(now, onward, to="head")
            stepped[places] += RESTART
            before, now = now, torch.lerp(before, stepped, weight, out=stepped)
            weight = 1 / (1 - (1 - RESTART) ** 2 * (weight / 4 if number else 1 / 2))
        return now
