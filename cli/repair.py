"""Showing one dislike and its repair."""

from itertools import zip_longest
from typing import TYPE_CHECKING

from kgxai.cli.output import print_table, say

if TYPE_CHECKING:
    from kgxai.workflows.repair.pair import Repair


def show_repair(result: "Repair") -> None:
    from kgxai.workflows.repair import words

    say(words.request_text(result), bold=True)
    for hidden, sentence in words.masks(result):
        say(f"  Masked: {hidden}")
        if sentence:
            say(f"          {sentence}")
    for tell in (words.removed_text, words.outcome_text, words.estimate_text):
        if text := tell(result):
            say(f"  {text}")
    if result.before != result.after:
        say()
        names = [
            [f"{node.name} <" if node.id == result.item else node.name for node in listed]
            for listed in (result.before, result.after)
        ]
        rows = enumerate(zip_longest(*names, fillvalue=""), 1)
        print_table(["", "before", "after"], [[n, *row] for n, row in rows], left=3)


def show_storing(result: "Repair") -> None:
    from kgxai.workflows.repair.words import stored_text

    if result.stored is not None:
        say(stored_text(result))
        say(f"`kgxai feedback undo {result.stored}` removes it.")
    elif result.outcome in ("repaired", "hidden"):
        say("Nothing was stored. Add --apply to keep this.")
    elif result.outcome == "no_small_set":
        say("Nothing was changed. Add --hide --apply to hide the item from this user.")
        if result.scope == "user":
            say("Its rivals may lose as much by the same mask; --scope item leaves them alone.")
    else:
        say("Nothing was changed.")
