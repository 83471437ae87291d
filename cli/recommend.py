from itertools import groupby
from pathlib import Path
from typing import Any

import click

from kgxai.cli import options, rows
from kgxai.cli.output import print_json, say
from kgxai.workflows.display.cells import labelled


@click.command()
@options.user
@rows.everyone
@rows.top
@rows.out
@options.teacher
@options.seed
@options.device
@options.workspace
@options.as_json
def recommend(
    user: str | None, everyone: bool, out: Path | None, as_json: bool, **arguments: Any
) -> None:
    """List the teacher's best items, with stored dislikes honoured."""
    if everyone == (user is not None):
        raise click.UsageError("give either --user ID or --all")
    import kgxai

    found = kgxai.recommend_all(**arguments) if user is None else kgxai.recommend(user, **arguments)
    if out and as_json:
        print_json({"out": str(out), "rows": rows.write_file(found, out)})
    elif out:
        say(f"Wrote {rows.write_file(found, out):,} recommendations to {out}.")
    elif as_json:
        rows.print_rows(found)
    elif found == []:
        say(rows.NOTHING)
    else:
        for name, own in groupby(found, lambda row: row.user):
            say(f"For user {name}:", bold=True)
            for row in own:
                say(f"{row.rank:>3}. {labelled(row.name, row.item)}")
