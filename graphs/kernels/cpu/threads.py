"""Spreading a kernel over threads.

After each parallel operation torch's OpenMP threads spin for milliseconds, and any other thread
has to share a core with them. So kernels run on those very threads where they can.
"""

import ctypes
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise, repeat
from typing import Any

import torch

from kgxai.graphs.kernels import FIRST_PROCESS
from kgxai.graphs.kernels.cpu.common import Array, arrays

Piece = Callable[..., None]
"""Called with `(first, last, *arguments)`, to do that part of a range."""
Scratch = tuple[Array, ...]

_PIECES_PER_THREAD = 2
_Region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# What GCC emits for `#pragma omp parallel`, from the OpenMP library that torch is linked to.
_parallel = (
    getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if sys.platform == "linux"
    else None
)
_idle: defaultdict[Callable[[int], Scratch], list[Any]] = defaultdict(list)


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(size, thread_name_prefix="kgxai")


def helpers() -> ThreadPoolExecutor:
    return _pool(os.getpid(), max(1, torch.get_num_threads() - 1))


def run(function: Piece, size: int, grain: int, *arguments: object, pooled: bool = False) -> None:
    """Call `function` over `range(size)` on torch's thread count, in pieces of `grain` or more.

    `pooled` leaves torch's threads asleep, for a caller that is about to use `helpers`.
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
    pieces, failures = iter(list(pairwise(cuts))), []

    def work() -> Iterator[None]:
        try:
            yield
            for first, last in pieces:
                function(first, last, *plain)
        except GeneratorExit:  # no thread came for it
            pass
        except BaseException as failure:
            failures.append(failure)
            for _ in pieces:
                pass

    # ctypes only prints what a callback raises. So each thread resumes a worker that already
    # stands inside its `try`, which catches even a Ctrl-C that comes just before.
    workers = [work() for _ in range(threads)]
    for worker in workers:
        next(worker)
    resume = partial(next, map(next, workers, repeat(None)))
    # OpenMP ends the threads that a smaller team leaves out, and hangs after a fork.
    whole = threads == torch.get_num_threads() and os.getpid() == FIRST_PROCESS
    if _parallel and whole and not pooled:
        _parallel(_Region(resume), None, threads, 0)
    else:
        others = [helpers().submit(resume, None) for _ in range(threads - 1)]
        resume(None)
        for helper in others:
            if not helper.cancel():  # one that has not begun would find nothing left
                helper.result()
    if failures:
        raise failures.pop(0)


def with_scratch(function: Piece, make: Callable[[int], Scratch], nodes: int) -> Piece:
    """Give each piece `make(nodes)` as its last argument, or what an earlier piece has left of it.

    New arrays for each call would cost as much as the graph is big.
    """
    idle = _idle[make]

    def lend(*arguments: object) -> None:
        try:
            scratch = idle.pop()
        except IndexError:
            scratch = None
        if scratch is None or len(scratch[0]) < nodes:
            scratch = make(nodes)
        function(*arguments, scratch)
        idle.append(scratch)  # only now: a piece that failed may have left it in disorder

    return lend
