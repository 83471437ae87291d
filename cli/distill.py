import os
from typing import Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, say
from kgxai.cli.train import show_trained
from kgxai.workflows.registry import DISTILLED


@click.command()
@click.option("--teacher", required=True, metavar="MODEL", help=options.TEACHER_HELP)
@click.option(
    "--student",
    metavar="NAME",
    help=f"{', '.join(DISTILLED)}.  [default: anchored for a teacher of aspects, past for one of "
    "interactions alone, else kprn]",
)
@click.option(
    "--probes",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Also learn from at most N masked queries for each user. 20 is a good number.",
)
@click.option("--vanilla", is_flag=True, help="Learn from the interactions, not from the teacher.")
@options.columns
@options.settings
@options.training_seed
@options.device
@options.workspace
@options.as_json
@click.pass_obj
def distill(launch: dict[str, Any] | None, as_json: bool, **arguments: Any) -> None:
    """Teach a readable student to rank like a teacher.

    A file of scores has the columns user, item, and score or rank. A built-in teacher is trained
    first if it is missing. --set epochs=5 changes the student's setting, and --set pgpr.epochs=5
    the teacher's. Under `torchrun -m kgxai distill`, the ranks share the student's training.
    """
    import kgxai

    result = kgxai.distill(**arguments, **launch or {})
    if launch and os.environ["RANK"] != "0":
        return
    if as_json:
        print_json(result)
        return
    show_trained(result)
    say("Next: kgxai explain --user ID, kgxai evaluate or kgxai scrutinize --user ID --item ID")
