"""`kgxai benchmark`: time each kind of work on a workspace's graph or on a generated one."""

import os
import platform
import statistics
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import psutil
import torch

from kgxai.core.progress import log
from kgxai.core.runtime import check_seed, pick_device, release_memory
from kgxai.errors import UsageError, unknown
from kgxai.graphs.kernels.cpu.common import compile_times
from kgxai.workflows.benchmark import timing
from kgxai.workflows.benchmark.jobs import JOBS
from kgxai.workflows.benchmark.plot import check_plot, write_plot
from kgxai.workflows.benchmark.results import Benchmark, GraphSize, Machine, Row
from kgxai.workflows.benchmark.subject import Subject
from kgxai.workflows.lookup import check_positive
from kgxai.workflows.models import WorkspacePath
from kgxai.workflows.registry import DEFAULT_WORKSPACE

_MOST_THREADS_PER_CORE = 4


def benchmark(
    only: str | Sequence[str] = (),
    *,
    edges: int | None = None,
    repeats: int = 5,
    threads: int | Sequence[int] = (),
    plot: WorkspacePath | None = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Benchmark:
    """Measure path search, message passing and re-ranking. Nothing is trained or stored.

    `only` names rows. With `edges`, a generated graph of that size replaces the workspace.
    Several `threads` give a row for each count, with its speed-up over the lowest.
    """
    names, counts = _names(only), _thread_counts(threads)
    check_positive(repeats=repeats)
    if plot is not None:
        check_plot(Path(plot))
    seed, chosen = check_seed(seed), pick_device(device)

    began = time.perf_counter()
    if edges is None:
        subject = Subject.of_workspace(workspace, chosen, seed)
    else:
        subject = Subject.of_size(edges, chosen, seed)
    graph = subject.graph
    size = GraphSize(
        generated=edges is not None,
        users=graph.num_users,
        items=graph.num_items,
        nodes=graph.num_nodes,
        edges=len(graph.csr.indices) // 2,
        metapaths=len(graph.metapaths),
        seconds=time.perf_counter() - began,
    )

    rows, skipped, peak = [], {}, timing.peak_memory()
    for name in names:
        log.info("Measuring %s.", name)
        try:
            rows += measure(name, subject, counts, repeats)
        except UsageError as error:
            skipped[name] = str(error)
    if not rows:
        raise UsageError(skipped[names[0]])
    peak = peak and max(peak, *(row.peak_memory or 0 for row in rows))
    result = Benchmark(size, _machine(chosen), chosen.type, repeats, seed, rows, skipped, peak)
    if plot is not None:
        write_plot(result, Path(plot))
    return result


def measure(name: str, subject: Subject, threads: Sequence[int], repeats: int) -> list[Row]:
    """Return a row for each count of `threads`, which take turns within each round."""
    release_memory(fully=True)
    timing.reset_peaks()
    with timing.threads_restored(), compile_times() as compiling:
        torch.set_num_threads(threads[-1])
        work = JOBS[name](subject)
        found = timing.rounds(dict.fromkeys(threads, work.run), repeats, torch.set_num_threads)
    if not found[threads[0]].units:
        raise UsageError(f"{name} finds no {work.unit} in this graph; use a larger one, or --edges")
    medians = {count: statistics.median(timed.rates) for count, timed in found.items()}
    return [
        Row(
            name=name,
            what=work.what,
            model=None if work.made is None else "stored" if work.made.record else "untrained",
            threads=count,
            unit=work.unit,
            units=timed.units,
            median=medians[count],
            low=min(timed.rates),
            high=max(timed.rates),
            speedup=None if count == threads[0] else medians[count] / medians[threads[0]],
            seconds=timed.seconds,
            first_call_seconds=timed.first,
            compile_seconds=sum(compiling),
            peak_memory=timing.peak_memory(),
            peak_gpu_memory=timing.peak_gpu_memory(),
        )
        for count, timed in found.items()
    ]


def _names(only: str | Sequence[str]) -> list[str]:
    texts = [only] if isinstance(only, str) else only
    given = [name.strip() for text in texts for name in text.split(",")]
    for name in given:
        if name not in JOBS:
            raise unknown("row", name, JOBS)
    return [name for name in JOBS if name in given or not given]


def _thread_counts(threads: int | Sequence[int]) -> list[int]:
    counts = sorted({threads} if isinstance(threads, int) else set(threads))
    most = _MOST_THREADS_PER_CORE * (os.cpu_count() or 1)
    for count in counts:
        if not 1 <= count <= most:
            raise UsageError(f"`threads` must be between 1 and {most} on this machine, not {count}")
    return counts or [torch.get_num_threads()]


def _machine(device: torch.device) -> Machine:
    packages = {name: version(name) for name in ("kgxai", "dgl", "numba")}
    return Machine(
        cpu=timing.cpu_name(),
        cores=os.cpu_count(),
        memory=psutil.virtual_memory().total,
        gpu=torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        system=f"{platform.system()} {platform.machine()}",
        versions={"python": platform.python_version(), "torch": str(torch.__version__), **packages},
    )
