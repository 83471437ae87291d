"""Tables as Markdown and CSV files, in which people's IDs and names stay text."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from kgxai.workflows.experiments.tables import Table

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]|:(?=//)|(?<=www)\.|@")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def write_tables(tables: Mapping[str, Table], folder: Path) -> list[str]:
    """Return the names of the files. An empty table has them too, so that none is out of date."""
    files: dict[str, str] = {}
    for name, table in tables.items():
        files |= {f"{name}.md": markdown(table), f"{name}.csv": csv(table)}
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8", newline="")
    return list(files)


def markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        plain = (_MARKUP.sub(r"\\\g<0>", _CONTROL.sub(" ", cell)) for cell in cells)
        return f"| {' | '.join(plain)} |"

    if not table.rows:
        return f"# {table.title}\n\nThis experiment has none.\n"
    lines = line(table.header), "|" + "---|" * len(table.header), *map(line, table.cells)
    return "\n".join([f"# {table.title}", "", *lines, "", table.note, ""])


def csv(table: Table) -> str:
    """An undefined figure is an empty cell. Text that a spreadsheet would run gets a leading '."""

    def inert(value: object) -> object:
        if not isinstance(value, str):
            return value
        value = _CONTROL.sub(" ", value)
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value

    rows = [{name: inert(value) for name, value in row.items()} for row in table.rows]
    return pd.DataFrame(rows, dtype=object).to_csv(index=False, lineterminator="\n")
