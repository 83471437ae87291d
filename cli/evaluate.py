from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, print_table, say
from kgxai.workflows.display.cells import Section

if TYPE_CHECKING:
    from kgxai.workflows.evaluate import Evaluation


@click.command()
@options.teacher
@click.option("--by", multiple=True, metavar="NAME", help=f"May be repeated. {options.BY_HELP}")
@click.option("--top", default=20, help="The length of each user's list.")
@click.option(
    "--split",
    type=click.Choice(["test", "valid"]),
    default="test",
    help="Use valid while you choose settings.",
)
@options.users
@click.option(
    "--ranked-users",
    type=int,
    metavar="N",
    help="Users for whom a student ranks every item.  [default: 200 to 5000, by kind]",
)
@click.option("--with-feedback", is_flag=True, help="Also rate the teacher under stored dislikes.")
@click.option(
    "--judge",
    is_flag=True,
    help="Add Entail and Consistency, which download two pretrained models.",
)
@options.settings
@options.seed
@options.device
@options.ray
@options.workers
@options.workspace
@options.as_json
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Measure how true the reasons are, beside references that need no learning.

    For a text model, measure its ratings and sentences. With --judge, --set nli=NAME and
    --set sentiment=NAME name other judges.
    """
    import kgxai

    (print_json if as_json else show_evaluation)(kgxai.evaluate(**arguments))


def show_evaluation(result: "Evaluation") -> None:
    from kgxai.workflows.display.evaluation import evaluation_sections

    show_sections(evaluation_sections(result))


def show_sections(sections: Iterable[Section]) -> None:
    for place, section in enumerate(sections):
        if place:
            say()
        if section.title:
            say(section.title, bold=True)
        if section.header:
            print_table(section.header, section.rows, section.left)
        for line in (*section.key, *section.lines):
            say(line)
