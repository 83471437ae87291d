from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, say
from kgxai.workflows.registry import TEXT_TRAINABLE, TRAINABLE

if TYPE_CHECKING:
    from kgxai.workflows.train import Trained


@click.command(epilog=f"MODEL is one of {', '.join([*TRAINABLE, *TEXT_TRAINABLE])}.")
@click.argument("model")
@options.settings
@options.training_seed
@options.device
@options.workspace
@options.as_json
def train(model: str, as_json: bool, **arguments: Any) -> None:
    """Train a model, and whatever it needs.

    A stored model is reused, unless --set or --seed differs from it.
    """
    import kgxai

    (print_json if as_json else show_trained)(kgxai.train(model, **arguments))


def show_trained(result: "Trained") -> None:
    training = result.training
    state = "was already trained; --seed or --set trains another" if result.reused else "is ready"
    say(f"{result.model} {state}.", bold=True)
    if training.best is not None:
        when = f", at epoch {training.best_epoch}" * (training.epochs > 1)
        say(f"  Best {training.metric}: {training.best:.4f}{when}.")
    if "probes" in result.settings:
        most = result.settings["probes"]
        say(f"  It asked {training.queries:,} masked queries, at most {most} for each user.")
