"""How the Numba kernels are compiled, and the searches they share."""

from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def compile_times() -> Iterator[list[float]]:
    """After the block, the list has the seconds spent on compiling kernels or loading them."""
    spent: list[float] = []
    with event.install_timer("numba:compiler_lock", spent.append):
        yield spent


def arrays(*arguments: object) -> list[object]:
    """Replace tensors by the arrays that share their memory."""
    return [a.numpy() if isinstance(a, torch.Tensor) else a for a in arguments]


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
