"""How the Numba kernels are compiled and spread over threads, and the searches they share."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]

# Kernels release the GIL and run on ordinary threads. Numba's own `parallel=True` aborts the
# process when two threads enter it, unless TBB or OpenMP happens to be installed.
kernel = njit(cache=True, nogil=True, error_model="numpy")
inline = njit(inline="always")

_PIECES_PER_THREAD = 4


@cache
def _pool(process: int, helpers: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(helpers, thread_name_prefix="kgxai")


def _helpers() -> ThreadPoolExecutor:
    return _pool(os.getpid(), max(1, torch.get_num_threads() - 1))


def arrays(*arguments: object) -> list[object]:
    """Replace tensors by the arrays that share their memory."""
    return [a.numpy() if isinstance(a, torch.Tensor) else a for a in arguments]


def run(function: Callable[..., None], size: int, grain: int, *arguments: object) -> None:
    """Call `function(first, last, *arguments)` over `range(size)`, on torch's thread count.

    No piece is smaller than `grain`.
    """
    plain = arrays(*arguments)
    threads = max(1, min(torch.get_num_threads(), size // grain))
    if threads == 1:
        function(0, size, *plain)
        return
    step = max(grain, -(-size // (threads * _PIECES_PER_THREAD)))
    firsts = iter(range(0, size, step))

    def work() -> None:
        for first in firsts:
            function(first, min(size, first + step), *plain)

    helpers = [_helpers().submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        helper.result()


def stream(jobs: Sequence[Callable[[], Array]]) -> Iterator[Array]:
    """Yield the jobs' results in order. Threads take turns, and work two turns ahead at most."""
    threads, pool = torch.get_num_threads(), _helpers()
    waiting: deque[Callable[[], Array]] = deque()
    for number, job in enumerate(jobs):
        waiting.append(pool.submit(job).result if number % threads else job)
        if len(waiting) > 2 * threads:
            yield waiting.popleft()()
    while waiting:
        yield waiting.popleft()()


def empty(shape: tuple[int, ...], dtype: type = np.int32) -> torch.Tensor:
    """Allocate through NumPy, which asks for huge pages: large outputs take fewer page faults."""
    return torch.from_numpy(np.empty(shape, dtype))


@inline
def span(indptr: Array, row: int) -> tuple[int, int]:
    return np.int64(indptr[row]), np.int64(indptr[row + 1])  # type: ignore[return-value]


@inline
def find(values: Array, low: int, high: int, wanted: int) -> int:
    """Return where `wanted` stands in the rising run `values[low:high]`, or -1."""
    size = high - low
    if size == 0 or wanted < values[low] or wanted > values[high - 1]:
        return -1
    while size > 1:
        half = size >> 1
        low += half * (values[np.uint64(low + half)] <= wanted)
        size -= half
    return low if values[low] == wanted else -1


@inline
def in_row(table: Array, row: int, wanted: int) -> bool:
    found = False
    for column in range(table.shape[1]):
        found |= table[row, column] == wanted
    return found


@njit(fastmath={"reassoc", "contract"}, inline="never")
def dot(left: Array, row: int, right: Array, other: int) -> float:
    total = np.float32(0)
    for n in range(left.shape[1]):
        total += left[np.uint64(row), n] * right[np.uint64(other), n]
    return total  # type: ignore[return-value]
