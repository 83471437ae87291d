import os
import sys
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from kgxai.cli import options
from kgxai.cli.output import labelled, print_json, say, to_json

if TYPE_CHECKING:
    from kgxai.workflows.explain import Explanation


@click.command()
@options.user
@options.item
@click.option("--all", "everyone", is_flag=True, help="Every user.")
@click.option("--top", default=20, help="Recommendations for each user.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the rows to a .jsonl or .json file.",
)
@options.teacher
@options.by
@options.seed
@options.device
@options.workspace
@options.as_json
def explain(
    user: str | None,
    item: str | None,
    everyone: bool,
    out: Path | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Give the reasons for recommendations."""
    if everyone == (user is not None) or (everyone and item is not None):
        raise click.UsageError("give either --user ID, with or without --item ID, or --all")
    if out and (out.suffix not in (".jsonl", ".json") or not out.parent.is_dir()):
        raise click.UsageError(f"--out {out} must end in .jsonl or .json, in a folder that exists")
    import kgxai

    rows = (
        kgxai.explain_all(**arguments) if user is None else kgxai.explain(user, item, **arguments)
    )
    if out:
        count, bare = _write_file(rows, out)
        if as_json:
            print_json({"out": str(out), "rows": count, "without_reason": bare})
        else:
            say(f"Wrote {count:,} explanations to {out}; {bare:,} of them have no reason.")
    elif as_json:
        _write(rows, sys.stdout, as_list=True)
    elif rows == []:
        say(f"User {user} already has every item, so nothing is recommended.")
    else:
        show_explanations(rows, every_reason=item is not None)


def show_explanations(rows: Iterable["Explanation"], every_reason: bool = False) -> None:
    from kgxai.workflows.wording import PathReason

    for user, own in groupby(rows, lambda row: row.user):
        say(f"For user {user}:", bold=True)
        for row in own:
            say(f"{row.rank:>3}. {labelled(row.name, row.item)}")
            if every_reason and row.reasons:
                for reason in row.reasons:
                    say(f"     {reason.weight:>4.0%}  {reason.text}")
                    if isinstance(reason, PathReason):
                        say(f"           {' > '.join(f'{n.type} {n.id}' for n in reason.nodes)}")
            else:
                say(f"     {row.text}")


def _write_file(rows: Iterable["Explanation"], out: Path) -> tuple[int, int]:
    """An earlier file stays as it was until the new one is whole."""
    partial = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        with partial.open("w", encoding="utf-8") as stream:
            counts = _write(rows, stream, as_list=out.suffix == ".json")
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
    return counts


def _write(rows: Iterable["Explanation"], stream: TextIO, as_list: bool) -> tuple[int, int]:
    """Return the number of rows, and of those without a reason."""
    count = bare = 0
    stream.write("[\n" * as_list)
    for count, row in enumerate(rows, 1):
        stream.write("," * (as_list and count > 1) + to_json(row) + "\n")
        bare += not row.reasons
    stream.write("]\n" * as_list)
    return count, bare
