"""What stored dislikes do to a ranking and to its reasons."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kgxai.core.dataset import Dataset, Split
from kgxai.core.protocols import Explainer, Maskable, Recommender
from kgxai.core.ranking import LOWEST, ranks_of, scores_of
from kgxai.core.reasons import NodeReasons, Reasons
from kgxai.graphs import ALL_ITEMS, ITEM, USER, Graph, Mask, Node
from kgxai.graphs.csr import padded_rows
from kgxai.graphs.segments import matches
from kgxai.workflows.feedback.store import Dislike

# How far down an explainer's list to look for reasons that are not masked, and for how many pairs.
_CANDIDATES, _PAIRS = 1000, 256


class Ranking(NamedTuple):
    scores: Tensor  # [users, items] under the masks
    closed: Tensor  # [users, items] never listed: the user has it, or it is hidden or unscored
    disliked: Tensor  # [users, items]


class Steering:
    """Dislikes as rows of today's graph. Users, items and nodes that it lacks are passed over.

    A mask was found for one teacher and one list. Retraining, or another dislike, can bring its
    item back, and the item is then hidden.
    """

    def __init__(self, dataset: Dataset, dislikes: Sequence[Dislike]) -> None:
        self._dataset, graph = dataset, dataset.graph
        users = graph.ids[USER].find([dislike.user for dislike in dislikes])
        items = graph.ids[ITEM].find([dislike.item for dislike in dislikes])
        everywhere = torch.tensor([d.scope == "user" for d in dislikes], dtype=torch.bool)
        tops = [graph.num_items if d.hidden else min(d.top, graph.num_items) for d in dislikes]
        known = torch.stack([users, items, torch.tensor(tops).long()])[
            :, (users >= 0) & (items >= 0)
        ]
        self._users, self._items, self._tops = known.to(graph.device)

        entry = torch.repeat_interleave(
            torch.tensor([len(d.masked_nodes) for d in dislikes]).long()
        )
        nodes = _numbers(graph, [node for dislike in dislikes for node in dislike.masked_nodes])
        fit = ((users >= 0) & (everywhere | (items >= 0)))[entry] & (nodes >= 0)
        columns = users[entry], items.masked_fill(everywhere, ALL_ITEMS)[entry], nodes
        self.mask = Mask(*(column[fit].to(graph.device) for column in columns))

    def rank(self, teacher: Recommender, users: Tensor, split: Split = "test") -> Ranking:
        if isinstance(teacher, Maskable):
            teacher = teacher.masked(self.mask)
        scores = scores_of(teacher, self._dataset.graph, users)
        closed = self._seen(users, split) | (scores <= LOWEST)
        entries, counts = matches(self._users, users)
        owner, items = torch.repeat_interleave(counts), self._items[entries]
        disliked = torch.zeros_like(closed)
        disliked[owner, items] = True
        # Disliked items do not count as rivals: they could not keep one another out.
        rows, row = owner.unique(return_inverse=True)
        table = padded_rows(row, items, len(rows))
        ranks = ranks_of(scores[rows], (closed | disliked)[rows], table)[table >= 0]
        back = ranks <= self._tops[entries]
        closed[owner[back], items[back]] = True
        return Ranking(scores, closed, disliked)

    def _seen(self, users: Tensor, split: Split) -> Tensor:
        return self._dataset.seen(users, split)

    def explain(self, explainer: Explainer, users: Tensor, items: Tensor, k: int) -> Reasons:
        """Return each pair's best reasons among those that are worth naming and not masked."""

        def best(rows: Tensor, k: int) -> Reasons:
            found = explainer.explain(users[rows], items[rows], k)
            return found.notable() if isinstance(found, NodeReasons) else found

        blocked = self.mask.blocked(users, items)
        steered = (blocked >= 0).any(1)
        free, rows = (~steered).nonzero()[:, 0], steered.nonzero()[:, 0]
        parts = [best(free, k)] + [
            best(part, _CANDIDATES).avoiding(blocked[part], k)
            for part in filter(len, rows.split(_PAIRS))
        ]
        return parts[0].cat(parts)[torch.cat([free, rows]).argsort()]  # type: ignore[arg-type]


class Visit(Steering):
    """A visitor's ranking: they have no dislikes, and only the items of their history."""

    def __init__(self, dataset: Dataset, history: Tensor) -> None:
        super().__init__(dataset, [])
        self.history = history

    def _seen(self, users: Tensor, split: Split) -> Tensor:
        seen = torch.zeros((1, self._dataset.graph.num_items), dtype=torch.bool)
        return seen.to(users.device).index_fill(1, self.history, True)


def _numbers(graph: Graph, nodes: Sequence[Node]) -> Tensor:
    """Return each node's number, or -1."""
    numbers = torch.full((len(nodes),), -1)
    for kind in {node.type for node in nodes} & set(graph.ids):
        places = [place for place, node in enumerate(nodes) if node.type == kind]
        rows = graph.ids[kind].find([nodes[place].id for place in places])
        numbers[places] = torch.where(rows < 0, -1, rows + graph.start[kind])
    return numbers
