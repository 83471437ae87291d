"""Extending paths by one hop, to every neighbour that is neither blocked nor already on them."""

import numpy as np
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cpu.common import Array, empty, find, inline, kernel, run, span

_GRAIN = 512


def count_steps(csr: CSR, prefixes: Tensor, relation: int, blocked: Tensor) -> Tensor:
    """Return how many ways each column of `prefixes` ([nodes so far, paths]) can go on."""
    counts = empty((prefixes.shape[1],), np.int64)
    base = int(csr.row_base[relation])
    run(_count, len(counts), 8 * _GRAIN, csr.indptr, csr.indices, base, prefixes, blocked, counts)
    return counts


def write_steps(
    csr: CSR,
    prefixes: Tensor,
    relation: int,
    blocked: Tensor,
    bounds: Tensor,
    first: int,
    last: int,
) -> Tensor:
    """Return the extensions of prefixes `first` to `last`; `bounds` are the counts' offsets."""
    out = empty((len(prefixes) + 1, int(bounds[last] - bounds[first])))
    base = int(csr.row_base[relation])
    arguments = csr.indptr, csr.indices, base, prefixes, blocked, bounds, first, out
    # Threads share the output equally, not the prefixes: a hub's prefix has far more to write.
    run(_write, out.shape[1], 64 * _GRAIN, *arguments)
    return out


@inline
def _gaps(
    indices: Array, low: int, high: int, prefixes: Array, blocked: Array, path: int, gaps: Array
) -> int:
    """Put the positions of the neighbours to skip into `gaps`, rising; return their number."""
    size = 0
    for n in range(len(prefixes) + blocked.shape[1]):
        node = prefixes[n, path] if n < len(prefixes) else blocked[path, n - len(prefixes)]
        # The first node is the only one that can be both on the path and blocked.
        at = find(indices, low, high, node) if n == 0 or node != prefixes[0, path] else -1
        if at >= 0:
            place = size
            while place and gaps[place - 1] > at:
                gaps[place] = gaps[place - 1]
                place -= 1
            gaps[place] = at
            size += 1
    return size


@kernel
def _count(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    base: int,
    prefixes: Array,
    blocked: Array,
    counts: Array,
) -> None:
    gaps = np.empty(len(prefixes) + blocked.shape[1], np.int64)
    for path in range(first, last):
        low, high = span(indptr, base + prefixes[-1, path])
        counts[path] = high - low - _gaps(indices, low, high, prefixes, blocked, path, gaps)


@kernel
def _write(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    base: int,
    prefixes: Array,
    blocked: Array,
    bounds: Array,
    origin: int,
    out: Array,
) -> None:
    """Write the extensions of the prefixes whose output begins in `range(first, last)`."""
    gaps = np.empty(len(prefixes) + blocked.shape[1] + 1, np.int64)
    shift, depth = bounds[origin], len(prefixes)
    for path in range(
        np.searchsorted(bounds, shift + first), np.searchsorted(bounds, shift + last)
    ):
        # Unsigned offsets spare Numba's check for negative indices, which stops vectorisation.
        at, size = np.uint64(bounds[path] - shift), np.uint64(bounds[path + 1] - bounds[path])
        if size == 0:
            continue
        for column in range(depth):
            node = prefixes[column, path]
            for n in range(size):
                out[column, at + np.uint64(n)] = node
        low, high = span(indptr, base + prefixes[-1, path])
        skipped = _gaps(indices, low, high, prefixes, blocked, path, gaps)
        gaps[skipped] = high
        for gap in range(skipped + 1):
            source, size = np.uint64(low), np.uint64(gaps[gap] - low)
            for n in range(size):
                out[depth, at + np.uint64(n)] = indices[source + np.uint64(n)]
            at, low = at + size, gaps[gap] + 1
