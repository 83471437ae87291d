"""Paths between given users and items, by meeting in the middle.

A path is user → a → b → item; with two hops, `a` is the user. The (a, b) edges that a user
reaches are gathered once and grouped by `b`. Each of that user's items then costs one look at
its own neighbours, however many paths there are. A pair's paths are numbered in (b, a) order.
"""

import numpy as np
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cpu.common import Array, empty, find, in_row, inline, kernel, span
from kgxai.graphs.kernels.cpu.threads import Scratch, run, with_scratch
from kgxai.graphs.kernels.cpu.vectors import LANES, prefetch
from kgxai.graphs.schema import MAX_HOPS

_GRAIN = 256
_AHEAD = 24  # pairs whose items' rows are fetched early


def count_pair_paths(
    csr: CSR, num_nodes: int, users: Tensor, items: Tensor, metapaths: Tensor, blocked: Tensor
) -> Tensor:
    """Return [pairs, metapaths] counts."""
    totals = empty((len(users), len(metapaths)), np.int64)
    query = (*csr, users, items, metapaths, blocked)
    unused = empty((0,), np.int64), totals, totals, empty((0, MAX_HOPS + 1))
    run(with_scratch(_search, _new_scratch, num_nodes), len(users), _GRAIN, *query, False, *unused)
    return totals


def write_pair_paths(
    csr: CSR,
    num_nodes: int,
    users: Tensor,
    items: Tensor,
    metapaths: Tensor,
    blocked: Tensor,
    starts: Tensor,
    strides: Tensor,
    shifts: Tensor,
) -> Tensor:
    """Fill rows `starts[cell]:starts[cell + 1]` for each (pair, metapath) cell.

    Of `taken` rows, row j gets the path numbered `(j * stride + shift) // taken`.
    """
    out = empty((int(starts[-1]), MAX_HOPS + 1))
    query = (*csr, users, items, metapaths, blocked)
    run(
        with_scratch(_search, _new_scratch, num_nodes),
        len(users),
        _GRAIN,
        *query,
        True,
        starts,
        strides,
        shifts,
        out,
    )
    return out


def _new_scratch(nodes: int) -> Scratch:
    """Searches leave the first array at 0, so a call need not clear it."""
    return np.zeros(nodes, np.int32), np.empty(nodes, np.int32)


@inline
def _fetch_row(indptr: Array, indices: Array, row: int) -> None:
    low = indptr[np.uint64(row)]
    prefetch(indices, low)
    prefetch(indices, low + LANES)


@inline
def _total(sizes: Array, neighbours: Array, item: int) -> int:
    """Count the paths to an item, where none has to be left out."""
    total = 0
    for b in neighbours:
        total += sizes[np.uint32(b)] * (b != item)
    return total


@kernel
def _gather(
    indptr: Array,
    indices: Array,
    base: int,
    user: int,
    firsts: Array,
    sizes: Array,
    ends: Array,
    grouped: bool,
) -> tuple[Array, Array]:
    """Count in `sizes[b]` the a's that lead to each b, and return those b's.

    With `grouped`, also return the a's, of which b's are at `ends[b] - sizes[b]:ends[b]`.
    """
    edges = 0
    for a in firsts:
        edges += indptr[base + a + 1] - indptr[base + a]
        _fetch_row(indptr, indices, base + a)
    reached, found = np.empty(edges + 1, np.int32), 0
    for a in firsts:
        for edge in range(indptr[base + a], indptr[base + a + 1]):
            b = np.uint32(indices[np.uint32(edge)])
            if b != user and b != a:
                reached[found] = b
                found += sizes[b] == 0
                sizes[b] += 1
    sources = np.empty(edges if grouped else 0, np.int32)
    if grouped:
        at = 0
        for n in range(found):
            ends[reached[n]] = at
            at += sizes[reached[n]]
        for a in firsts:
            for edge in range(indptr[base + a], indptr[base + a + 1]):
                b = np.uint32(indices[np.uint32(edge)])
                if b != user and b != a:
                    sources[np.uint32(ends[b])] = a
                    ends[b] += 1
    return reached[:found], sources


