"""Timing, and the description of the machine that every benchmark prints."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cpu = names[0] if names else platform.processor()
    threads = torch.get_num_threads()
    return f"{cpu}, {os.cpu_count()} cores, {threads} threads, torch {torch.__version__}"


def rates(jobs: Mapping[str, Callable[[], int]], repeats: int = 7) -> dict[str, list[float]]:
    """Return each job's units a second in each round. A job returns how many units it made.

    Jobs take turns, so that a noisy moment hits them alike. The first round, which compiles, is
    not counted.
    """
    found: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            began = time.perf_counter()
            units = job()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            found[name].append(units / (time.perf_counter() - began))
    return {name: values[1:] for name, values in found.items()}


def report(title: str, unit: str, measured: Mapping[str, list[float]]) -> None:
    """Print median and range, and how many times faster the first job is than each other."""
    print(f"\n{title}")
    ours = statistics.median(next(iter(measured.values())))
    for place, (name, values) in enumerate(measured.items()):
        median = statistics.median(values)
        ratio = f"  ratio {ours / median:,.1f}x" if place else ""
        spread = f"({min(values):,.0f} to {max(values):,.0f})"
        print(f"  {name:<24}{median:>16,.0f} {unit}/s  {spread}{ratio}", flush=True)
