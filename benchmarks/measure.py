"""How the benchmarks print a comparison."""

import statistics
from collections.abc import Mapping

from kgxai.workflows.benchmark.timing import hardware, rates

__all__ = ["hardware", "rates", "report"]


def report(title: str, unit: str, measured: Mapping[str, list[float]]) -> None:
    """Print median and range, and how many times faster the first job is than each other."""
    print(f"\n{title}")
    ours = statistics.median(next(iter(measured.values())))
    for place, (name, values) in enumerate(measured.items()):
        median = statistics.median(values)
        ratio = f"  ratio {ours / median:,.1f}x" if place else ""
        spread = f"({min(values):,.0f} to {max(values):,.0f})"
        print(f"  {name:<24}{median:>16,.0f} {unit}/s  {spread}{ratio}", flush=True)
