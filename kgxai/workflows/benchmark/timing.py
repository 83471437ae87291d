"""Timing jobs, and the memory and the description of the machine that they run on."""

import os
import platform
import re
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import psutil
import torch

Job = Callable[[], int]
"""Does some work, and returns how many units of it."""
Key = TypeVar("Key", bound=Hashable)

# Seconds. After an operation OpenMP's threads spin for some milliseconds, at the next job's cost.
_SETTLE = 0.02


@dataclass
class Rounds:
    """One job's calls. The first, which may compile, is kept apart from the others."""

    first: float
    units: int
    seconds: list[float] = field(default_factory=list)

    @property
    def rates(self) -> list[float]:
        return [self.units / seconds for seconds in self.seconds]


def rounds(
    jobs: Mapping[Key, Job], repeats: int, before: Callable[[Key], object] = lambda key: None
) -> dict[Key, Rounds]:
    """Call each job `repeats + 1` times. They take turns, so a noisy moment hits them alike."""
    found: dict[Key, Rounds] = {}
    for _ in range(repeats + 1):
        for key, job in jobs.items():
            before(key)
            _wait_for_gpu()
            time.sleep(_SETTLE)
            began = time.perf_counter()
            units = job()
            _wait_for_gpu()
            seconds = time.perf_counter() - began
            if key in found:
                found[key].seconds.append(seconds)
            else:
                found[key] = Rounds(seconds, units)
    return found


def rates(jobs: Mapping[str, Job], repeats: int = 7) -> dict[str, list[float]]:
    """Return each job's units a second in each round but the first."""
    return {name: timed.rates for name, timed in rounds(jobs, repeats).items()}


def _wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


@contextmanager
def threads_restored() -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _read(file: str) -> str:
    """Return one of Linux's own files, or nothing on a system that lacks it."""
    with suppress(OSError):
        return Path(file).read_text()
    return ""


def cpu_name() -> str:
    named = re.search(r"^model name\s*: (.+)", _read("/proc/cpuinfo"), re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()


def hardware() -> str:
    threads = torch.get_num_threads()
    return f"{cpu_name()}, {os.cpu_count()} cores, {threads} threads, torch {torch.__version__}"


def free_memory() -> int:
    """Return the bytes that this process may still take, within its container's limit."""
    free, limit = psutil.virtual_memory().available, _read("/sys/fs/cgroup/memory.max").strip()
    return min(free, int(limit) - psutil.Process().memory_info().rss) if limit.isdigit() else free


def peak_memory() -> int | None:
    """Return the most bytes that were resident since `reset_peaks`. Only Linux tells."""
    peak = re.search(r"VmHWM:\s*(\d+) kB", _read("/proc/self/status"))
    return 1024 * int(peak[1]) if peak else None


def peak_gpu_memory() -> int | None:
    return torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else None


def reset_peaks() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # 5: the peak of resident memory, only
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
