from typing import Any

import click

from kgxai.cli import options
from kgxai.cli.evaluate import show_evaluation
from kgxai.cli.explain import show_explanations
from kgxai.cli.output import print_json, say
from kgxai.cli.repair import show_repair
from kgxai.cli.report import show_report


@click.command()
@click.option("--out", metavar="FILE", help="Write the report here.  [default: kgxai-demo.html]")
@click.option(
    "-w", "--workspace", metavar="DIR", help="Keep the workspace here.  [default: a temporary one]"
)
@options.seed
@options.device
@options.as_json
def demo(as_json: bool, **arguments: Any) -> None:
    """See the whole story on a generated shop."""
    import kgxai

    story = kgxai.demo(**arguments)
    if as_json:
        print_json(story)
        return
    shop = story.shop
    _heading("1. A generated shop")
    say(f"{shop.users} customers bought from {shop.items} products. Each was given a hidden taste.")
    say("A recommender (PGPR) was trained on it. A readable student (kprn) saw only its scores.")
    say("Another (kprn-probed) also asked 20 times for each customer: what if this were hidden?")
    _heading("2. Recommendations, and the probed student's reasons")
    say(f"This customer's hidden taste is the {story.taste}.")
    show_explanations(story.explanations)
    _heading("3. Are the reasons true?")
    show_evaluation(story.evaluation)
    _heading("4. A dislike")
    show_repair(story.repair)
    say()
    say("This example was chosen because it works; the report says how often a repair does.")
    _heading("Now on your own data")
    say("kgxai build-graph FOLDER")
    say("kgxai distill --teacher pgpr --probes 20")
    say("kgxai report")
    _heading("The report on this shop")
    show_report(story.report)
    if story.report.path is None:
        say("The report could not be written here; name another file with --out.")


def _heading(text: str) -> None:
    say()
    say(text, bold=True)
    say("=" * len(text))