@inline
def _left_out(firsts: Array, user: int, item: int, blocked: Array, pair: int, out: Array) -> int:
    """List the a's that this pair may not use, rising: the item itself, and blocked nodes."""
    size = 0
    for n in range(blocked.shape[1] + 1):
        node = blocked[pair, n - 1] if n else item
        if node != user and (n == 0 or node != item) and find(firsts, 0, len(firsts), node) >= 0:
            out[size] = node
            size += 1
    # Blocked nodes already rise, so only the item can be out of place.
    for n in range(1, size):
        if out[n - 1] > out[n]:
            out[n - 1], out[n] = out[n], out[n - 1]
    return size


@kernel
def _search(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    row_base: Array,
    users: Array,
    items: Array,
    metapaths: Array,
    blocked: Array,
    write: bool,
    starts: Array,
    strides: Array,
    shifts: Array,
    out: Array,
    scratch: Scratch,
) -> None:
    """Write the chosen paths to `out` or, without `write`, each cell's count to `strides`."""
    sizes, ends = scratch
    left_out = np.empty(blocked.shape[1] + 1, np.int32)
    width = len(metapaths)
    while first < last:
        user, stop = users[first], first + 1
        while stop < last and users[stop] == user:
            stop += 1
        for m in range(width):
            if write:
                rows = 0
                for cell in range(first * width + m, stop * width, width):
                    rows += starts[cell + 1] - starts[cell]
                if rows == 0:
                    continue
            short = metapaths[m, 2] < 0
            firsts = users[first : first + 1]
            if not short:
                low, high = span(indptr, row_base[metapaths[m, 0]] + user)
                firsts = indices[low:high]
                if find(indices, low, high, user) >= 0:
                    firsts = firsts[firsts != user]
            middle = row_base[metapaths[m, 0 if short else 1]]
            back = row_base[metapaths[m, 1 if short else 2] ^ 1]
            for pair in range(first, min(stop, first + _AHEAD)):
                _fetch_row(indptr, indices, back + items[pair])
            reached, sources = _gather(indptr, indices, middle, user, firsts, sizes, ends, write)

            for pair in range(first, stop):
                item, at, taken = items[pair], 0, 0
                if pair + _AHEAD < stop:
                    _fetch_row(indptr, indices, back + items[pair + _AHEAD])
                if write:
                    at = starts[pair * width + m]
                    taken = starts[pair * width + m + 1] - at
                    if taken == 0:
                        continue
                gaps = _left_out(firsts, user, item, blocked, pair, left_out)
                begin, end = span(indptr, back + item)
                plain = gaps == 0 and blocked.shape[1] == 0
                if plain and not write:
                    strides[pair, m] = _total(sizes, indices[begin:end], item)
                    continue
                seen, done = 0, 0
                wanted = shifts[pair, m] // taken if write else 0
                for edge in range(begin, end):
                    b = np.uint32(indices[np.uint32(edge)])
                    size = np.int64(sizes[b]) * (b != item)
                    if plain and seen + size <= wanted:
                        seen += size
                        continue
                    if not plain and size:
                        for gap in range(gaps):
                            low, high = span(indptr, middle + left_out[gap])
                            size -= left_out[gap] != b and find(indices, low, high, b) >= 0
                        size *= not in_row(blocked, pair, b)
                    while done < taken and wanted < seen + size:
                        low = ends[b] - sizes[b]
                        place = low + wanted - seen
                        for gap in range(gaps):
                            place += 0 <= find(sources, low, ends[b], left_out[gap]) <= place
                        row = np.uint64(at + done)
                        out[row, 0] = user
                        out[row, 1] = b if short else sources[place]
                        out[row, 2] = item if short else b
                        out[row, 3] = -1 if short else item
                        done += 1
                        wanted = (done * strides[pair, m] + shifts[pair, m]) // taken
                    seen += size
                    if write and done == taken:
                        break
                if not write:
                    strides[pair, m] = seen
            for node in reached:
                sizes[np.uint32(node)] = 0
        first = stop
