"""Tables as Markdown and CSV files, in which people's IDs and names stay text."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

from kgxai.workflows.display.plain import CONTROL
from kgxai.workflows.experiments.tables import Table
from kgxai.workflows.formats import write_csv

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]|:(?=//)|(?<=www)\.|@")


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
        plain = (_MARKUP.sub(r"\\\g<0>", CONTROL.sub(" ", cell)) for cell in cells)
        return f"| {' | '.join(plain)} |"

    if not table.rows:
        return f"# {table.title}\n\nThis experiment has none.\n"
    lines = line(table.header), "|" + "---|" * len(table.header), *map(line, table.cells)
    return "\n".join([f"# {table.title}", "", *lines, "", table.note, ""])


def csv(table: Table) -> str:
    header = list(dict.fromkeys(name for row in table.rows for name in row))
    text = io.StringIO()
    write_csv(text, header, (map(row.get, header) for row in table.rows))
    return text.getvalue()
