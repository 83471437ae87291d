"""What the machine allows: random reads, writes and matrix products, on torch's thread count.

Each job returns the units of our work that its own would pay for, so that rates can be compared.
"""

import numpy as np
import torch

from kgxai.graphs.kernels.cpu.common import Array, kernel
from kgxai.graphs.kernels.cpu.threads import run
from kgxai.graphs.kernels.cpu.vectors import LANES, fill, prefetch
from kgxai.teachers.products import linear
from kgxai.workflows.benchmark.timing import Job

# A step reads its row's two bounds, which lie side by side, and then one neighbour.
READS_PER_STEP = 2
# Bytes that a thread writes again and again: one batch of paths, and more than any cache holds.
WRITTEN = {"the cache": 2**21, "memory": 2**28}

_READS, _BLOCK, _AHEAD = 2**25, 2048, 48
_BYTES, _SIDE, _PRODUCTS = 2**30, 1024, 8


def steps_by_reading(size: int) -> Job:
    """Read uniformly from `size` bytes. No address depends on a value, and all are prefetched."""
    values, totals = np.ones(size // 4, np.int32), np.empty(_READS // _BLOCK, np.int64)

    def job() -> int:
        run(_read, len(totals), 8, values, totals)
        return int(totals.sum()) // READS_PER_STEP

    return job


@kernel
def _read(first: int, last: int, values: Array, totals: Array) -> None:
    places, size = np.zeros(_BLOCK + _AHEAD, np.uint32), np.uint64(np.uint32(len(values)))
    for block in range(first, last):
        for n in range(_BLOCK):
            bits = np.uint32(np.uint32(block * _BLOCK + n) * np.uint32(0x9E3779B1))
            bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x85EBCA6B))
            places[n] = np.uint64(bits) * size >> np.uint64(32)
        total = 0
        for n in range(_BLOCK):
            prefetch(values, places[n + _AHEAD])
            total += values[places[n]]
        totals[block] = total


def paths_by_writing(size: int, width: float) -> Job:
    """Each thread fills `size` bytes of its own with whole vectors, as often as it takes."""
    buffers: list[Array] = []

    def part(first: int, last: int, threads: int) -> None:
        for thread in range(first, last):
            _fill(buffers[thread], -(-_BYTES // size // threads))

    def job() -> int:
        threads = torch.get_num_threads()
        while len(buffers) < threads:
            memory = np.zeros(size // 4 + LANES, np.int32)
            buffers.append(memory[-memory.ctypes.data % 64 // 4 :][: size // 4])
        run(part, threads, 1, threads)
        return int(-(-_BYTES // size // threads) * threads * size / width)

    return job


@kernel
def _fill(out: Array, times: int) -> None:
    for value in range(times):
        for at in range(0, len(out), LANES):
            fill(out, at, LANES, value)


def units_by_multiplying(operations: float) -> Job:
    """Multiply large float32 matrices. `operations` is how many one unit of our work needs."""
    left, right = torch.rand(2, _SIDE, _SIDE)

    def job() -> int:
        for _ in range(_PRODUCTS):
            linear(left, right)  # oneDNN: on AMD's processors, twice as fast as `torch.mm`
        return round(_PRODUCTS * 2 * _SIDE**3 / operations)

    return job
