import csv
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options, rows
from kgxai.cli.output import print_json, say
from kgxai.cli.process import preload
from kgxai.workflows.display.cells import labelled

if TYPE_CHECKING:
    from kgxai.workflows.explain import Explanation


@click.command()
@options.user
@options.item
@click.option(
    "--history",
    multiple=True,
    metavar="ID,ID,…",
    help="The past items of a visitor who is not in the graph.",
)
@rows.everyone
@rows.top
@click.option("--verify", is_flag=True, help="Mask the best three reasons, and show their effect.")
@options.style
@rows.out
@options.teacher
@options.by
@options.seed
@options.device
@options.ray
@options.workers
@options.workspace
@options.as_json
def explain(
    user: str | None,
    item: str | None,
    history: tuple[str, ...],
    everyone: bool,
    out: Path | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Give the reasons for recommendations."""
    if everyone + (user is not None) + bool(history) != 1 or (everyone and item is not None):
        raise click.UsageError(
            "give either --user ID or --history ID,ID,…, with or without --item ID, or --all"
        )
    if not everyone and options.taken(arguments, "ray", "workers"):
        raise click.UsageError("--ray and --workers share out many users; add --all")
    import kgxai

    preload("kgxai.workflows.explain")
    if history:  # as rows of CSV, so that an ID with a comma can be quoted
        cells = chain(*csv.reader("\n".join(history).splitlines(), skipinitialspace=True))
        arguments["history"] = [cell.strip() for cell in cells if cell.strip()]
    found = kgxai.explain_all(**arguments) if everyone else kgxai.explain(user, item, **arguments)
    if out:
        _write(found, out, as_json)
    elif as_json:
        rows.print_rows(found)
    elif found == []:
        say(rows.NOTHING)
    else:
        show_explanations(found, every_reason=item is not None)
        if not arguments["verify"] and item is None:
            say("Each reason is an estimate. --verify checks them on a teacher that can be masked.")


def show_explanations(found: Iterable["Explanation"], every_reason: bool = False) -> None:
    from kgxai.workflows.wording import VISITOR, PathReason

    for user, own in groupby(found, lambda row: row.user):
        say("For the visitor:" if user == VISITOR else f"For user {user}:", bold=True)
        for row in own:
            say(f"{row.rank:>3}. {labelled(row.name, row.item)}")
            if generated := getattr(row, "generated", False):
                say(f"     Generated: {row.text}")
            shown = [reason for reason in row.reasons if every_reason or reason.effect]
            for reason in shown:
                # The share is the explainer's guess, which a measured effect overrules.
                share = f"{reason.weight:.0%}" if reason.estimate else "-"
                say(f"     {share:>4}  {reason.text}{' (estimate)' * reason.estimate}")
                if every_reason and type(reason) is PathReason:
                    say(f"           {' > '.join(f'{n.type} {n.id}' for n in reason.nodes)}")
                if reason.effect:
                    say(f"           {reason.effect.text}")
            if not shown:
                say(f"     {row.reasons[0].text if generated else row.text}")


def _write(found: Iterable["Explanation"], out: Path, as_json: bool) -> None:
    bare = generated = 0

    def counted() -> Iterator["Explanation"]:
        nonlocal bare, generated
        for row in found:
            bare += not row.reasons
            generated += getattr(row, "generated", False)
            yield row

    count = rows.write_file(counted(), out)
    if as_json:
        print_json({"out": str(out), "rows": count, "without_reason": bare, "generated": generated})
    else:
        say(f"Wrote {count:,} explanations to {out}; {bare:,} of them have no reason.")
        if generated:
            say(f"{generated:,} of the sentences are generated, and marked so.")
