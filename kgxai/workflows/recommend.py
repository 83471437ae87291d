"""`kgxai recommend`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from kgxai.core.protocols import Recommender
from kgxai.core.ranking import top_items, user_batches
from kgxai.workflows.display.shown import Rows, Shown, Stream
from kgxai.workflows.feedback.steering import Ranking, Steering
from kgxai.workflows.feedback.store import Dislike
from kgxai.workflows.lookup import check_positive, user_row
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.registry import DEFAULT_WORKSPACE, STUDENTS
from kgxai.workflows.wording import Wording


@dataclass(frozen=True)
class Recommendation(Shown):
    """`rank` and `score` are the teacher's, under the stored feedback."""

    user: str
    item: str
    name: str
    rank: int
    score: float


class Recommendations(Rows[Recommendation]):
    """A list, best first."""


def recommend(
    user: str,
    *,
    teacher: Teacher | None = None,
    top: int = 20,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Recommendations:
    """Return the teacher's `top` items for one user, with their dislikes honoured."""
    check_positive(top=top)
    models = Models(workspace, seed=seed, device=device)
    return Recommendations(Recommending(models, teacher).rows(user, top))


def recommend_all(
    *,
    teacher: Teacher | None = None,
    top: int = 20,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Stream[Recommendation]:
    """Return every user's `top` items, a batch of users at a time."""
    check_positive(top=top)
    models = Models(workspace, seed=seed, device=device)
    return Stream(Recommending(models, teacher).rows(None, top), Recommendations)


class Recommending:
    """A teacher that stays loaded. Each call reads the stored dislikes anew.

    If it cannot be masked, the student `by` estimates their effect: by default, the last distilled.
    """

    def __init__(
        self, models: Models, teacher: Teacher | None = None, by: str | None = None
    ) -> None:
        self._models = models
        self.teacher, self._estimator = models.names(teacher, by if by in STUDENTS else None)

    def rows(self, user: str | None, top: int) -> Iterator[Recommendation]:
        """Give one user's list, or everyone's. Training and its errors come before any row."""
        everyone, steering = audience(self._models, user)
        recommender, wording = self.steered(steering), self._models.wording

        def rows(users: Tensor) -> Iterator[Recommendation]:
            ranking = steering.rank(recommender, users)
            return recommendations(wording, users, ranking, *best_of(ranking, top))

        task = "recommending" if user is None else None
        batches = user_batches(self._models.graph, everyone, task)
        return (row for users in batches for row in rows(users))

    def steered(self, steering: Steering) -> Recommender:
        """Return the teacher; with masks to honour, one that can if there is any way."""
        return self.steerable if len(steering.mask) else self._plain

    @cached_property
    def steerable(self) -> Recommender:
        return self._models.steerable(self.teacher, self._estimator)

    @cached_property
    def _plain(self) -> Recommender:
        return self._models.teacher(self.teacher)


def audience(
    models: Models, user: str | None, dislikes: Sequence[Dislike] | None = None
) -> tuple[Tensor, Steering]:
    """Return the rows of one user or of all, and their dislikes: by default, those stored."""
    users = torch.arange(models.graph.num_users) if user is None else user_row(models.dataset, user)
    if dislikes is None:
        dislikes = models.feedback.read(None if user is None else str(user))
    return users, Steering(models.dataset, dislikes)


def recommendations(
    wording: Wording, users: Tensor, ranking: Ranking, items: Tensor, ranks: Tensor
) -> Iterator[Recommendation]:
    """Yield a row for each of [users, k] items that is not padding."""
    owner, listed = (items >= 0).nonzero()[:, 0], items[items >= 0]
    columns = users[owner], listed, ranks[items >= 0], ranking.scores[owner, listed]
    for user, row, rank, score in zip(*(column.tolist() for column in columns), strict=True):
        item = wording.item(row)
        yield Recommendation(wording.node(user).id, item.id, item.name, rank, score)


def best_of(ranking: Ranking, top: int) -> tuple[Tensor, Tensor]:
    """Return each user's best items, and their ranks."""
    items = top_items(ranking.scores, ranking.closed, top)
    return items, torch.arange(1, items.shape[1] + 1, device=items.device).expand_as(items)
