"""Measuring all that a report says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from kgxai.core.progress import log
from kgxai.core.ranking import sample_users, scores_of, top_items
from kgxai.core.reasons import kind_of
from kgxai.graphs import sample_paths
from kgxai.report.examples import REPAIR_TOP, Example, Examples
from kgxai.report.making import Making, making
from kgxai.report.review import ShadedReview, shaded_review
from kgxai.report.verdict import Verdict, verdict
from kgxai.workflows.accuracy import users_with
from kgxai.workflows.drivers import Drivers, drivers
from kgxai.workflows.evaluate import Evaluation, evaluation_of
from kgxai.workflows.figures import Figures
from kgxai.workflows.measure import Listed, Measurements, measure, measure_accuracy, served
from kgxai.workflows.models import Models
from kgxai.workflows.pairing import can_mask, kind_given, shared_kind
from kgxai.workflows.probe_curve import Curve, probe_curve
from kgxai.workflows.registry import (
    CEILINGS,
    PROBED,
    STUDENTS,
    VANILLA,
    Kind,
    entry_of,
    storage_name,
)
from kgxai.workflows.repair.survey import Survey, survey
from kgxai.workflows.text.evaluate import evaluate_text

TOP = 20
# The least fall, in places, of each group of cases after the first: those that rise.
FALLS = (0, 1, 3, 11, 101)
_PILOT, _MOST_PATHS, _MANY_PATHS = 16, 1000, 200
# A probed student keeps answers for every user, and some score the whole catalogue for each.
_MOST_PROBED_USERS, _MOST_PROBED_CELLS = 200_000, 10**9


@dataclass(frozen=True)
class _Sample:
    """Users for whom reasons are measured, students rank, probes are tried and cases repaired."""

    users: int
    ranked: int
    probed: int
    repaired: int


# They do not depend on the clock, so that a seed gives the same report on every machine.
_SAMPLES: dict[Kind, _Sample] = {
    "aspects": _Sample(1000, 1000, 300, 100),
    "items": _Sample(1000, 200, 200, 50),
    "paths": _Sample(300, 10, 32, 20),
}
_WITH_MANY_PATHS = _Sample(150, 10, 32, 20)


@dataclass(frozen=True)
class Report:
    """`verdict` is on the first explainer, `by`, and `verdicts` has the answer for each.

    The users measured are a sample of `eligible`; to `unserved` others the teacher recommends
    nothing. `falls` counts each explainer's cases by the places lost: fewer than 0, then 0, 1-2,
    3-10, 11-100, and more. A part that does not apply is None or empty. `path` is the file's, once
    there is one.
    """

    teacher: str
    by: str | None
    verb: str
    verdict: Verdict
    verdicts: dict[str, str]
    eligible: int
    unserved: int
    evaluation: Evaluation
    falls: dict[str, list[int]]
    curve: Curve | None
    no_curve: str | None
    repairs: Survey | None
    drivers: Drivers | None
    examples: list[Example]
    review: ShadedReview | None
    making: Making
    path: str | None = None


def contents(
    models: Models,
    teacher: str,
    by: Sequence[str],
    users: int | None = None,
    examples: Sequence[str] = (),
    probes: bool = True,
) -> Report:
    """Measure a teacher and its explainers. A text model may have none."""
    graph, maskable = models.graph, models.maskable(teacher)
    everyone = users_with(models.dataset, "test")
    held_out = len(everyone) > 0
    if not held_out:
        everyone = torch.arange(graph.num_users, device=graph.device)
    models.check(teacher, *by, kind=shared_kind(teacher, by))
    known, everyone = len(everyone), served(models, teacher, everyone, "test")
    sample, text = _sample(models, teacher, by, everyone), None
    users = users or sample.users
    if entry_of(teacher).text and (held_out or not by):
        text = evaluate_text(models, teacher, "test", users, None)
    log.info("Measuring on up to %s users.", f"{min(users, len(everyone)):,}")
    if by:
        # Occlusion explains whole lists only for the ranked users.
        ranked = users if "occlusion" in by else sample.ranked
        found = measure(
            models, teacher, by, users=users, ranked_users=ranked, among=everyone, keep=True
        )
    else:
        found = measure_accuracy(models, teacher, users=users)
    figures, main = Figures(found.table), by[0] if by else None
    verdicts = [verdict(figures, teacher, name, maskable) for name in (main, *by[1:])]
    report = Report(
        teacher=teacher,
        by=main,
        verb=models.dataset.verb,
        verdict=verdicts[0],
        verdicts={own.explainer: own.answer for own in verdicts if own.explainer},
        eligible=len(everyone),
        unserved=known - len(everyone),
        evaluation=evaluation_of(models, teacher, found, top=TOP, split="test", text=text),
        falls={name: grouped(falls) for name, falls in found.cases.falls.items() if len(falls)},
        curve=None,
        no_curve=_no_curve(models, teacher, main, probes),
        repairs=None,
        drivers=None,
        examples=[],
        review=shaded_review(models),
        making=making(models, teacher, [name for name in by if name not in CEILINGS]),
    )
    if main is None or found.listed is None or not len(found.listed.users):
        return replace(report, no_curve=report.no_curve or "Nothing is recommended to these users.")
    return _with_reasons(report, models, main, found, found.listed, sample, examples)


def _with_reasons(
    report: Report,
    models: Models,
    by: str,
    found: Measurements,
    listed: Listed,
    sample: _Sample,
    asked: Sequence[str],
) -> Report:
    teacher, users, curve, repairs = report.teacher, listed.users.unique(), None, None
    if report.no_curve is None:
        probed = sample_users(users, sample.probed, models.seed)
        curve = probe_curve(models, teacher, by.removesuffix(PROBED), probed)
    examples = Examples(models, teacher, by)
    if examples.masks and examples.repairer:
        repaired = sample_users(users, sample.repaired, models.seed)
        repairs = survey(examples.repairer, repaired, "item", REPAIR_TOP)
    return replace(
        report,
        curve=curve,
        repairs=repairs,
        drivers=drivers(models.wording, _compared(models, teacher, by, listed)),
        examples=examples.all(found.cases, listed, asked),
    )


def grouped(falls: Tensor) -> list[int]:
    """Count the cases in each group of `FALLS`.

    >>> grouped(torch.tensor([-1, 0, 0, 1, 2, 3, 100, 101]))
    [1, 2, 2, 1, 1, 1]
    """
    groups = torch.bucketize(falls.cpu().long(), torch.tensor(FALLS), right=True)
    return torch.bincount(groups, minlength=len(FALLS) + 1).tolist()


def stored_students(models: Models, teacher: str, kind: Kind) -> list[str]:
    """Return the teacher's students of this kind that can be loaded with no training."""
    found: list[str] = []
    for student in (name for name in STUDENTS if entry_of(name).kind == kind):
        for name in (student, student + PROBED):
            key = f"{name}@{storage_name(teacher)}"
            if not (stored := models.workspace.load_model(key, models.dataset.fingerprint)):
                break
            settings = entry_of(name).settings_class.parse(stored[0].settings, name)
            if {"graph": stored[0].graph, **stored[0].parents} != models.origin(
                name, teacher, settings
            ):
                break
            found.append(name)
    return found


