"""Printing. People's text is shown as it is: it never becomes markup or a terminal command."""

from collections.abc import Iterable, Sequence
from typing import Any

import click

from kgxai.workflows.display.plain import CONTROL, to_json


def printable(text: str) -> str:
    r"""Spell out control characters.

    >>> print(printable("a\x1b[2Jb\u2028"))
    a\x1b[2Jb\u2028
    """
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", bold: bool = False) -> None:
    click.secho(printable(text), bold=bold or None)


def print_json(result: Any) -> None:
    click.echo(to_json(result))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are aligned left, and the others right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, title in enumerate(header):
        table.add_column(Text(title), justify="left" if place < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console().print(table)
