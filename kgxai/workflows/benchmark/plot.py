"""The rates as a picture: a dot for each median, and a line from the slowest round to the best."""

import importlib.util
import io
import os
from pathlib import Path

from kgxai.errors import UsageError
from kgxai.workflows.benchmark.results import Benchmark, short
from kgxai.workflows.workspace import obstacle

_FORMATS = (".png", ".svg", ".pdf")


def check_plot(file: Path) -> None:
    """Refuse before anything is measured."""
    if importlib.util.find_spec("matplotlib") is None:
        raise UsageError(
            "a plot needs the extra `bench`; install it with `pip install '.[bench]'` in "
            "kgxai's folder"
        )
    if file.is_dir():
        cause: str | None = "it is a folder"
    elif file.suffix.lower() not in _FORMATS:
        cause = f"its name must end in {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]}"
    elif file.exists() and not os.access(file, os.W_OK):
        cause = "it is read-only"
    else:
        cause = obstacle(file.parent)
    if cause:
        raise UsageError(f"cannot write the plot {file}: {cause}; name another file with --plot")


def write_plot(result: Benchmark, file: Path) -> None:
    from matplotlib.figure import Figure  # not pyplot, which would choose a window system

    rows, counts = result.rows, sorted({row.threads for row in result.rows})
    figure = Figure(figsize=(9, 1.6 + 0.32 * len(rows)), layout="constrained")
    axes, labels = figure.subplots(), []
    for place, row in enumerate(rows):
        colour = f"C{counts.index(row.threads)}"
        axes.plot([row.low, row.high], [place, place], color=colour, linewidth=2)
        axes.plot(row.median, place, "o", color=colour)
        text = f"{short(row.median)} {row.unit}/s"
        axes.annotate(text, (row.high, place), (8, 0), textcoords="offset points", va="center")
        untrained = " (untrained)" * (row.model == "untrained")
        labels.append(f"{row.name}{untrained}, {row.threads} thread{'s' * (row.threads > 1)}")
    axes.set_yticks(range(len(rows)), labels)
    axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlim(min(row.low for row in rows) / 2, max(row.high for row in rows) * 40)
    axes.set_xlabel(f"Units a second: median and range of {result.repeats}")
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{result.graph}\n{result.hardware}", fontsize=10, parse_math=False)
    figure.savefig(picture := io.BytesIO(), format=file.suffix[1:].lower(), dpi=150)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(picture.getvalue())
