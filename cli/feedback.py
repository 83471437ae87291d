from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, print_table, say
from kgxai.workflows.display.cells import labelled

if TYPE_CHECKING:
    from kgxai.workflows.feedback.store import Dislike

_LINES = 5
_OUTCOMES = {
    "repaired": "repaired and stored",
    "hidden": "hidden and stored",
    "no_small_set": "not stored, as no small set of reasons works; --hide would hide the item",
    "not_recommended": "not stored, as the item is not in the user's top {top}",
    "already_disliked": "already disliked",
    "unknown_user": "not stored, as the user is not in the graph",
    "unknown_item": "not stored, as the item is not in the graph",
}


@click.group()
def feedback() -> None:
    """List, undo or import stored dislikes."""


@feedback.command("list")
@options.user
@options.workspace
@options.as_json
def list_(as_json: bool, **arguments: Any) -> None:
    """List the stored dislikes, oldest first."""
    import kgxai

    dislikes = kgxai.list_feedback(**arguments)
    if as_json:
        print_json(dislikes)
    elif dislikes:
        _show(dislikes)
    else:
        say("No dislike is stored. `kgxai scrutinize --user ID --item ID --apply` stores one.")


@feedback.command()
@click.argument("number", type=int, required=False)
@options.user
@options.item
@options.workspace
@options.as_json
def undo(as_json: bool, **arguments: Any) -> None:
    """Remove the last dislike, the one with this NUMBER, or those of a user (and item)."""
    import kgxai

    dislikes = kgxai.undo_feedback(**arguments)
    if as_json:
        print_json(dislikes)
    else:
        say("Removed:", bold=True)
        _show(dislikes)


@feedback.command("import")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.scope
@options.repair_top
@options.hide
@options.teacher
@options.by
@options.seed
@options.device
@options.workspace
@options.as_json
def import_(as_json: bool, **arguments: Any) -> None:
    """Repair and store the dislikes in FILE, which has the columns user, item and perhaps scope."""
    import kgxai

    result = kgxai.import_feedback(**arguments)
    if as_json:
        print_json(result)
        return
    say(f"Stored {result.stored:,} of {len(result.rows):,} dislikes.", bold=True)
    for outcome, meaning in _OUTCOMES.items():
        if lines := [str(row.line) for row in result.rows if row.outcome == outcome]:
            where = f"line{'s' * (len(lines) > 1)} {', '.join(lines[:_LINES])}"
            more = ", …" * (len(lines) > _LINES)
            say(f"  {len(lines):,} {meaning.format(top=arguments['top'])} ({where}{more})")
    if result.ignored_columns:
        say(f"Columns that were not read: {', '.join(result.ignored_columns)}.")


def _show(dislikes: Sequence["Dislike"]) -> None:
    from kgxai.workflows.wording import called

    print_table(
        ["", "user", "item", "masks", "scope", "top", "day"],
        [
            [
                *(d.number, d.user, labelled(d.name, d.item)),
                "nothing: it is hidden" if d.hidden else "; ".join(map(called, d.masked_nodes)),
                *(d.scope, d.top, d.time[:10]),
            ]
            for d in dislikes
        ],
        left=5,
    )
