"""The numbers of a report, laid out as the rows and points of its charts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from kgxai.workflows.display.pieces import Estimate
from kgxai.workflows.evaluate import Evaluation, ExplainerScores, TeacherScores
from kgxai.workflows.figures import Bounded
from kgxai.workflows.probe_curve import Curve
from kgxai.workflows.registry import CEILINGS, REFERENCES

# The plot's edges inside a picture of 380 by 230.
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 368, 10, 188
_INSET, _DODGE, _MOST_TICKS = 22, 4, 5


@dataclass(frozen=True)
class Panel:
    """One metric for every explainer that has it. `style` formats its numbers."""

    title: str
    note: str
    style: str
    rows: list[Estimate]


# Each metric's title, note and format.
_METRICS = {
    "aao": (
        "Agreement with the recommender's own aspects",
        "The share of its five best aspects that are named (AAO). Higher is better.",
        ".1%",
    ),
    "ngld": (
        "Likeness to the recommender's own path",
        "1 is the same path (nGLD). Any two paths between a user and an item are somewhat alike, "
        "so read it beside random.",
        ".3f",
    ),
    "exact_match": (
        "Exactly the recommender's own path",
        "The share of recommendations whose top reason is the path that it took.",
        ".1%",
    ),
    "apc": (
        "Places lost when the top reason is hidden",
        "The mean over the bad recommendations (APC). Higher is better.",
        ",.2f",
    ),
    "deletion": (
        "Score left without the past items behind the reasons",
        "The mean share, with the first one to five removed (DEL). Lower is better.",
        ".1%",
    ),
    "aio": (
        "Does the student rank like the recommender?",
        "Items shared by their two top lists (AIO). This does not show that a reason is true.",
        ".1f",
    ),
}


def role_of(name: str) -> Literal["explainer", "reference", "ceiling"]:
    return "ceiling" if name in CEILINGS else "reference" if name in REFERENCES else "explainer"


def in_order(names: Sequence[str]) -> list[str]:
    """Explainers come first, then references with chance last, then ceilings."""
    roles = ["explainer", "reference", "ceiling"]
    return sorted(names, key=lambda name: (roles.index(role_of(name)), name == "random"))


def panels(evaluation: Evaluation, by: str | None) -> Iterator[Panel]:
    """Leave out a metric that the explainer lacks, and AIO wherever there is a truer test."""
    scores = evaluation.explainers
    has = [m for m in _METRICS if by in scores and getattr(scores[by], m) is not None]
    for metric in [m for m in has if m != "aio"] or has:
        rows = [
            _estimate(name, scores[name], metric, role_of(name))
            for name in in_order(list(scores))
            if getattr(scores[name], metric) is not None
            # Occlusion of paths explains only a few users' whole lists.
            and not (name == "occlusion" != by and metric in ("ngld", "exact_match"))
        ]
        yield Panel(*_METRICS[metric], rows)


def accuracy(evaluation: Evaluation) -> list[Estimate]:
    teacher, floors = evaluation.teacher, (evaluation.popularity, evaluation.chance)
    others = (_estimate(f.name, f, "hr", "reference") for f in floors if f.name != teacher.name)
    return [_estimate(teacher.name, teacher, "hr", "explainer"), *others]


def _estimate(
    name: str,
    scores: ExplainerScores | TeacherScores,
    metric: str,
    role: Literal["explainer", "reference", "ceiling"],
) -> Estimate:
    mean, (low, high) = getattr(scores, metric), scores.intervals.get(metric, (0, 0))
    if math.isclose(low, high, rel_tol=1e-3):  # as for the teacher against itself
        return Estimate(name, mean, role=role)
    if metric in ("hr", "aao", "ngld", "exact_match"):  # shares, whose t-interval may run over
        low, high = max(low, 0), min(high, 1)
    return Estimate(name, mean, low, high, role)


@dataclass(frozen=True)
class Mark:
    """A point of a line, and the ends of its whisker, in the picture's units."""

    probes: int
    value: Bounded
    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Plot:
    """`lines` are "read" and "unread". A tick is a position and its value."""

    metric: str
    lines: dict[str, list[Mark]]
    x_ticks: list[tuple[float, int]]
    y_ticks: list[tuple[float, float]]
    left: int = _LEFT
    right: int = _RIGHT


def plots(curve: Curve) -> Iterator[Plot]:
    for metric in ("likeness", "apc_share"):
        values = {
            line: {p.probes: v for p in curve.points if (v := getattr(getattr(p, line), metric))}
            for line in ("read", "unread")
        }
        if any(values.values()):
            yield _plot(metric, [point.probes for point in curve.points], values)


def _plot(metric: str, budgets: list[int], values: dict[str, dict[int, Bounded]]) -> Plot:
    """The axis reaches from 0 to the ceiling, or to a mean beyond. Whiskers are cut at its ends."""
    means = [value.mean for line in values.values() for value in line.values()]
    least, most = min(0, *means), max(1, *means)
    step = 0.25 * 2 ** max(0, math.ceil(math.log2((most - least) / 0.25 / _MOST_TICKS)))
    first, last = math.floor(least / step), math.ceil(most / step)

    def across(probes: int) -> float:
        # Most of the gain comes from the first few probes, so they get more room.
        room = _RIGHT - _LEFT - 2 * _INSET
        return round(_LEFT + _INSET + room * math.sqrt(probes / budgets[-1]), 1)

    def down(value: float) -> float:
        share = min(max((value / step - first) / (last - first), 0), 1)
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    def mark(probes: int, value: Bounded, shift: float) -> Mark:
        ends = (value.mean if end is None else end for end in (value.low, value.high))
        return Mark(probes, value, across(probes) + shift, down(value.mean), *map(down, ends))

    lines = {
        name: [mark(probes, value, shift) for probes, value in line.items()]
        for (name, line), shift in zip(values.items(), (-_DODGE, _DODGE), strict=True)
        if line
    }
    y_ticks = [(down(n * step), n * step) for n in range(first, last + 1)]
    return Plot(metric, lines, [(across(n), n) for n in budgets], y_ticks)
