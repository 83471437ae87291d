from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from kgxai.cli import options
from kgxai.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from kgxai.workflows.benchmark.results import Benchmark


@click.command()
@click.option("--edges", type=int, metavar="N", help="Use a generated graph of about N edges.")
@click.option(
    "--only",
    multiple=True,
    metavar="ROW",
    help="walks, sampling, enumeration, pgpr, cafe, kprn, ham, sam or masks. May be repeated.",
)
@click.option("--repeats", default=5, help="Timed rounds, after one that is not counted.")
@click.option(
    "--threads",
    type=int,
    multiple=True,
    metavar="N",
    help="Threads to use. Repeat it to compare counts.  [default: torch's]",
)
@click.option("--plot", metavar="FILE", help="Also draw the rates, as .png, .svg or .pdf.")
@options.seed
@options.device
@options.workspace
@options.as_json
@click.pass_context
def benchmark(context: click.Context, as_json: bool, **arguments: Any) -> None:
    """Measure how fast searches and models run here.

    It uses the workspace's graph and its stored models, and untrained ones in place of those that
    are missing. Nothing is trained or stored.
    """
    import kgxai

    named = context.get_parameter_source("workspace") is not ParameterSource.DEFAULT
    if named and arguments["edges"] is not None:
        raise click.UsageError("--edges generates a graph and reads no workspace; leave one out")
    (print_json if as_json else show_benchmark)(kgxai.benchmark(**arguments))
    if arguments["plot"] and not as_json:
        say(f"Wrote {arguments['plot']}.")


def show_benchmark(result: "Benchmark") -> None:
    from kgxai.workflows.benchmark.results import short

    say(str(result.graph), bold=True)
    say(f"{result.hardware}; on {result.device}, median of {result.repeats}")
    say()
    on_gpu = result.device == "cuda"
    header = ["", "threads", "median/s", "range", "1st call", "compile", "peak"]
    print_table(
        header + ["on the GPU"] * on_gpu,
        (
            [
                row.name,
                f"{row.threads}" + (f" ({row.speedup:.2f}×)" if row.speedup else ""),
                f"{short(row.median)} {row.unit}",
                f"{row.low / row.median - 1:+.0%} {row.high / row.median - 1:+.0%}"
                if result.repeats > 1
                else "-",
                f"{row.first_call_seconds:.2f} s",
                f"{row.compile_seconds:.1f} s",
                *map(_gigabytes, [row.peak_memory, *[row.peak_gpu_memory] * on_gpu]),
            ]
            for row in result.rows
        ),
    )
    say()
    for name, row in {row.name: row for row in result.rows}.items():
        say(f"{name}: {row.what}{f' ({row.model} model)' if row.model else ''}")
    for name, reason in result.skipped.items():
        say(f"Skipped: {reason if reason.startswith(name) else f'{name}, as {reason}'}.")
    made = "Generating" if result.graph.generated else "Loading"
    peak = f" Peak memory: {_gigabytes(result.peak_memory)}." if result.peak_memory else ""
    say()
    say("Compiling happens in a row's set-up or 1st call, and is in no rate.")
    say(f"{made} the graph took {result.graph.seconds:.1f} s.{peak}")


def _gigabytes(size: int | None) -> str:
    return "-" if size is None else f"{size / 1e9:.2f} GB"
