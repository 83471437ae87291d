from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, say

if TYPE_CHECKING:
    from kgxai.data.summary import Summary


@click.command("build-graph")
@click.argument("source", required=False)
@click.option("--force", is_flag=True, help="Replace another graph, and delete its models.")
@options.settings
@options.seed
@options.device
@options.workspace
@options.as_json
def build_graph(source: str | None, device: str, as_json: bool, **arguments: Any) -> None:
    """Build the graph from your data.

    SOURCE is a folder with interactions.tsv and any of aspects.tsv, triples.tsv and names.tsv.
    Without it, the graph is that of a generated shop.

    Settings: test and valid (each user's share, or count), metapaths, verb.
    """
    import kgxai
    from kgxai.core.runtime import pick_device

    pick_device(device)  # the graph is built on the host, but a missing GPU is best told now
    summary = kgxai.build_graph(source, **arguments)
    if as_json:
        print_json(summary)
        return
    if source is None:
        say("No SOURCE was given, so the data is generated. Give a folder to use your own.")
    show_summary(summary)
    say(f"Stored in {arguments['workspace']}.")
    if summary.metapaths:
        say("Next: kgxai distill --teacher pgpr --probes 20")
        if summary.mentions:
            say("  or: kgxai distill --teacher efm --probes 20, for aspects as reasons")
    else:
        say("No path leads from a user to a new item: add triples, aspects or more interactions.")


def show_summary(summary: "Summary") -> None:
    counts = {"users": summary.users, "items": summary.items, "aspects": summary.aspects}
    say(f"Built the graph of {summary.source}.", bold=True)
    say(f"  Nodes: {_counts(counts | summary.entities)}")
    say(f"  Edges: {_counts({'triples': summary.triples, 'mentions': summary.mentions})}")
    say(f"  Interactions: {_counts(summary.interactions)}; only train is in the graph")
    say(f"  Split: {summary.split}")
    say(f"  Metapaths ({len(summary.metapaths)}):")
    for metapath in summary.metapaths:
        say(f"    {metapath}")
    say("  Dropped:" if summary.dropped else "  Dropped: nothing")
    for dropped in summary.dropped:
        say(f"    {dropped.rows:,} of the {dropped.table} rows, which {dropped.reason}")
    for note in summary.notes:
        say(f"  Note: {note}")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