def _sample(models: Models, teacher: str, by: Sequence[str], everyone: Tensor) -> _Sample:
    kinds = {entry_of(teacher).kind, *(kind_given(name, teacher) for name in by)}
    if "paths" not in kinds:
        return _SAMPLES["items" if "items" in kinds else "aspects"]
    # The time goes with the number of paths between a user and their best items.
    users = sample_users(everyone, _PILOT)
    scores = scores_of(models.teacher(teacher), models.graph, users)
    best = top_items(scores, models.dataset.seen(users), TOP)
    pairs = users[(best >= 0).nonzero()[:, 0]], best[best >= 0]
    paths = sample_paths(models.graph, *pairs, _MOST_PATHS).counts
    sample = _WITH_MANY_PATHS if paths.sum() > _MANY_PATHS * len(paths) else _SAMPLES["paths"]
    # Without paths of the teacher's own, all that can be measured is on the ranked users.
    return sample if entry_of(teacher).kind == "paths" else replace(sample, ranked=50)


def _no_curve(models: Models, teacher: str, by: str | None, wanted: bool) -> str | None:
    """Say why probes are not tried, if they are not."""
    graph = models.graph
    if not models.maskable(teacher):
        return f"{teacher} only gives scores, so it cannot be probed."
    if by is None or by.removesuffix(PROBED) not in STUDENTS:
        nature = "learns without the teacher" if by and by.endswith(VANILLA) else "is no student"
        return f"{by} {nature}, so it cannot learn from probes."
    if not can_mask(teacher, True, kind_given(by, teacher)):
        return f"The reasons of {by} cannot be hidden from {teacher}, so no probe can test them."
    if not wanted:
        return "No probes were tried, as this report was made with --no-probes."
    if graph.num_users > min(_MOST_PROBED_USERS, _MOST_PROBED_CELLS // graph.num_items):
        return "This graph is too large to try probes in passing; distil a probed student instead."
    return None


def _compared(models: Models, teacher: str, by: str, listed: Listed) -> Listed:
    """Keep the explainer's reasons, the teacher's own, and random ones, all of one kind."""
    kind = kind_of(listed.reasons[by])
    reasons = {
        name: listed.reasons[name]
        for name in (by, "teacher", "random")
        if name in listed.reasons and kind_of(listed.reasons[name]) == kind
    }
    if "random" not in reasons:
        chance = models.explainer("random", teacher, kind)
        reasons["random"] = chance.explain(listed.users, listed.items, 1)
    return replace(listed, reasons=reasons)
