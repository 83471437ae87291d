"""The drawings that notebooks and the report share. They need `stylesheet()` and no script."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup

from kgxai.graphs import Node
from kgxai.workflows.display.cells import Role
from kgxai.workflows.display.drawing import draw
from kgxai.workflows.display.templates import render
from kgxai.workflows.quotes import Quote
from kgxai.workflows.repair import words
from kgxai.workflows.wording import AspectReason, PathReason, Reason

if TYPE_CHECKING:
    from kgxai.workflows.explain import Explanation
    from kgxai.workflows.repair.pair import Repair

Quoter = Callable[[str, str], Quote | None]

DRAWN = 3
ANY_VERB = "interacted with"
_UNMOVED_SHOWN = 20


def reasons(
    explanation: "Explanation", quote: Quoter | None = None, verb: str = ANY_VERB
) -> Markup:
    """Draw the best paths or past items as one graph, or the aspects as bars, with sentences.

    `quote(item, aspect)` gives what a review says, and `verb` is the dataset's for an interaction.
    """
    found = explanation.reasons
    paths = [reason for reason in found if isinstance(reason, PathReason)]
    aspects = [reason for reason in found if isinstance(reason, AspectReason)]
    sentences: dict[str, list[PathReason]] = {}
    for path in paths[:DRAWN]:  # paths that differ only in "someone else" read the same
        sentences.setdefault(path.text, []).append(path)
    return render(
        "reasons",
        explanation=explanation,
        generated=getattr(explanation, "generated", False),
        graph=graph(paths, verb),
        sentences=sentences.values(),
        weaker=len(paths[DRAWN:]),
        aspects=[(r, quote and quote(explanation.item, r.aspect)) for r in aspects],
    )


def graph(found: Sequence[Reason], verb: str = ANY_VERB) -> Markup:
    """Draw the first few paths of one user and item, from left to right where there is room."""
    paths = [reason for reason in found if isinstance(reason, PathReason)][:DRAWN]
    if not paths:
        return Markup()
    drawings = {shape: draw(paths, verb, shape == "tall") for shape in ("wide", "tall")}
    return render("graph", drawings=drawings, count=len(paths))


class _Place(NamedTuple):
    """`other` is the item's rank in the other list."""

    node: Node
    rank: int
    other: int | None


def repair(result: "Repair") -> Markup:
    """Show what was masked, what became of the item, and the list before and after."""
    lists = result.before, result.after
    ranks = [{node: rank for rank, node in enumerate(listed, 1)} for listed in lists]
    before, after = (
        [_Place(node, rank, other.get(node)) for node, rank in own.items()]
        for own, other in (ranks, ranks[::-1])
    )
    return render(
        "repair",
        repair=result,
        outcome=words.outcome_text(result),
        masks=words.masks(result),
        notes=list(filter(None, [words.removed_text(result), words.estimate_text(result)])),
        before=_notable(before),
        after=_notable(after),
    )


def _notable(places: list[_Place]) -> list[_Place]:
    """Of a long list, keep its head and what left or entered it."""
    changed = [place for place in places[_UNMOVED_SHOWN:] if place.other is None]
    return places[:_UNMOVED_SHOWN] + changed[:_UNMOVED_SHOWN]


@dataclass(frozen=True)
class Estimate:
    """A mean with the ends of its interval. None is a value that is not defined."""

    label: str
    mean: float | None
    low: float | None = None
    high: float | None = None
    role: Role = "explainer"


def intervals(rows: Sequence[Estimate], style: str = ".3f") -> Markup:
    """Draw a dot and whiskers for each row, on an axis that includes 0. `style` formats numbers."""
    values = [0, *(x for row in rows for x in (row.mean, row.low, row.high) if x is not None)]
    least, span = min(values), max(values) - min(values) or 1
    return render(
        "intervals", rows=rows, style=style, at=lambda x: round(100 * (x - least) / span, 1)
    )
