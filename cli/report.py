from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, say

if TYPE_CHECKING:
    from kgxai.report.contents import Report


@click.command()
@click.option("--out", default="kgxai-report.html", metavar="FILE", help="The file to write.")
@options.teacher
@click.option(
    "--by",
    multiple=True,
    metavar="NAME",
    help=f"May be repeated; the verdict is on the first. {options.BY_HELP}",
)
@click.option(
    "--users", type=int, metavar="N", help="Sample N users.  [default: 150 to 1000, by kind]"
)
@click.option(
    "--user", "examples", multiple=True, metavar="ID", help="Show this user too. May be repeated."
)
@click.option("--no-probes", is_flag=True, help="Do not try what probes would add.")
@options.seed
@options.device
@options.workspace
@options.as_json
def report(as_json: bool, no_probes: bool, **arguments: Any) -> None:
    """Write one HTML file: can the explanations be trusted, and what drives the recommender?"""
    import kgxai

    (print_json if as_json else show_report)(kgxai.write_report(probes=not no_probes, **arguments))


def show_report(result: "Report") -> None:
    say(result.verdict.headline, bold=True)
    say(result.verdict.summary)
    for check in result.verdict.checks:
        say(f"  {check.question} {check.answer.capitalize()}.")
    for name, answer in result.verdicts.items():
        if name != result.by:
            say(f"That is for {result.by}. For {name}, the verdict is: {answer}.")
    if result.path:
        say(f"Wrote {result.path}. It opens in a browser, offline, and holds some users' data.")
