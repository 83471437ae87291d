"""Rows for one user or for all, streamed to a file or to stdout."""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, TextIO

import click

from kgxai.workflows.display.plain import to_json

NOTHING = (
    "Nothing is recommended: the teacher has no list for this user, "
    "or they already have or dislike every item on it."
)


def _check_out(ctx: click.Context, option: click.Parameter, out: Path | None) -> Path | None:
    if out and (
        out.suffix not in (".jsonl", ".json", ".csv", ".parquet") or not out.parent.is_dir()
    ):
        raise click.UsageError(
            f"--out {out} must end in .jsonl, .json, .csv or .parquet, in a folder that exists"
        )
    return out


everyone = click.option("--all", "everyone", is_flag=True, help="Every user.")
top = click.option("--top", default=20, help="Recommendations for each user.")
out = click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_check_out,
    help="Write the rows to a .jsonl, .json, .csv or .parquet file.",
)


def print_rows(rows: Iterable[Any]) -> None:
    _write(rows, sys.stdout, as_list=True)


def write_file(rows: Iterable[Any], out: Path) -> int:
    """Return the number of rows. An earlier file stays as it was until the new one is whole."""
    partial = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        if out.suffix == ".parquet":
            from kgxai.workflows.shards.tables import write_rows

            count = write_rows(iter(rows), partial)
        else:
            with partial.open("w", encoding="utf-8") as stream:
                if out.suffix == ".csv":
                    count = _write_csv(iter(rows), stream)
                else:
                    count = _write(rows, stream, as_list=out.suffix == ".json")
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
    return count


def _write(rows: Iterable[Any], stream: TextIO, as_list: bool) -> int:
    count = 0
    stream.write("[\n" * as_list)
    for count, row in enumerate(rows, 1):
        stream.write("," * (as_list and count > 1) + to_json(row) + "\n")
    stream.write("]\n" * as_list)
    return count


def _write_csv(rows: Iterator[Any], stream: TextIO) -> int:
    from kgxai.workflows.formats import write_csv

    first = list(islice(rows, 1))
    header = ["user", "item", "name", "rank", "score"]
    header += [name for name in ("text", "generated") for row in first if hasattr(row, name)]
    return write_csv(stream, header, map(attrgetter(*header), chain(first, rows)))
