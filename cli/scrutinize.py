from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import figure, labelled, print_json, print_table, say

if TYPE_CHECKING:
    from kgxai.workflows.scrutinize import Repair, Scrutiny


@click.command()
@options.user
@options.item
@click.option(
    "--scope",
    type=click.Choice(["item", "user"]),
    help="Mask for that item alone, or for all the user's items.  [default: item]",
)
@options.users
@options.teacher
@options.by
@options.seed
@options.device
@options.workspace
@options.as_json
def scrutinize(
    user: str | None,
    item: str | None,
    scope: str | None,
    users: int | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Mask reasons and see how far their items fall.

    Alone, it masks the best reason of every bad recommendation: a top-3 item that is not among
    the user's test items. With --user and --item, it tries one dislike. Nothing is stored.
    """
    import kgxai

    if user is None and item is None and scope is None:
        (print_json if as_json else show_scrutiny)(kgxai.scrutinize(users=users, **arguments))
    elif user is not None and item is not None and users is None:
        repair = kgxai.scrutinize_pair(
            user, item, scope="user" if scope == "user" else "item", **arguments
        )
        (print_json if as_json else show_repair)(repair)
    else:
        raise click.UsageError("one dislike needs both --user and --item, and takes no --users")


def show_scrutiny(result: "Scrutiny") -> None:
    say(
        f"Masked one reason of each of {result.cases:,} bad recommendations by {result.teacher}.",
        True,
    )
    rows = {result.by: (result.apc, result.fell), "random": (result.random_apc, result.random_fell)}
    print_table(
        ["reason from", "places lost (APC)", "items that fell"],
        [[name, figure(apc, ".2f"), figure(fell, ".1%")] for name, (apc, fell) in rows.items()],
    )
    if result.without_reason:
        say(f"{result.without_reason:,} of them have no reason, so nothing was masked.")
    if result.largest_falls:
        say()
        say("The largest falls:", bold=True)
    for case in result.largest_falls:
        item = labelled(case.name, case.item)
        say(f"  For user {case.user}, {item} went from {case.rank_before} to {case.rank_after}.")
        for reason in case.masked:
            say(f"    Masked: {reason.text}")


def show_repair(result: "Repair") -> None:
    from kgxai.workflows.wording import PathReason

    item = labelled(result.name, result.item)
    say(f"User {result.user} does not want {item}.", bold=True)
    for reason in result.masked:
        say(f"  Masked: {reason.text}")
        if isinstance(reason, PathReason):
            say(f"          (hides {' and '.join(f'{n.type} {n.id}' for n in reason.nodes[1:-1])})")
    if not result.masked:
        say("  The explainer has no reason for it, so there is nothing to mask.")
    elif result.rank_after > result.rank_before:
        say(f"  It falls from place {result.rank_before} to place {result.rank_after}.")
    else:
        say(f"  It does not fall from place {result.rank_before}: the teacher does not need these.")
    say()
    names = [
        [f"{node.name} <" if node.id == result.item else node.name for node in listed]
        for listed in (result.before, result.after)
    ]
    rows = zip(*names, strict=True)
    print_table(["", "before", "after"], [[n, *row] for n, row in enumerate(rows, 1)], left=3)
