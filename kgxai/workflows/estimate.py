"""What a mask would do in a teacher that cannot be masked, by its student's estimate.

The teacher's n-th item is given the student's n-th best score. A mask takes from that score what
it costs the item in the student, and the item moves to the place that the rest would earn.
So with no mask, the teacher's own order and scores stand.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgxai.core.dataset import Dataset
from kgxai.core.masking import MaskedView
from kgxai.core.protocols import Recommender
from kgxai.core.ranking import LOWEST, scores_of
from kgxai.core.reasons import PathReasons
from kgxai.graphs import Mask
from kgxai.students.answers import filled
from kgxai.students.past import Past

_MOVED, _REASONS = 500, 200  # a user's best items that a mask can move, and each one's reasons


@dataclass(frozen=True)
class _Places:
    """One user's items, in the teacher's order and then, if it lists no more, the student's."""

    order: Tensor  # [unseen items]
    theirs: np.ndarray  # the teacher's score at each place, carried on past the end of its list
    ours: np.ndarray  # the student's scores, falling
    listed: int


class Estimated:
    def __init__(self, dataset: Dataset, teacher: Recommender, student: Any) -> None:
        self._dataset, self._graph = dataset, dataset.graph
        self._teacher, self._student = teacher, student
        self._last: tuple[int, _Places] | None = None

    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        """Unlisted items get scores below the listed ones, so that an item has room to fall."""
        rows = torch.full((len(users), self._graph.num_items), LOWEST, device=users.device)
        for number, (user, row) in enumerate(zip(users[:, None], rows, strict=True)):
            places = self._places(user)
            row[places.order] = row.new_tensor(places.theirs)
            if blocked is not None and (blocked[number] >= 0).any():
                items = places.order[: min(places.listed, _MOVED)]
                hidden = blocked[number].expand(len(items), 1, -1)
                row[items] += self.score_change(user.expand_as(items), items, hidden)[:, 0]
        return rows

    def masked(self, mask: Mask) -> Recommender:
        return _Listed(self, mask)

    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        change = torch.zeros(hidden.shape[:2], device=users.device)
        for user in users.unique()[:, None]:
            places, rows = self._places(user), (users == user).nonzero()[:, 0]
            at = torch.full((self._graph.num_items,), len(places.order), device=users.device)
            at[places.order] = torch.arange(len(places.order), device=users.device)
            rows = rows[at[items[rows]] < min(places.listed, _MOVED)]
            if not len(rows):
                continue
            start = at[items[rows]].cpu().numpy()[:, None]
            above = (places.ours[start] - np.median(places.ours)).clip(0)
            lost = self._lost(users[rows], items[rows], hidden[rows], above)
            every = np.arange(len(places.order))
            end = np.interp(lost - places.ours[start], -places.ours, every)
            end = np.where(lost != 0, end, start)
            moved = np.interp(end, every, places.theirs) - places.theirs[start]
            change[rows] = change.new_tensor(moved)
        return change

    def _lost(self, users: Tensor, items: Tensor, hidden: Tensor, above: np.ndarray) -> np.ndarray:
        """Return the student's score that each mask costs. `above` is its lead over the median."""
        if isinstance(self._student, Past):
            return -self._student.score_change(users, items, hidden).cpu().numpy()
        reasons = self._student.explain(users, items, _REASONS)
        cut = torch.stack([reasons.using(nodes) for nodes in hidden.unbind(1)], 1)
        shares = reasons.weights if isinstance(reasons, PathReasons) else reasons.shares
        return (cut * shares[:, None]).sum(2).cpu().numpy() * above

    def listed(self, users: Tensor, mask: Mask) -> Tensor:
        """Return the masked scores, without the items that are unlisted or fall off the list."""
        scores = scores_of(self._teacher, self._graph, users)
        for row in torch.isin(users, mask.users).nonzero()[:, 0].tolist():
            user = users[row : row + 1]
            places, scores[row] = self._places(user), MaskedView(self, mask).score(user)[0]
            if places.listed < len(places.order):
                scores[row, scores[row] <= scores.new_tensor(places.theirs[places.listed])] = LOWEST
        return scores

    def _places(self, user: Tensor) -> _Places:
        if self._last and self._last[0] == int(user):
            return self._last[1]
        seen = self._dataset.seen(user)
        ours = filled(scores_of(self._student, self._graph, user), seen)[0].double()
        theirs = scores_of(self._teacher, self._graph, user)[0].double()
        order = (~seen[0]).nonzero()[:, 0]
        order = order[
            ours[order].masked_fill(theirs[order] > LOWEST, 0).argsort(descending=True, stable=True)
        ]
        order = order[theirs[order].argsort(descending=True, stable=True)]
        values, listed = theirs[order].cpu().numpy(), int((theirs[order] > LOWEST).sum())
        first, last = (values[0], values[listed - 1]) if listed else (0.0, 0.0)
        step = max((first - last) / max(1, listed - 1), 1e-4 * abs(last)) or 1.0
        values[listed:] = last - step * np.arange(1, len(order) - listed + 1)
        falling = ours[order].sort(descending=True).values.cpu().numpy()
        self._last = int(user), _Places(order, values, falling, listed)
        return self._last[1]


@dataclass(frozen=True)
class _Listed:
    teacher: Estimated
    mask: Mask

    def score(self, users: Tensor) -> Tensor:
        return self.teacher.listed(users, self.mask)
