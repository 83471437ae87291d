import shlex
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, say
from kgxai.workflows.registry import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from kgxai.workflows.text.concepts import ConceptTable
    from kgxai.workflows.text.join import Joined

_SHOWN = 8


@click.command()
@click.option(
    "--from", "source", metavar="FILE", help="Adopt your own table: concept, word, perhaps level."
)
@click.option("--into", metavar="DIR", help="Store a workspace whose aspects are the concepts.")
@click.option("--force", is_flag=True, help="Replace an edited table, or the graph in --into.")
@options.settings
@options.training_seed
@options.device
@options.workspace
@options.as_json
def concepts(as_json: bool, **arguments: Any) -> None:
    """Group the telling words of reviews into a table of concepts.

    A stored table is reused with your edits, unless --set or --seed differs from it.
    """
    import kgxai

    result = kgxai.concepts(**arguments)
    if as_json:
        return print_json(result)
    _show_table(result)
    for note in result.notes:
        say(f"  Note: {note}")
    say()
    if result.joined:
        return _show_joined(result.joined)
    where = _option(arguments["workspace"])
    say("Edit the table if you like. Next:")
    say(f"  kgxai concepts --into DIR{where}   to explain and mask whole concepts")
    say(f"  kgxai train ceer{where}   to write reasons as sentences")
    return None


def _show_table(result: "ConceptTable") -> None:
    state = " (with your edits)" if result.edited else " (already there)" * result.reused
    say(f"{result.words:,} words in {result.concepts:,} concepts: {result.path}{state}", bold=True)
    if result.source:
        say(f"  Adopted from {result.source}.")
    if result.reviews:
        cut = f"; {result.cut:,} were too long and were cut" * (result.cut > 0)
        say(f"  Mined from {result.reviews:,} training reviews{cut}.")
    if result.skipped:
        say(f"  Skipped: {', '.join(f'{n:,} that {why}' for why, n in result.skipped.items())}.")
    if result.informative:
        say(f"  Most informative: {', '.join(islice(result.informative, 12))}")
    for name, words in islice(result.groups.items(), _SHOWN):
        say(f"    {name}: {_few(words)}")


def _show_joined(joined: "Joined") -> None:
    say(f"{joined.workspace}: {joined.aspects:,} aspects are now {joined.concepts:,}.", bold=True)
    for name, aspects in islice(joined.merged.items(), _SHOWN):
        say(f"    {name}: {_few(aspects)}")
    for note in joined.notes:
        say(f"  Note: {note}")
    say(f"Next: kgxai distill --teacher efm{_option(joined.workspace)}")


def _few(words: Sequence[str]) -> str:
    return ", ".join(words[:_SHOWN]) + ", …" * (len(words) > _SHOWN)


def _option(workspace: str) -> str:
    return "" if workspace == DEFAULT_WORKSPACE else f" -w {shlex.quote(workspace)}"
