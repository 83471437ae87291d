"""Extending paths by one hop, to every neighbour that is neither blocked nor already on them.

`turns_back` promises that each path's last node but one is the only neighbour to leave out, as on
the last hop of `interact,r,rev_r` without a mask. No row then needs to be searched.
"""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cpu.batches import claim, finish, memory_of, stream
from kgxai.graphs.kernels.cpu.common import Array, arrays, empty, find, inline, kernel, span
from kgxai.graphs.kernels.cpu.threads import run
from kgxai.graphs.kernels.cpu.vectors import LANES, copy, copy_without, fill, prefetch

_GRAIN = 2**14
_AHEAD = 10  # prefixes; rows lie far apart, so each would otherwise wait for memory


def count_steps(
    csr: CSR, prefixes: Tensor, relation: int, blocked: Tensor, turns_back: bool
) -> Tensor:
    """Return how many ways each column of `prefixes` ([nodes so far, paths]) can go on."""
    counts = empty((prefixes.shape[1],), np.int64)
    step = *csr, relation, prefixes, blocked, turns_back
    run(_count, len(counts), _GRAIN if turns_back else _GRAIN // 4, *step, counts, pooled=True)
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
    sizes = np.diff(bounds.numpy()[cuts])
    # `_turn_back` writes whole vectors, so each row starts on one and has room to run over.
    strides = (sizes // LANES + 2) * LANES if turns_back else sizes
    shapes = [
        (len(prefixes) + 1, n, stride) for n, stride in np.stack([sizes, strides], 1).tolist()
    ]
    return stream(_write, [np.array(cuts, np.int64), strides, *step], shapes)


@inline
def _fetch_ahead(
    indptr: Array, indices: Array, base: int, prefixes: Array, path: int, lines: int
) -> None:
    """Start loading the row of a later prefix, and the bounds of one later still."""
    final = prefixes.shape[1] - 1
    prefetch(indptr, base + prefixes[-1, min(path + 2 * _AHEAD, final)])
    soon = indptr[np.uint64(base + prefixes[-1, min(path + _AHEAD, final)])]
    for line in range(lines):
        prefetch(indices, soon + line * LANES)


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
        _fetch_ahead(indptr, indices, base, prefixes, path, 2)
        low, high = span(indptr, base + prefixes[-1, path])
        counts[path] = high - low - _gaps(indices, low, high, prefixes, blocked, path, gaps)


@kernel
def _write(
    board: Array,
    wanted: int,
    cuts: Array,
    strides: Array,
    indptr: Array,
    indices: Array,
    row_base: Array,
    relation: int,
    prefixes: Array,
    blocked: Array,
    turns_back: bool,
    bounds: Array,
) -> None:
    base, number = row_base[relation], claim(board, wanted)
    while number >= 0:
        first, last = cuts[number], cuts[number + 1]
        out = memory_of(board, number, len(prefixes) + 1, strides[number])
        if turns_back:
            _turn_back(first, last, indptr, indices, base, prefixes, bounds, out)
        else:
            _go_on(first, last, indptr, indices, base, prefixes, blocked, bounds, out)
        finish(board, number)
        number = claim(board, wanted)


@kernel
def _turn_back(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    base: int,
    prefixes: Array,
    bounds: Array,
    out: Array,
) -> None:
    """A path's last vectors run over into the places of the next paths, which overwrite them."""
    shift, depth, stride = bounds[first], len(prefixes), out.shape[1]
    for path in range(first, last):
        at, size = bounds[path] - shift, bounds[path + 1] - bounds[path]
        start, before, here = prefixes[0, path], prefixes[-2, path], prefixes[-1, path]
        low = indptr[base + here]
        _fetch_ahead(indptr, indices, base, prefixes, path, 8)
        n, step = 0, LANES - (at & LANES - 1)  # the first step reaches a cache line's start
        while n < size:
            if depth > 2:
                fill(out, at + n, LANES, start)
            fill(out, (depth - 2) * stride + at + n, LANES, before)
            fill(out, (depth - 1) * stride + at + n, LANES, here)
            copy_without(out, depth * stride + at + n, size - n, indices, low + n, before)
            n, step = n + step, LANES
        for column in range(1, depth - 2):
            for n in range(0, size, LANES):
                fill(out, column * stride + at + n, LANES, prefixes[column, path])


@kernel
def _go_on(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    base: int,
    prefixes: Array,
    blocked: Array,
    bounds: Array,
    out: Array,
) -> None:
    shift, depth, total = bounds[first], len(prefixes), out.shape[1]
    gaps = np.empty(depth + blocked.shape[1] + 1, np.int64)
    for path in range(first, last):
        at, size = bounds[path] - shift, bounds[path + 1] - bounds[path]
        for column in range(depth):
            for n in range(0, size, LANES):
                fill(out, column * total + at + n, size - n, prefixes[column, path])
        _fetch_ahead(indptr, indices, base, prefixes, path, 2)
        low, high = span(indptr, base + prefixes[-1, path])
        skipped = _gaps(indices, low, high, prefixes, blocked, path, gaps)
        gaps[skipped] = high
        for gap in range(skipped + 1):
            for n in range(0, gaps[gap] - low, LANES):
                copy(out, depth * total + at + n, gaps[gap] - low - n, indices, low + n)
            at, low = at + gaps[gap] - low, gaps[gap] + 1
