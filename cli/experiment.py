from typing import Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, print_table, say


@click.command()
@click.argument("file")
@click.option("--data", metavar="DIR", help="Where the sources are.  [default: beside FILE]")
@click.option("--only", multiple=True, metavar="DATASET", help="Run this one. May be repeated.")
@click.option("--out", metavar="DIR", help="Write the tables here.  [default: in the workspace]")
@options.device
@options.workspace
@options.as_json
def experiment(file: str, as_json: bool, **arguments: Any) -> None:
    """Compare teachers and explainers over datasets and seeds.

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
        table = result.tables[name]
        say(table.title, bold=True)
        print_table(table.header, table.cells, left=2)
        say(table.note)
        say()
    for row in result.tables["findings"].rows:
        say(f"- {row['dataset']}, {row['teacher']}: {row['finding']}")
    say(f"Measured {result.runs - result.reused} runs and reused {result.reused}.")
    say(f"These tables, the case studies and the tuning are in {result.out}, as .md and .csv.")
