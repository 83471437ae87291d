"""Timing, and the description of the machine that every benchmark prints."""

import os
import platform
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
