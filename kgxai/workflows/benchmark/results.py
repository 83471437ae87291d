"""What `kgxai benchmark` finds. Memory is in bytes, and a rate is in units a second."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Row:
    """One kind of work on one number of threads. `low` and `high` are the extreme rounds.

    Rows of one name share a set-up, so they have the same `compile_seconds` and peaks.
    """

    name: str
    what: str
    model: Literal["stored", "untrained"] | None
    threads: int
    unit: str
    units: int
    median: float
    low: float
    high: float
    speedup: float | None
    seconds: list[float]
    first_call_seconds: float
    compile_seconds: float
    peak_memory: int | None
    peak_gpu_memory: int | None


@dataclass(frozen=True)
class Machine:
    cpu: str
    cores: int | None
    memory: int
    gpu: str | None
    system: str
    versions: dict[str, str]

    def __str__(self) -> str:
        host = f"{self.cpu}, {self.cores} cores, {self.memory / 1e9:.0f} GB"
        return f"{f'{self.gpu}; ' if self.gpu else ''}{host}; torch {self.versions['torch']}"


@dataclass(frozen=True)
class GraphSize:
    """`edges` does not count reverses. `seconds` is the time to load or to generate the graph."""

    generated: bool
    users: int
    items: int
    nodes: int
    edges: int
    metapaths: int
    seconds: float

    def __str__(self) -> str:
        return (
            f"{'Generated graph' if self.generated else 'Workspace'}: {self.users:,} users, "
            f"{self.items:,} items, {self.edges:,} edges, {self.metapaths} metapaths"
        )


@dataclass(frozen=True)
class Benchmark:
    """`skipped` says why a row could not be measured. `peak_memory` includes making the graph."""

    graph: GraphSize
    hardware: Machine
    device: str
    repeats: int
    seed: int
    rows: list[Row]
    skipped: dict[str, str]
    peak_memory: int | None


def short(number: float) -> str:
    """Three digits, and a suffix for millions and billions.

    >>> [short(n) for n in (0.4321, 12345, 999_900, 4.2e9)]
    ['0.432', '12,300', '1 M', '4.2 G']
    """
    rounded = float(f"{number:.3g}")
    for size, suffix in ((1e9, " G"), (1e6, " M")):
        if rounded >= size:
            return f"{rounded / size:,g}{suffix}"
    return f"{rounded:,g}"
