"""How the Numba kernels are compiled and spread over threads, and the searches they share."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numba import njit
from numba.core import event
from numpy.typing import NDArray

Array = NDArray[Any]

# Kernels release the GIL and run on ordinary threads. Numba's own `parallel=True` aborts the
# process when two threads enter it, unless TBB or OpenMP happens to be installed.
kernel = njit(cache=True, nogil=True, error_model="numpy")
inline = njit(inline="always")

_PIECES_PER_THREAD = 2


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(size, thread_name_prefix="kgxai")


def helpers() -> ThreadPoolExecutor:
    return _pool(os.getpid(), max(1, torch.get_num_threads() - 1))


@contextmanager
def compile_times() -> Iterator[list[float]]:
    """After the block, the list has the seconds spent on compiling kernels or loading them."""
    spent: list[float] = []
    with event.install_timer("numba:compiler_lock", spent.append):
        yield spent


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
    # Pieces shrink towards the end, so that no thread is left waiting for a long one.
    cuts = [0]
    while cuts[-1] < size:
        step = max(grain, (size - cuts[-1]) // (threads * _PIECES_PER_THREAD))
        cuts.append(min(size, cuts[-1] + step))
    pieces = iter(list(pairwise(cuts)))

    def work() -> None:
        for first, last in pieces:
            function(first, last, *plain)

    others = [helpers().submit(work) for _ in range(threads - 1)]
    work()
    for helper in others:
        if not helper.cancel():  # one that has not begun would find nothing left
            helper.result()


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
