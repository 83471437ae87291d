"""How the benchmarks print a comparison."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torch import Tensor

from kgxai.workflows.benchmark.timing import Job, hardware, rates

if TYPE_CHECKING:
    from kgxai.workflows.benchmark.jobs import Work

__all__ = ["Contest", "check_equal", "hardware", "rates", "report"]


@dataclass(frozen=True)
class Contest:
    """Our work, the same work by peers, and jobs that say how many units the machine allows.

    A peer must make as many units as we do, or else as many as `fewer` says.
    """

    work: "Work"
    peers: Mapping[str, Job] = field(default_factory=dict)
    limits: Mapping[str, Job] = field(default_factory=dict)
    fewer: Mapping[str, int] = field(default_factory=dict)


def check_equal(what: str, theirs: Tensor, ours: Tensor, tolerance: float = 1e-4) -> None:
    """Stop if a peer computes something else: its time would then mean nothing."""
    if (gap := float((theirs - ours).abs().max() / ours.abs().max())) <= tolerance:
        return
    raise SystemExit(f"{what} differ from kgxai's by {gap:.1e} of the largest")


def report(title: str, unit: str, measured: Mapping[str, list[float]]) -> None:
    """Print median and range, and how many times faster the first job is than each other."""
    print(f"\n{title}")
    ours = statistics.median(next(iter(measured.values())))
    for place, (name, values) in enumerate(measured.items()):
        median = statistics.median(values)
        ratio = f"  ratio {ours / median:,.1f}x" if place else ""
        spread = f"({min(values):,.0f} to {max(values):,.0f})"
        print(f"  {name:<24}{median:>16,.0f} {unit}/s  {spread}{ratio}", flush=True)
