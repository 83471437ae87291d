"""A teacher's scores as a distribution over each user's unseen items, for a student to fit."""

from collections.abc import Callable

import torch
from torch import Tensor

from kgxai.core.dataset import in_history
from kgxai.core.distributed import shared
from kgxai.core.protocols import Recommender
from kgxai.core.ranking import LOWEST, sample_users, scores_of, top_items, user_batches
from kgxai.graphs import Graph

_HELD_OUT_USERS, _HELD_OUT_SHARE, _HELD_OUT_TOP = 1000, 0.5, 20
_SAMPLED_USERS, _SAMPLED_CELLS = 2048, 2**24


def ask(
    graph: Graph,
    teacher: Recommender,
    keep: Callable[[Tensor, Tensor, Tensor], list[Tensor]],
    users: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Return the tables that `keep` makes of (users, scores, seen items), with a row for each user.

    All users are asked about unless some are given. Ranks share them.
    """
    asked = torch.arange(graph.num_users) if users is None else users

    def tables(rows: slice) -> tuple[Tensor, ...]:
        kept = [
            keep(batch, scores_of(teacher, graph, batch), in_history(graph, batch))
            for batch in user_batches(graph, asked[rows], "asking the teacher")
        ]
        return tuple(map(torch.cat, zip(*kept, strict=True)))

    return shared(tables, len(asked))


def filled(scores: Tensor, seen: Tensor) -> Tensor:
    """Give the items that a teacher leaves out a score below those that it lists.

    The gap is wider the more it leaves out. Lists leave out the user's own items for another
    reason, so those stand with the best. With no new item listed, the gaps stay `LOWEST`.

    >>> scores = torch.tensor([[3.0, 1.0, LOWEST, LOWEST]])
    >>> filled(scores, torch.tensor([[False, False, False, True]])).tolist()
    [[3.0, 1.0, 0.0, 3.0]]
    """
    missing = scores <= LOWEST
    if not missing.any():
        return scores
    others = missing | seen
    high = scores.masked_fill(others, LOWEST).amax(1, True)
    low = scores.masked_fill(others, torch.inf).amin(1, True)
    gap = torch.where(high > low, high - low, low.abs() + 1) * missing.float().mean(1, True)
    floor = (low - gap).where(high > LOWEST, LOWEST)
    return scores.where(~missing, torch.where(seen, high, floor))


def standardised(scores: Tensor, seen: Tensor) -> Tensor:
    """Return z: each user's scores with mean 0 and spread 1; NaN if seen, or if none is scored."""
    scores = filled(scores, seen)
    values = scores.double().masked_fill(seen | (scores <= LOWEST), torch.nan)
    centred = values - values.nanmean(1, keepdim=True)
    return centred / centred.square().nanmean(1, keepdim=True).sqrt().clamp(min=1e-30)


def sampled_scores(graph: Graph, teacher: Recommender) -> tuple[Tensor, Tensor]:
    """Return as many users as fit in bounded memory, and their z for every item."""
    most = min(_SAMPLED_USERS, max(2, _SAMPLED_CELLS // graph.num_items))
    users = sample_users(torch.arange(graph.num_users, device=graph.device), most)
    return users, ask(graph, teacher, lambda _, *answer: [standardised(*answer).float()], users)[0]


def teacher_distribution(scores: Tensor, seen: Tensor, temperature: float) -> Tensor:
    """Return softmax(z / τ) over unseen items.

    Teachers' scales differ widely, and standardising lets one τ serve them all.
    """
    logits = standardised(scores, seen) / temperature
    return logits.masked_fill(logits.isnan(), -torch.inf).softmax(1).nan_to_num().float()


def cross_entropy(wanted: Tensor, found: Tensor) -> Tensor:
    """Return -Σ_i p_i·log p'_i for each row. A student's p' may be exactly 0."""
    return -(wanted * (found + 1e-8).log()).sum(1)


class Answers:
    """The teacher is asked once. Each user's `kept` best items keep their probabilities, and the
    others share what is left equally, so memory does not grow with users × items.
    """

    def __init__(self, graph: Graph, teacher: Recommender, temperature: float, kept: int) -> None:
        self._graph = graph

        def keep(users: Tensor, scores: Tensor, seen: Tensor) -> list[Tensor]:
            best = top_items(scores, seen, kept)
            share = teacher_distribution(scores, seen, temperature).gather(1, best.clamp(min=0))
            return [best.int(), share * (best >= 0)]

        self._items, self._shares = ask(graph, teacher, keep)

        # For some users one top answer is kept from training, to tell when to stop.
        everyone = torch.arange(graph.num_users, device=graph.device)
        users = sample_users(everyone, min(_HELD_OUT_USERS, int(_HELD_OUT_SHARE * len(everyone))))
        places = torch.randint(min(_HELD_OUT_TOP, self._items.shape[1]), (len(users),))
        self._held = torch.full_like(everyone, -1)
        self._held[users] = self._items[users, places.to(graph.device)].long()

    def held_out(self) -> tuple[Tensor, Tensor]:
        """Return the (users, items) of the answers that `of` leaves out."""
        users = (self._held >= 0).nonzero()[:, 0]
        return users, self._held[users]

    def of(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """Return [users, items] probabilities, and which items they are spread over."""
        counted, items = ~in_history(self._graph, users), self._items[users].long()
        others = (counted.sum(1) - (items >= 0).sum(1)).clamp(min=1)
        wanted = counted * ((1 - self._shares[users].sum(1)).clamp(min=0) / others)[:, None]
        row, place = (items >= 0).nonzero(as_tuple=True)
        wanted[row, items[row, place]] = self._shares[users[row], place]
        row = (self._held[users] >= 0).nonzero()[:, 0]
        counted[row, self._held[users[row]]] = False
        wanted = wanted * counted
        return wanted / wanted.sum(1, keepdim=True).clamp(min=1e-30), counted
