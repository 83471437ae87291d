from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import figure, print_json, print_table, say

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
@click.option("--ranked-users", default=200, help="Users for whom a student ranks every item.")
@options.seed
@options.device
@options.workspace
@options.as_json
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Measure how true the reasons are, beside random ones."""
    import kgxai

    (print_json if as_json else show_evaluation)(kgxai.evaluate(**arguments))


def show_evaluation(result: "Evaluation") -> None:
    teacher, top = result.teacher, result.top
    say(f"How well {teacher.name} recommends ({result.users:,} users, {result.split}):", bold=True)
    print_table(
        ["", f"HR@{top}", f"nDCG@{top}", "has own reason"],
        [
            [row.name, figure(row.hr), figure(row.ndcg), figure(row.coverage, ".0%")]
            for row in {r.name: r for r in (teacher, result.popularity)}.values()
        ],
    )
    say()
    say("How well it is explained (higher is better):", bold=True)
    print_table(
        ["", "nGLD", "APC", "fell", "coverage", "AIO", "Spearman", "HR", "nDCG"],
        [
            [
                *(name, figure(row.ngld), figure(row.apc, ".2f"), figure(row.fell, ".1%")),
                *(figure(row.coverage, ".0%"), figure(row.aio, ".1f"), figure(row.spearman)),
                *(figure(row.hr), figure(row.ndcg)),
            ]
            for name, row in result.explainers.items()
        ],
    )
    say()
    say("nGLD: how like the teacher's own path the reason is; 1 is the same path.")
    say(f"APC: places lost when the reason is masked, over {result.cases:,} bad recommendations.")
    say(f"AIO: items shared with the teacher's top {top}.")
    say(
        f"AIO, Spearman, HR and nDCG use the explainer's ranking for {result.ranked_users:,} users."
    )
    if teacher.coverage is None:
        say(f"n/a: {teacher.name} only gives scores, with no reasons to compare or to mask.")
