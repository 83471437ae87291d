"""How the Numba kernels are compiled and spread over threads, and the searches they share."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
import torch
from numba import njit
from numba.core import event
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")

# Kernels release the GIL and run on ordinary threads. Numba's own `parallel=True` aborts the
# process when two threads enter it, unless TBB or OpenMP happens to be installed.
kernel = njit(cache=True, nogil=True, error_model="numpy")
inline = njit(inline="always")

_PIECES_PER_THREAD = 2
_JOBS_AHEAD = 2  # for each thread
_MOST_KEPT = 64  # arrays that a `Recycler` watches


@cache
def _pool(process: int, helpers: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(helpers, thread_name_prefix="kgxai")


def _helpers() -> ThreadPoolExecutor:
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

    helpers = [_helpers().submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():  # one that has not begun would find nothing left
            helper.result()


def stream(job: Callable[[int], T], count: int) -> Iterator[T]:
    """Yield `job(n)` for each n below `count`, in order. Any free thread takes the next job.

    Helpers work a few jobs ahead and then leave, so a stream that is not read blocks nothing.
    """
    threads = min(torch.get_num_threads(), count)
    if threads < 2:
        yield from map(job, range(count))
        return
    ahead = _JOBS_AHEAD * threads
    waiting = deque(range(min(ahead, count)))
    finished: SimpleQueue[tuple[int, T | Exception]] = SimpleQueue()
    idle = deque(range(threads - 1))

    def take_one() -> bool:
        try:
            number = waiting.popleft()
        except IndexError:
            return False
        try:
            finished.put((number, job(number)))
        except Exception as error:  # raised to the reader, in its turn
            finished.put((number, error))
        return True

    def work(helper: int) -> None:
        while take_one():
            pass
        idle.append(helper)

    ready: dict[int, T | Exception] = {}
    for turn in range(count):
        while idle and waiting:
            _helpers().submit(work, idle.pop())
        while turn not in ready:
            if finished.empty():
                take_one()
            ready.update([finished.get()])
        if turn + ahead < count:
            waiting.append(turn + ahead)
        if isinstance(result := ready.pop(turn), Exception):
            raise result
        yield result


class Recycler:
    """Hands out int32 arrays, and uses an array's memory again once nothing refers to it.

    That memory is still in the cache, where the allocator's would often be new pages. Watching is
    exact for tensors: `torch.from_numpy` keeps its array alive while any view of it lives.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._free: list[Array] = []
        self._lent: deque[weakref.ref[Array]] = deque(maxlen=_MOST_KEPT)

    def empty(self, rows: int, columns: int) -> Array:
        """`rows * columns` is at most the capacity."""
        free = self._free
        try:
            memory = free.pop()
        except IndexError:
            memory = np.empty(self._capacity, np.int32)
        array = np.ndarray((rows, columns), np.int32, memory)
        self._lent.append(weakref.ref(array, lambda _: free.append(memory)))
        return array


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
