"""What masked queries say about the path that the teacher took.

A path has one of three roles in a query: the mask misses it, hides its first inner node only, or
hides its last. Whether the item then keeps its score, falls or rises is evidence for that path.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kgxai.graphs.segments import segment_max, segment_softmax
from kgxai.students.routes import Routes

SAME, FELL, ROSE, UNREAD = range(4)
# [type of pair, role, outcome] before any learning.
_CHANCES = (
    ((0.97, 0.01, 0.02), (0.96, 0.02, 0.02), (0.95, 0.03, 0.02)),
    ((0.95, 0.03, 0.02), (0.75, 0.20, 0.05), (0.40, 0.45, 0.15)),
    ((0.97, 0.02, 0.01), (0.20, 0.70, 0.10), (0.05, 0.80, 0.15)),
)


class Outcomes(nn.Module):
    """P(outcome | role), for pairs that the teacher joins in many ways, in a few, or in one."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.tensor(_CHANCES).log())
        self.types = nn.Parameter(torch.zeros(len(_CHANCES)))

    def forward(self, counts: Tensor) -> Tensor:
        """Return [..., types]: log P(type, answers | path), from [..., role × outcome] counts."""
        return counts.float() @ self.table.log_softmax(2).flatten(1).T + self.types.log_softmax(0)


class Answer(NamedTuple):
    """One query for each of some users, and what it did to each pair."""

    hidden: Tensor  # [n] user << 32 | node
    sizes: Tensor  # [pairs] nodes in the mask
    outcomes: Tensor  # [pairs]
    places: Tensor  # [pairs] lost in the user's ranking


class Belief:
    """A distribution over each pair's paths: `prior` log-weights × the answers' likelihood."""

    def __init__(self, routes: Routes, prior: Tensor, outcomes: Outcomes) -> None:
        self.routes, self.prior, self._outcomes = routes, prior, outcomes
        stops = routes.stops[0]
        # The distinct user << 32 | node, and each stop's place among them.
        self.nodes, self.node_of = (routes.users[stops >> 32] << 32 | stops & 0xFFFFFFFF).unique(
            return_inverse=True
        )
        self.counts = prior.new_zeros((len(prior), 9))
        # The places that masking a path alone costs: `measured`, or else no more than `_bound`.
        self.measured = torch.full_like(prior, torch.nan)
        self._bound = torch.full_like(prior, torch.inf)
        self.largest_fall = prior.new_zeros(len(routes.users))

    def add(self, answer: Answer) -> None:
        routes = self.routes
        first, last = torch.isin(self.nodes, answer.hidden)[self.node_of][routes.stops[1]]
        outcome, places = answer.outcomes[routes.pair], answer.places[routes.pair]
        read, cell = outcome != UNREAD, 3 * torch.where(last, 2, first) + outcome.clamp(max=ROSE)
        self.counts.scatter_add_(1, cell[:, None], read[:, None].float())
        whole = first & last & read
        alone = whole & (answer.sizes[routes.pair] == 1 + (routes.nodes[0] != routes.nodes[1]))
        self.measured = torch.where(alone, places, self.measured)
        self._bound = torch.where(whole, self._bound.minimum(places), self._bound)
        self.largest_fall = self.largest_fall.maximum(answer.places * (answer.outcomes != UNREAD))

    def posterior(self) -> tuple[Tensor, Tensor]:
        """Return each path's probability, and each pair's [role, outcome] chances."""
        routes = self.routes
        # [types, paths], as a reduction over a short last axis is slow.
        joint = self._outcomes(self.counts).T.contiguous() + self.prior
        total = joint.logsumexp(0)
        shares = segment_softmax(total, routes.paths.counts)
        types = joint.new_zeros((len(joint), len(routes.users)))
        types.index_add_(1, routes.pair, (joint - total).exp() * shares)
        return shares, torch.einsum("tp,tro->pro", types, self._outcomes.table.softmax(2))

    def promise(self, shares: Tensor, chances: Tensor) -> Tensor:
        """Return how much further than any path so far each may drop its item, from 0 to 1."""
        routes = self.routes
        at_first, at_last, _ = routes.marginals(shares)
        by_first, by_last = (1 - chances[routes.pair, 1:, SAME]).T
        moves = 1 - (1 - by_first * at_first) * (1 - by_last * at_last)
        known = segment_max(self.measured.nan_to_num().clamp(min=0), routes.paths.counts)
        most = self.largest_fall[routes.pair]
        further = (self._bound.minimum(most) - known[routes.pair]).clamp(min=0)
        return moves * self.measured.isnan() * further / most.clamp(min=1)

    def merit(self) -> Tensor:
        """Return each path's worth as the reason.

        That is its expected likeness to the teacher's path, up to 1, and more for a measured fall.
        """
        first, last, metapath = self.routes.marginals(self.posterior()[0])
        return (first + last + 2 * metapath) / 4 + self.measured.nan_to_num().clamp(min=0)
