"""`kgxai explain`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

import pyarrow as pa
import torch
from torch import Tensor

from kgxai.core.ranking import LOWEST, ranks_of
from kgxai.errors import UsageError, unknown
from kgxai.workflows.display.shown import Rows, Stream
from kgxai.workflows.feedback.steering import Steering, Visit
from kgxai.workflows.feedback.store import Dislike
from kgxai.workflows.lookup import check_positive, unseen_item
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.pairing import check_maskable
from kgxai.workflows.quotes import Quote, Quotes
from kgxai.workflows.recommend import (
    Recommendation,
    Recommending,
    audience,
    best_of,
    recommendations,
)
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.shards.tables import reason_from, rows_table
from kgxai.workflows.verify import measure_effects, verified
from kgxai.workflows.visitor import check_visitable, visitor_items
from kgxai.workflows.wording import ALL_MASKED, HIDDEN, AspectReason, Reason, no_reason

# One user's explanation should not wait for the cluster's code or for the text models.
if TYPE_CHECKING:
    from kgxai.workflows.shards.cluster import Cluster
    from kgxai.workflows.shards.sharding import Sharding
    from kgxai.workflows.text.review_style import ReviewStyle

MOST_REASONS = 5
_QUOTED = 50  # rows
Style = Literal["template", "review"]


@dataclass(frozen=True)
class Explanation(Recommendation):
    """`text` is the sentence of the best reason."""

    # What only a notebook shows. A slot is not among `vars`, which are the JSON.
    __slots__ = ("_backdrop",)

    text: str
    reasons: Sequence[Reason]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {n: getattr(self, n) for n in Explanation.__slots__ if hasattr(self, n)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy could not otherwise set the slot, as it is frozen."""
        for name, value in state.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class ReviewExplanation(Explanation):
    """If `generated`, `text` is CEER's sentence about the best reason, and no one's review.

    Otherwise it is the template's, and `fallback` says why.
    """

    generated: bool
    fallback: str | None


class Explanations(Rows[Explanation]):
    """A list, best first."""


@dataclass(frozen=True)
class Backdrop:
    """The dataset's verb, and what reviews of an explanation's item say, by aspect."""

    verb: str
    quotes: dict[str, Quote | None]


