"""Extending paths by one hop, to every neighbour that is neither blocked nor already on them.

`turns_back` promises that each path's last node but one is the only neighbour to leave out, as on
the last hop of `interact,r,rev_r` without a mask. No row then needs to be searched.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cpu.common import (
    Array,
    Recycler,
    arrays,
    empty,
    find,
    inline,
    kernel,
    run,
    span,
    stream,
)
from kgxai.graphs.kernels.cpu.vectors import LANES, copy_without, fill, prefetch

_GRAIN = 2**14
_AHEAD = 10  # prefixes; rows lie far apart, so each would otherwise wait for memory


def count_steps(
    csr: CSR, prefixes: Tensor, relation: int, blocked: Tensor, turns_back: bool
) -> Tensor:
    """Return how many ways each column of `prefixes` ([nodes so far, paths]) can go on."""
    counts = empty((prefixes.shape[1],), np.int64)
    step = *csr, relation, prefixes, blocked, turns_back
    run(_count, len(counts), _GRAIN if turns_back else _GRAIN // 4, *step, counts)
    return counts


def write_steps(
    csr: CSR,
    prefixes: Tensor,
    relation: int,
    blocked: Tensor,
    turns_back: bool,
    bounds: Tensor,
    cuts: list[int],
) -> Iterator[Tensor]:
    """Yield the extensions of the prefixes between each two `cuts`, given the counts' offsets."""
    step = arrays(*csr, relation, prefixes, blocked, turns_back, bounds)
    sizes, rows = np.diff(bounds.numpy()[cuts]).tolist(), len(prefixes) + 1
    memory = Recycler(rows * max(sizes, default=0))

    def batch(number: int) -> Tensor:
        out = memory.empty(rows, sizes[number])
        _write(cuts[number], cuts[number + 1], *step, out)
        return torch.from_numpy(out)

    # Each thread writes whole batches, which are small enough to stay in the cache.
    return stream(batch, len(sizes))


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
    row_base: Array,
    relation: int,
    prefixes: Array,
    blocked: Array,
    turns_back: bool,
    counts: Array,
) -> None:
    base = row_base[relation]
    if turns_back:
        ends, ways = prefixes[-1, first:last], counts[first:last]
        for path in range(len(ends)):
            row = np.uint64(base + ends[path])
            ways[path] = indptr[row + np.uint64(1)] - indptr[row] - 1
        return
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
    row_base: Array,
    relation: int,
    prefixes: Array,
    blocked: Array,
    turns_back: bool,
    bounds: Array,
    out: Array,
) -> None:
    base, shift, depth = row_base[relation], bounds[first], len(prefixes)
    total, final = out.shape[1], prefixes.shape[1] - 1
    if turns_back:
        for path in range(first, last):
            at, size = bounds[path] - shift, bounds[path + 1] - bounds[path]
            start, before, here = prefixes[0, path], prefixes[-2, path], prefixes[-1, path]
            low = indptr[base + here]
            prefetch(indptr, base + prefixes[-1, min(path + 2 * _AHEAD, final)])
            soon = indptr[base + prefixes[-1, min(path + _AHEAD, final)]]
            for line in range(4):
                prefetch(indices, soon + line * LANES)
            for n in range(0, size, LANES):
                fill(out, at + n, size - n, start)
                fill(out, (depth - 2) * total + at + n, size - n, before)
                fill(out, (depth - 1) * total + at + n, size - n, here)
                copy_without(out, depth * total + at + n, size - n, indices, low + n, before)
                for column in range(1, depth - 2):
                    fill(out, column * total + at + n, size - n, prefixes[column, path])
        return

    gaps = np.empty(depth + blocked.shape[1] + 1, np.int64)
    for path in range(first, last):
        at, size = bounds[path] - shift, bounds[path + 1] - bounds[path]
        for column in range(depth):
            for n in range(0, size, LANES):
                fill(out, column * total + at + n, size - n, prefixes[column, path])
        low, high = span(indptr, base + prefixes[-1, path])
        skipped = _gaps(indices, low, high, prefixes, blocked, path, gaps)
        gaps[skipped] = high
        for gap in range(skipped + 1):
            # Unsigned offsets spare Numba's check for negative indices, which stops vectorisation.
            for edge in range(low, gaps[gap]):
                out[depth, np.uint64(at + edge - low)] = indices[np.uint64(edge)]
            at, low = at + gaps[gap] - low, gaps[gap] + 1
