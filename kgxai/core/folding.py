"""Masks for a model that reads only interactions (Xu et al. 2023, section 6.3.1).

Masking a node removes the past items behind it, and the user is folded in again from the rest.
Nothing else is retrained.
"""

import torch
from torch import Tensor

from kgxai.core.histories import ReadsHistories
from kgxai.core.masking import MaskedView, changes_by_scoring
from kgxai.core.protocols import Recommender
from kgxai.graphs import ASPECT, DESCRIBED_BY, ITEM, USER, Graph, Mask
from kgxai.graphs.csr import expand, padded_rows
from kgxai.graphs.messages import Links


class Behind:
    """Which of a user's past items stand behind a node.

    An item stands for itself, an entity for the items that a triple links to it, and an aspect for
    the items in whose reviews the user mentioned it. Nothing stands behind another user.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._facts = [
            relation
            for relation in graph.relations
            if relation.tail == ITEM
            and relation.head not in (USER, ITEM)
            and relation != DESCRIBED_BY.reverse
        ]
        if graph.mentions is not None:
            rows = graph.mentions[[USER, ASPECT, ITEM]].to_numpy("int64")
            users, aspects, items = torch.tensor(rows, device=graph.device).T
            self._reviews, order = (users << 32 | aspects + graph.start[ASPECT]).sort()
            self._reviewed = items[order]

    def items(self, users: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Return (position, item) for the items behind each node, whether past items or not."""
        graph, first = self._graph, self._graph.start[ITEM]

        def of_type(kind: str) -> Tensor:
            rows = nodes - graph.start[kind]
            return ((rows >= 0) & (rows < len(graph.ids[kind]))).nonzero()[:, 0]

        found = [(own := of_type(ITEM), nodes[own] - first)]
        for relation in self._facts:
            if len(places := of_type(relation.head)):
                owner, linked = graph.csr.neighbours(nodes[places], graph.number(relation))
                found.append((places[owner], linked - first))
        if graph.mentions is not None:
            keys = (users << 32 | nodes)[places := of_type(ASPECT)]
            low, high = (torch.searchsorted(self._reviews, keys, right=r) for r in (False, True))
            owner, place = expand(high - low)
            found.append((places[owner], self._reviewed[low[owner] + place]))
        return torch.cat([owner for owner, _ in found]), torch.cat([items for _, items in found])

    def removed(self, histories: Links, users: Tensor, blocked: Tensor) -> tuple[Tensor, Tensor]:
        """Return (position in `users`, item) for each past item that their row of nodes removes."""
        row, place = (blocked >= 0).nonzero(as_tuple=True)
        owner, items = self.items(users[row], blocked[row, place].long())
        row = row[owner]
        had = histories.find(users[row], items) >= 0
        keys = (row[had] << 32 | items[had]).unique()
        return keys >> 32, keys & 0xFFFFFFFF


class Folded(ReadsHistories):
    """Makes `fold` into a teacher that can be masked."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._behind = Behind(graph)

    def fold(self, users: Tensor, past: Links) -> Tensor:
        """Return [users, items] scores, for users who have only these `past` items."""
        raise NotImplementedError

    @torch.no_grad()
    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        return self.fold(users, self._kept(users, blocked))

    def masked(self, mask: Mask) -> Recommender:
        return MaskedView(self, mask)

    @torch.no_grad()
    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        def ask(users: Tensor, blocked: Tensor) -> tuple[Tensor, Tensor]:
            kept = self._kept(users, blocked)
            return self.fold(users, kept), kept.degrees("head")

        return changes_by_scoring(ask, self.graph.num_items, users, items, hidden)

    def removed(self, users: Tensor, blocked: Tensor) -> tuple[Tensor, Tensor]:
        return self._behind.removed(self.histories, users, blocked)

    def all_but(self, users: Tensor, nodes: Tensor) -> Tensor:
        """Return, as padded rows of nodes, the users' past items that their `nodes` leave."""
        kept = self._kept(users, nodes)
        return padded_rows(kept.heads, kept.tails + self.graph.start[ITEM], len(users))

    def _kept(self, users: Tensor, blocked: Tensor | None) -> Links:
        past = self.histories.take(users)
        if blocked is None:
            return past
        kept = torch.ones_like(past.heads, dtype=torch.bool)
        kept[past.find(*self.removed(users, blocked))] = False
        return Links(past.heads[kept], past.tails[kept], past.values[kept], past.shape)


def half_histories(graph: Graph, users: Tensor, items: Tensor | int) -> Mask:
    """Return a mask of every other past item of the users, for their `items` or `ALL_ITEMS`."""
    owner, past = (column[::2] for column in graph.history(users))
    scope = torch.as_tensor(items, device=users.device).expand_as(users)
    return Mask(users[owner], scope[owner], past + graph.start[ITEM])
