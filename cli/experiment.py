from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from kgxai.workflows.experiments.tables import Table


@click.command()
@click.argument("file")
@click.option("--data", metavar="DIR", help="Where the sources are.  [default: beside FILE]")
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="Run this dataset, teacher or text model. May be repeated.",
)
@click.option("--out", metavar="DIR", help="Write the tables here.  [default: in the workspace]")
@options.device
@options.ray
@options.workers
@options.workspace
@options.as_json
def experiment(file: str, as_json: bool, **arguments: Any) -> None:
    """Compare teachers, explainers and text models over datasets and seeds.

    FILE is TOML; docs/experiments.md describes it. Run it again to go on where it stopped.

    \b
        teachers = ["efm"]
        explainers = ["ham", "ham-vanilla", "prince"]
        seeds = [0, 1, 2]
        [datasets.mine]
        source = "folder/of/my/data"
    """
    import kgxai

    result = kgxai.experiment(file, **arguments)
    if as_json:
        print_json(result)
        return
    for name in ("table-3", "table-4", "table-7", "table-8"):
        if table := result.tables.get(name):
            _show(table, len(table.header))
    if table := result.tables.get("text"):
        _show(table, 4)
    for row in result.tables["findings"].rows:
        say(f"- {row['dataset']}, {row['teacher']}: {row['finding']}")
    say(f"Measured {result.runs - result.reused} runs and reused {result.reused}.")
    say(f"All tables, and the tuning, are in {result.out}, as .md and .csv.")


def _show(table: "Table", width: int) -> None:
    """Print `width` columns at a time, each time after the two that name the row."""
    say(table.title, bold=True)
    for start in range(2, len(table.header), width):
        lines = (table.header, *table.cells)
        header, *cells = ([*line[:2], *line[start : start + width]] for line in lines)
        print_table(header, [line for line in cells if any(line[2:])], left=2)
    say(table.note)
    say()
