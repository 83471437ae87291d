"""Training examples for a path student: one positive item and a few negatives for one user."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgxai.core.dataset import HeldOut
from kgxai.core.protocols import Recommender
from kgxai.core.ranking import sample_users, top_items
from kgxai.core.runtime import draw_seed
from kgxai.graphs import ASPECT, INTERACT, ITEM, USER, Graph, Mask, count_paths, random_walks
from kgxai.students.answers import ask

_GROUPS_PER_USER = 4
_HELD_OUT_GROUPS, _HELD_OUT_SHARE = 2000, 0.1


class Groups(NamedTuple):
    users: Tensor  # [groups]
    items: Tensor  # [groups, 1 + negatives], the positive first; -1 where none was found
    blocked: Tensor | None = None  # [groups, width] nodes that would give the answer away


class TeacherGroups:
    """Positives are the teacher's top items, each drawn in proportion to 1 / rank."""

    def __init__(self, graph: Graph, teacher: Recommender, top: int, negatives: int) -> None:
        self._graph, self._negatives = graph, negatives
        (self.preferred,) = ask(
            graph, teacher, lambda _, scores, seen: [top_items(scores, seen, top)]
        )
        # Some of the teacher's answers are kept from training, to tell when to stop.
        held = (torch.rand(self.preferred.shape) < _HELD_OUT_SHARE).to(graph.device)
        weights = (self.preferred >= 0) / torch.arange(1, top + 1, device=graph.device)
        held_weights = (weights * held).flatten()
        count = min(_HELD_OUT_GROUPS, int(held_weights.count_nonzero()))
        self._held = (
            (held_weights / torch.rand_like(held_weights)).topk(count).indices.sort().values
        )
        self._weights = weights.flatten().index_fill(0, self._held, 0).view_as(weights)

    def draw(self, users: Tensor) -> Groups:
        users = users[self._weights[users].any(1)]
        places = torch.multinomial(self._weights[users], _GROUPS_PER_USER, replacement=True)
        return self._complete(users.repeat_interleave(_GROUPS_PER_USER), places.flatten())

    def held_out(self) -> Groups:
        top = self.preferred.shape[1]
        return self._complete(self._held // top, self._held % top)

    def _complete(self, users: Tensor, places: Tensor) -> Groups:
        negatives = _negatives(self._graph, users, self._negatives, self.preferred[users])
        return Groups(users, torch.cat([self.preferred[users, places, None], negatives], 1))


class InteractionGroups:
    """Positives are the user's training items."""

    def __init__(self, graph: Graph, valid: HeldOut, negatives: int) -> None:
        self._graph, self._valid, self._negatives = graph, valid, negatives
        self._giveaways = own_review_aspects(graph)

    def draw(self, users: Tensor) -> Groups:
        graph = self._graph
        users = users.repeat_interleave(_GROUPS_PER_USER)
        items = (
            random_walks(graph, users, [INTERACT], seed=draw_seed())[:, 1].long()
            - graph.start[ITEM]
        )
        users, items = users[items >= 0], items[items >= 0]
        return self._complete(users, items)._replace(blocked=self._giveaways.blocked(users, items))

    def held_out(self) -> Groups:
        users, items = self._valid.of(
            torch.arange(self._graph.num_users, device=self._graph.device)
        )
        rows = sample_users(torch.arange(len(users), device=users.device), _HELD_OUT_GROUPS)
        return self._complete(users[rows], items[rows])

    def _complete(self, users: Tensor, items: Tensor) -> Groups:
        positive = items[:, None]
        negatives = _negatives(self._graph, users, self._negatives, positive)
        return Groups(users, torch.cat([positive, negatives], 1))


def own_review_aspects(graph: Graph) -> Mask:
    """Hide from each training pair the aspects that its user or item has from that review alone.

    "You wrote about a, and a describes it" would otherwise reveal that the user has the item.
    """
    if graph.mentions is None:
        return Mask(*torch.empty((3, 0), dtype=torch.long, device=graph.device))
    reviews = graph.mentions[[USER, ITEM, ASPECT]].drop_duplicates()
    shared = reviews.duplicated([USER, ASPECT], keep=False)
    shared &= reviews.duplicated([ITEM, ASPECT], keep=False)
    users, items, aspects = torch.tensor(reviews[~shared].to_numpy(), device=graph.device).T
    return Mask(users.contiguous(), items, aspects + graph.start[ASPECT])


def _negatives(graph: Graph, users: Tensor, count: int, avoid: Tensor) -> Tensor:
    """Return [users, count] items that have a path and are neither the user's nor in `avoid`.

    They are drawn at random, and then from walks: in a sparse graph few items have a path.
    """
    uniform = torch.randint(graph.num_items, (len(users), 2 * count), device=graph.device)
    metapath = graph.metapaths[draw_seed() % len(graph.metapaths)]
    ends = random_walks(graph, users.repeat_interleave(count), metapath, seed=draw_seed())[:, -1]
    items = torch.cat([uniform, ends.view(-1, count) - graph.start[ITEM]], 1)

    owners, owned = graph.history(users)
    keys = torch.arange(len(users), device=graph.device)[:, None] << 32 | items
    fit = (items >= 0) & ~torch.isin(keys, owners << 32 | owned)
    fit &= (items[:, :, None] != avoid[:, None, :]).all(2)
    fit[fit.clone()] = count_paths(graph, users[:, None].expand_as(items)[fit], items[fit]).any(1)
    return items.masked_fill(~fit, -1).gather(
        1, (~fit).byte().argsort(dim=1, stable=True)[:, :count]
    )
