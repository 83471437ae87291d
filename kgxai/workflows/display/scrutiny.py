"""The tables of `scrutinize`, which the terminal and notebooks share."""

from collections.abc import Iterator

from kgxai.workflows.display.cells import Section, figure, labelled
from kgxai.workflows.repair.survey import Survey
from kgxai.workflows.scrutinize import Scrutiny

_SURVEYED = {
    "success": ("success", ".1%"),
    "size": ("reasons", ".2f"),
    "hr_change": ("ΔHR", "+.4f"),
    "ndcg_change": ("ΔnDCG", "+.4f"),
    "displaced": ("displaced", ".1%"),
    "pn": ("PN", ".2f"),
    "ps": ("PS", ".2f"),
    "f_ns": ("F_NS", ".2f"),
}


def scrutiny_sections(result: Scrutiny) -> Iterator[Section]:
    rows = {result.by: (result.apc, result.fell), "random": (result.random_apc, result.random_fell)}
    bare = result.without_reason
    yield Section(
        f"Masked one reason of each of {result.cases:,} bad recommendations by {result.teacher}.",
        ["reason from", "places lost (APC)", "items that fell"],
        [[name, figure(apc, ".2f"), figure(fell, ".1%")] for name, (apc, fell) in rows.items()],
        [f"{bare:,} of them have no reason, so nothing was masked."] if bare else [],
    )
    lines = []
    for case in result.largest_falls:
        item = labelled(case.name, case.item)
        lines += [
            f"  For user {case.user}, {item} went from {case.rank_before} to {case.rank_after}.",
            *(f"    Masked: {reason.text}" for reason in case.masked),
        ]
    if lines:
        yield Section("The largest falls:", lines=lines)
    yield _survey(result.repairs)


def _survey(survey: Survey) -> Section:
    return Section(
        f"Tried to take {survey.cases:,} of them out of the top {survey.top}, with up to five "
        f"reasons each ({survey.scope} scope).",
        ["", *(title for title, _ in _SURVEYED.values())],
        [
            [name, *(figure(getattr(row, field), style) for field, (_, style) in _SURVEYED.items())]
            for name, row in (("repair", survey.repair), ("random", survey.random))
        ],
        [
            "random: a mask of the same size. displaced: the list's other items that left it too.",
            "PN: it leaves even if its rivals lose the reasons too. PS: it stays with them alone.",
            "All but success are over the cases that were repaired.",
        ],
    )