def explain(
    user: str | None = None,
    item: str | None = None,
    *,
    history: Sequence[str] | None = None,
    teacher: Teacher | None = None,
    by: str | None = None,
    top: int = 20,
    verify: bool = False,
    style: Style = "template",
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Explanations:
    """Explain the teacher's `top` recommendations for one user, or its rank for one `item`.

    With `verify`, the best three reasons of each are masked in the teacher to measure their effect.
    In place of a user, `history` gives the past items of a visitor who is not in the graph.
    With `style="review"`, CEER writes the sentence about the best aspect.
    """
    check_subject(user, history)
    check_positive(top=top)
    models = Models(workspace, seed=seed, device=device)
    found = Explaining(models, teacher, by, style).of(user, item, top, verify, history=history)
    _add_backdrops(found, models)
    return Explanations(found)


def explain_all(
    *,
    teacher: Teacher | None = None,
    by: str | None = None,
    top: int = 20,
    verify: bool = False,
    style: Style = "template",
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
    ray: "str | Cluster | None" = None,
    workers: int | None = None,
) -> Stream[Explanation]:
    """Explain every user's `top` recommendations, a batch of users at a time.

    With `ray`, the batches are shared out among that cluster's `workers`.
    """
    from kgxai.workflows.shards.cluster import using
    from kgxai.workflows.shards.sharding import sharded

    check_positive(top=top)
    with ExitStack() as stack:
        sharding = stack.enter_context(sharded(using(ray, workers)))
        explaining = Explaining(Models(workspace, seed=seed, device=device), teacher, by, style)
        rows = explaining.of_all(top, verify, sharding)
        return Stream(_within(stack.pop_all(), rows), Explanations)


def _within(stack: ExitStack, rows: Iterator[Explanation]) -> Iterator[Explanation]:
    with stack:
        yield from rows


def _add_backdrops(rows: list[Explanation], models: Models) -> None:
    """Look quotations up now, so that a result which is kept does not keep the graph in memory."""
    quotes = cache(lambda: Quotes(models.graph))
    for place, row in enumerate(rows):
        aspects = [r.aspect for r in row.reasons if isinstance(r, AspectReason) and place < _QUOTED]
        said = {aspect: quotes().about(row.item, aspect) for aspect in aspects}
        object.__setattr__(row, "_backdrop", Backdrop(models.dataset.verb, said))


def check_subject(user: str | None, history: Sequence[str] | None) -> None:
    if (user is None) == (history is None):
        raise UsageError("give either a user or a visitor's history")


class Explaining:
    """A teacher and an explainer that stay loaded. Each call reads the stored dislikes anew.

    They are trained or loaded at the first call, once its arguments have been checked.
    """

    def __init__(
        self,
        models: Models,
        teacher: Teacher | None = None,
        by: str | None = None,
        style: Style = "template",
    ) -> None:
        if style not in get_args(Style):
            raise unknown("style", style, get_args(Style))
        self._models, self._style = models, style
        self.names = models.names(teacher, by)
        self.recommending = Recommending(models, *self.names)

    def of(
        self,
        user: str | None,
        item: str | None = None,
        top: int = 20,
        verify: bool = False,
        dislikes: Sequence[Dislike] | None = None,
        history: Sequence[str] | None = None,
    ) -> list[Explanation]:
        """Explain as `explain` does. `dislikes` stand in for the stored ones."""
        check_subject(user, history)
        models = self._models
        if history is None:
            users, steering = audience(models, user, dislikes)
            given = None if item is None else unseen_item(models.dataset, users, item)
        else:
            past, given = visitor_items(models.graph, history, item)
            users, steering = past.new_zeros(1), Visit(models.dataset, past)
            check_visitable(models, *self.names)
        return list(self.of_batch(steering, given, top, verify)(users.to(models.device)))

    def of_all(
        self, top: int = 20, verify: bool = False, sharding: "Sharding | None" = None
    ) -> Iterator[Explanation]:
        from kgxai.workflows.shards.sharding import Sharding

        models = self._models
        job = _Everyone(*self.names, self._style, top, verify, models.feedback.read())
        users = torch.arange(models.graph.num_users)
        return chain.from_iterable((sharding or Sharding()).map(models, job, users, "explaining"))

    @cached_property
    def _explainer(self) -> Any:
        teacher, by = self.names
        if self._style == "review":
            from kgxai.workflows.text.review_style import check_review_style

            check_review_style(self._models, teacher, by)
        return self._models.explainer(by, teacher)

    @cached_property
    def _writer(self) -> "ReviewStyle":
        from kgxai.workflows.text.review_style import ReviewStyle

        return ReviewStyle(self._models)

    def of_batch(
        self, steering: Steering, given: Tensor | None, top: int, verify: bool
    ) -> Callable[[Tensor], Iterable[Explanation]]:
        """Return what explains a batch of users. Training and its errors come now."""
        models, (teacher, by) = self._models, self.names
        if verify:
            check_maskable(teacher, models.maskable(teacher), by, "verified", "leave out --verify")
        explainer, wording = self._explainer, models.wording
        recommender: Any = self.recommending.steered(steering)
        if isinstance(steering, Visit):
            explainer = explainer.visited_by(steering.history)
            recommender = recommender.visited_by(steering.history)
            wording = wording.for_visitor()

        def rows(users: Tensor) -> Iterator[Explanation]:
            ranking = steering.rank(recommender, users)
            if given is None:
                items, ranks = best_of(ranking, top)
            elif ranking.scores[0, given] <= LOWEST and not ranking.disliked[0, given]:
                raise UsageError(
                    f"{teacher} gives item {wording.item(int(given)).id!r} no score for this user, "
                    "so it is not recommended to them; choose an item that `kgxai explain --user` "
                    "lists"
                )
            elif ranking.closed[0, given]:
                last = (~ranking.closed).sum(1, True) + 1
                (row,) = recommendations(wording, users, ranking, given, last)
                yield Explanation(**vars(row), text=HIDDEN, reasons=[])
                return
            else:
                items, ranks = given, ranks_of(ranking.scores, ranking.closed, given)
            pairs = users[(items >= 0).nonzero()[:, 0]], items[items >= 0]
            found = steering.explain(explainer, *pairs, MOST_REASONS)
            reasons = wording.reasons(*pairs, found)
            if verify:
                masked = recommender, steering.mask
                effects = measure_effects(*masked, users, ranking, items, found)
                columns = (column.tolist() for column in (ranks[items >= 0], *effects))
                reasons = [verified(*pair) for pair in zip(reasons, *columns, strict=True)]
            listed = recommendations(wording, users, ranking, items, ranks)
            steered = (steering.mask.blocked(*pairs) >= 0).any(1).tolist()
            for row, own, masks in zip(listed, reasons, steered, strict=True):
                text = own[0].text if own else ALL_MASKED if masks else no_reason(found)
                yield Explanation(**vars(row), text=text, reasons=own)

        if self._style == "template":
            return rows
        writer = self._writer
        return lambda users: _in_review_style(writer, list(rows(users)))


@dataclass(frozen=True)
class _Everyone:
    """The job of `explain_all`."""

    teacher: str
    by: str
    style: Style
    top: int
    verify: bool
    dislikes: list[Dislike]

    def start(self, models: Models) -> Callable[[Tensor], Iterable[Explanation]]:
        explaining = Explaining(models, self.teacher, self.by, self.style)
        steering = Steering(models.dataset, self.dislikes)
        return explaining.of_batch(steering, None, self.top, self.verify)

    @property
    def _kind(self) -> type[Explanation]:
        return Explanation if self.style == "template" else ReviewExplanation

    def pack(self, parts: list[Iterable[Explanation]]) -> pa.Table:
        return rows_table(list(chain(*parts)), (field.name for field in fields(self._kind)))

    def unpack(self, table: pa.Table) -> Iterable[Explanation]:
        for some in table.to_batches(1000):
            for row in some.to_pylist():
                yield self._kind(**row | {"reasons": list(map(reason_from, row["reasons"]))})


def _in_review_style(writer: "ReviewStyle", rows: list[Explanation]) -> Iterator[Explanation]:
    best = {n: r.reasons[0] for n, r in enumerate(rows) if r.reasons}
    cases = [(rows[n].user, rows[n].item, cast(AspectReason, r).aspect) for n, r in best.items()]
    written = dict(zip(best, writer.sentences(cases), strict=True))
    for place, row in enumerate(rows):
        text, why = written.get(place, ("", "there is no reason to write about"))
        values: dict[str, Any] = vars(row) | {"text": text or row.text}
        yield ReviewExplanation(**values, generated=bool(text), fallback=why or None)
