import shlex
from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, printable, say
from kgxai.workflows.registry import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from kgxai.data.summary import Summary

_MOST_SHOWN = 8


@click.command("build-graph")
@click.argument("source", required=False)
@options.columns
@click.option("--force", is_flag=True, help="Replace another graph, and delete its models.")
@options.settings
@options.seed
@options.device
@options.workspace
@options.as_json
def build_graph(source: str | None, device: str, as_json: bool, **arguments: Any) -> None:
    """Build the graph from your data.

    SOURCE is a file of interactions (CSV, TSV or Parquet), or a folder: with interactions and any
    of items, aspects, reviews, triples and names, or with the files of RecBole, KGAT, KGCN, Cornac
    or Amazon reviews. Without it, the graph is that of a generated shop.

    \b
    Some settings:
        --set min_rating=4       leave out lower ratings
        --set core=5             keep users and items with 5 interactions or more
        --set split=time         hold out by one time for all; or user, or random
        --set test=0.2           the share, or count, to hold out; likewise valid
        --set reviews=skip       take no aspects from review text
    """
    import kgxai
    from kgxai.core.runtime import pick_device

    pick_device(device)  # the graph is built on the host, but a missing GPU is best told now
    summary = kgxai.build_graph(source, **arguments)
    if as_json:
        print_json(summary)
        for warning in summary.warnings:
            click.echo(f"Warning: {printable(warning)}", err=True)
        return
    if source is None:
        say("No SOURCE was given, so the data is generated. Give a folder to use your own.")
    show_summary(summary)
    say(f"Stored in {arguments['workspace']}.")
    _show_next(summary, arguments["workspace"])
    for warning in summary.warnings:  # last, so that they do not scroll away
        say()
        say(f"WARNING: {warning}", bold=True)


def show_summary(summary: "Summary") -> None:
    largest = sorted(summary.entities.items(), key=lambda entry: -entry[1])
    nodes = {"users": summary.users, "items": summary.items, "aspects": summary.aspects}
    shown, others = largest[: _shown(len(largest))], largest[_shown(len(largest)) :]
    rest = {f"of {len(others)} other types": sum(count for _, count in others)} if others else {}
    say(f"Built the graph of {summary.source}.", bold=True)
    say(f"  Nodes: {', '.join(_counts(part) for part in (nodes, dict(shown), rest) if part)}")
    say(f"  Edges: {_counts({'triples': summary.triples, 'mentions': summary.mentions})}")
    say(f"  Interactions: {_counts(summary.interactions)}; only train is in the graph")
    say(f"  Split: {summary.split}")
    metapaths = summary.metapaths
    say(f"  Metapaths ({len(metapaths)}):")
    for metapath in metapaths[: _shown(len(metapaths))]:
        say(f"    {metapath}")
    if unlisted := len(metapaths) - _shown(len(metapaths)):
        say(f"    and {unlisted} more, which --json lists")
    say("  Dropped:" if summary.dropped else "  Dropped: nothing")
    for dropped in summary.dropped:
        say(f"    {dropped.rows:,} of the {dropped.table} rows, which {dropped.reason}")
    for note in summary.notes:
        say(f"  Note: {note}")


def _show_next(summary: "Summary", workspace: str) -> None:
    steps = {
        "recs.csv": "your model, as a file of its scores or lists",
        "ease --probes 20": "a built-in model that needs only interactions",
    }
    if summary.metapaths and (summary.triples or summary.mentions):
        steps["pgpr --probes 20"] = "paths as reasons"
    if summary.mentions:
        steps["efm --probes 20"] = "aspects as reasons"
    if not summary.metapaths:
        say("No path leads from a user to a new item: add triples, aspects or more interactions.")
    where = f" -w {shlex.quote(workspace)}" * (workspace != DEFAULT_WORKSPACE)
    for place, (teacher, use) in enumerate(steps.items()):
        say(f"{'  or' if place else 'Next'}: kgxai distill{where} --teacher {teacher:<16}  # {use}")


def _shown(count: int) -> int:
    """A line that says "and 1 more" would be no shorter than that one."""
    return count if count <= _MOST_SHOWN + 1 else _MOST_SHOWN


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
