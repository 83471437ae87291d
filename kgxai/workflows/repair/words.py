"""A repair in sentences, which the terminal, notebooks and pages share."""

from typing import TYPE_CHECKING

from kgxai.workflows.display.cells import labelled
from kgxai.workflows.pairing import MASKABLE
from kgxai.workflows.registry import TEACHERS
from kgxai.workflows.wording import LEADS_TO, called, inner_nodes, ordinal

if TYPE_CHECKING:
    from kgxai.workflows.repair.pair import Repair

_NAMED = 3


def request_text(repair: "Repair") -> str:
    return f"User {repair.user} does not want {labelled(repair.name, repair.item)}."


def outcome_text(repair: "Repair") -> str:
    """Say what becomes of the item."""
    top, before, after = repair.top, repair.rank_before, repair.rank_after
    if repair.outcome == "already_disliked":
        return "They already dislike it. To change how, undo it first with `kgxai feedback undo`."
    if before is None:
        return (
            "It is not recommended to them: they already have it, or the teacher does not list it."
        )
    if repair.outcome == "not_recommended":
        return f"It is not recommended to them: it is {ordinal(before)}, outside their top {top}."
    if repair.outcome == "repaired" and after is not None:
        return f"It falls from {ordinal(before)} to {ordinal(after)}."
    if repair.teacher in TEACHERS and repair.teacher not in MASKABLE:
        return f"The teacher {repair.teacher} cannot be masked, so the item is hidden."
    failed = f"No small set of reasons was found that takes it out of the top {top}"
    return (
        f"{failed}, so it is hidden." if after is None else f"{failed}; it stays {ordinal(before)}."
    )


def masks(repair: "Repair") -> list[tuple[str, str | None]]:
    """Return what is hidden of each masked reason, and its sentence unless that only repeats it."""
    return [
        (
            " and ".join(called(n) for n in inner_nodes(reason) if n in repair.masked_nodes),
            None if getattr(reason, "relations", [""])[-1] == LEADS_TO else reason.text,
        )
        for reason in repair.masked
    ]


def removed_text(repair: "Repair") -> str | None:
    """Name the past items that go with the mask, unless they are the mask."""
    if set(repair.removed) <= set(repair.masked_nodes):
        return None
    some = ", ".join(map(called, repair.removed[:_NAMED]))
    more = f" and {len(repair.removed) - _NAMED:,} more" * (len(repair.removed) > _NAMED)
    return f"That leaves out of their history: {some}{more}."


def estimate_text(repair: "Repair") -> str | None:
    if repair.estimate and repair.outcome in ("repaired", "hidden", "no_small_set"):
        return f"This is an estimate by the student {repair.by}: {repair.teacher} cannot be masked."
    return None


def stored_text(repair: "Repair") -> str:
    where = "all their lists" if repair.outcome == "hidden" else f"their top {repair.top}"
    return f"Stored as dislike {repair.stored}, which keeps the item out of {where}."
