"""Showing one dislike and its repair."""

from itertools import zip_longest
from typing import TYPE_CHECKING

from kgxai.cli.output import labelled, print_table, say
from kgxai.workflows.registry import TEACHERS

if TYPE_CHECKING:
    from kgxai.workflows.repair.pair import Repair

_NAMED = 3


def show_repair(result: "Repair") -> None:
    from kgxai.workflows.wording import LEADS_TO, called, inner_nodes

    say(f"User {result.user} does not want {labelled(result.name, result.item)}.", bold=True)
    for reason in result.masked:
        hidden = [called(node) for node in inner_nodes(reason) if node in result.masked_nodes]
        say(f"  Masked: {' and '.join(hidden)}")
        if getattr(reason, "relations", [""])[-1] != LEADS_TO:  # which would only repeat it
            say(f"          {reason.text}")
    if set(result.removed) - set(result.masked_nodes):
        some = ", ".join(map(called, result.removed[:_NAMED]))
        more = f" and {len(result.removed) - _NAMED:,} more" * (len(result.removed) > _NAMED)
        say(f"  That leaves out of their history: {some}{more}.")
    say(f"  {_outcome(result)}")
    if result.estimate and result.outcome in ("repaired", "hidden", "no_small_set"):
        say(f"  This is an estimate by the student {result.by}: {result.teacher} cannot be masked.")
    if result.before != result.after:
        say()
        names = [
            [f"{node.name} <" if node.id == result.item else node.name for node in listed]
            for listed in (result.before, result.after)
        ]
        rows = enumerate(zip_longest(*names, fillvalue=""), 1)
        print_table(["", "before", "after"], [[n, *row] for n, row in rows], left=3)


def show_storing(result: "Repair") -> None:
    if result.stored is not None:
        where = "all their lists" if result.outcome == "hidden" else f"their top {result.top}"
        say(f"Stored as dislike {result.stored}, which keeps the item out of {where}.")
        say(f"`kgxai feedback undo {result.stored}` removes it.")
    elif result.outcome in ("repaired", "hidden"):
        say("Nothing was stored. Add --apply to keep this.")
    elif result.outcome == "no_small_set":
        say("Nothing was changed. Add --hide --apply to hide the item from this user.")
        if result.scope == "user":
            say("Its rivals may lose as much by the same mask; --scope item leaves them alone.")
    else:
        say("Nothing was changed.")


def _outcome(result: "Repair") -> str:
    from kgxai.workflows.pairing import MASKABLE
    from kgxai.workflows.wording import ordinal

    top, before, after = result.top, result.rank_before, result.rank_after
    if result.outcome == "already_disliked":
        return "They already dislike it. To change how, undo it first with `kgxai feedback undo`."
    if before is None:
        return (
            "It is not recommended to them: they already have it, or the teacher does not list it."
        )
    if result.outcome == "not_recommended":
        return f"It is not recommended to them: it is {ordinal(before)}, outside their top {top}."
    if result.outcome == "repaired" and after is not None:
        return f"It falls from {ordinal(before)} to {ordinal(after)}."
    if result.teacher in TEACHERS and result.teacher not in MASKABLE:
        return f"The teacher {result.teacher} cannot be masked, so the item is hidden."
    failed = f"No small set of reasons was found that takes it out of the top {top}"
    return (
        f"{failed}, so it is hidden." if after is None else f"{failed}; it stays {ordinal(before)}."
    )
