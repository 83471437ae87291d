"""A teacher as a probing student may see it: it answers masked queries, up to a budget."""

from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from kgxai.core.dataset import in_history
from kgxai.core.protocols import Recommender, ScoresOnly
from kgxai.core.ranking import sample_users, scores_of, top_items
from kgxai.core.runtime import draw_seed
from kgxai.core.settings import Settings
from kgxai.graphs import ALL_ITEMS, Graph, Mask

MOST_PROBES = 200


class ProbeSettings(Settings):
    probes: PositiveInt = Field(20, le=MOST_PROBES, description="most masked queries for a user")
    probed_users: PositiveInt | None = Field(None, description="most users to probe")
    top: PositiveInt = Field(24, le=200, description="the user's best items, whose scores are read")

    def draw_users(self, graph: Graph) -> Tensor:
        everyone = torch.arange(graph.num_users, device=graph.device)
        return sample_users(everyone, self.probed_users, draw_seed())


class Queries:
    """One query is one mask for one user. Its answer is the change in some of their items' scores.

    The teacher needs only `score` and `masked`. A row of hidden nodes that holds only padding is
    not counted.
    """

    def __init__(self, graph: Graph, teacher: Any, budget: int) -> None:
        self._graph, self._budget = graph, budget
        self.asked = torch.zeros(graph.num_users, dtype=torch.long, device=graph.device)
        # Only the calls are kept, so that nothing else of the teacher is in a student's reach.
        self._plain, self._masked = ScoresOnly(teacher), lambda mask: teacher.masked(mask)
        quick = getattr(teacher, "score_change", None)
        self._score_change = quick and (lambda *arguments: quick(*arguments))

    @property
    def total(self) -> int:
        return int(self.asked.sum())

    def scores(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """Return the scores of [users, n] items, with each user's row of nodes hidden for all."""
        self._count(users, hidden[:, None])
        view = self._masked(Mask.of(users, torch.full_like(users, ALL_ITEMS), hidden))
        return scores_of(view, self._graph, users).gather(1, items)

    @torch.no_grad()
    def changes(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """Return [users, n, masks] changes, for [users, n] items and [users, masks, width] nodes.

        A teacher that has `score_change` is spared the scoring of all the other items.
        """
        if self._score_change is None:
            before = scores_of(self._plain, self._graph, users).gather(1, items)
            after = [self.scores(users, items, nodes) for nodes in hidden.unbind(1)]
            return torch.stack(after, 2) - before[..., None]
        self._count(users, hidden)
        each = items.shape[1]
        pairs = users.repeat_interleave(each), items.flatten()
        change = self._score_change(*pairs, hidden.repeat_interleave(each, 0))
        return change.view(len(users), each, hidden.shape[1])

    def _count(self, users: Tensor, hidden: Tensor) -> None:
        self.asked.index_add_(0, users, (hidden >= 0).any(2).sum(1))
        if self.asked.max() > self._budget:
            raise RuntimeError(f"a student asked more than {self._budget} queries about a user")


def best_items(
    graph: Graph, teacher: Recommender, users: Tensor, top: int
) -> tuple[Tensor, Tensor]:
    """Return the users' scores, and their `top` items outside training, padded with -1."""
    scores = scores_of(teacher, graph, users)
    return scores, top_items(scores, in_history(graph, users), top)
