"""Metapath random walks."""

import numpy as np
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels import HOP_STEP, MIX
from kgxai.graphs.kernels.cpu.common import Array, empty, find, inline, kernel, span
from kgxai.graphs.kernels.cpu.threads import run
from kgxai.graphs.kernels.cpu.vectors import load_two, prefetch

# Walks advance a block at a time, hop by hop, so that their cache misses overlap.
_BLOCK = 2048
_AHEAD = 48  # walks whose edges are already on their way from memory
u32, u64 = np.uint32, np.uint64


def walk(csr: CSR, starts: Tensor, relations: Tensor, blocked: Tensor, seed: int) -> Tensor:
    """Return [hops + 1, walks] node numbers."""
    out = empty((len(relations) + 1, len(starts)))
    bases = csr.row_base[relations]
    run(_walk, len(starts), 8 * _BLOCK, csr.indptr, csr.indices, bases, starts, blocked, seed, out)
    return out


@inline
def _mix(x: np.uint32) -> np.uint32:
    x = u32(u32(x ^ (x >> u32(16))) * u32(MIX))
    x = u32(u32(x ^ (x >> u32(16))) * u32(MIX))
    return u32(x ^ (x >> u32(16)))


@inline
def _choose(key: np.uint32, hop: int, choices: int) -> np.uint32:
    """Return a number below `choices` by scaling a 32-bit hash, which needs no division."""
    return u32((u64(_mix(u32(key + u32(hop * HOP_STEP)))) * u64(u32(choices))) >> u64(32))


@kernel
def _walk(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    bases: Array,
    starts: Array,
    blocked: Array,
    seed: int,
    out: Array,
) -> None:
    keys = np.empty(_BLOCK, np.uint32)
    packed = np.empty(_BLOCK, np.int64)
    spans = packed.view(np.int32)  # each row's start and end, side by side
    edges = np.zeros(_BLOCK + _AHEAD, np.int32)
    for low in range(first, last, _BLOCK):
        high = min(last, low + _BLOCK)
        given, origin = starts[low:high], out[0, low:high]
        for n in range(high - low):
            origin[n] = given[n]
            keys[n] = _mix(u32(_mix(u32(low + n)) ^ u32(seed)))
        for hop in range(len(bases)):
            here, there = out[hop, low:high], out[hop + 1, low:high]
            if blocked.shape[1]:
                _masked_hop(indptr, indices, bases[hop], hop, keys, blocked[low:high], here, there)
                continue
            # Three plain loops, so that the hashing in the middle one is vectorised.
            base = bases[hop]
            for n in range(len(here)):
                packed[n] = load_two(indptr, base + here[n] if here[n] >= 0 else 0)
            for n in range(len(here)):
                degree = np.int32(spans[2 * n + 1] - spans[2 * n])
                edge = np.int32(spans[2 * n] + np.int32(_choose(keys[n], hop, degree)))
                edges[n] = edge if (degree > 0) & (here[n] >= 0) else -1
            for n in range(len(here)):
                prefetch(indices, edges[n + _AHEAD])
                there[n] = indices[u64(max(edges[n], 0))] | (edges[n] >> 31)


@kernel
def _masked_hop(
    indptr: Array,
    indices: Array,
    base: int,
    hop: int,
    keys: Array,
    blocked: Array,
    here: Array,
    there: Array,
) -> None:
    for n in range(len(here)):
        there[n] = -1
        if here[n] < 0:
            continue
        low, high = span(indptr, base + here[n])
        choices = high - low
        for node in blocked[n]:
            choices -= find(indices, low, high, node) >= 0
        if choices:
            # The k-th free neighbour: step over each blocked one that stands at or before it.
            edge = low + np.int64(_choose(keys[n], hop, choices))
            for node in blocked[n]:
                edge += 0 <= find(indices, low, high, node) <= edge
            there[n] = indices[edge]


def log_choices(csr: CSR, nodes: Tensor, relations: Tensor) -> Tensor:
    """Return for each path Σ log of the neighbours that a walk has at each of its hops."""
    out = empty((len(relations),), np.float32)
    paths = nodes.int().contiguous(), relations.long().contiguous()
    run(_log_choices, len(out), 2**15, csr.indptr, csr.row_base, *paths, out)
    return out


@kernel
def _log_choices(
    first: int,
    last: int,
    indptr: Array,
    row_base: Array,
    nodes: Array,
    relations: Array,
    out: Array,
) -> None:
    for path in range(first, last):
        ways = np.float32(1)  # three degrees below 2^31 fit
        for hop in range(relations.shape[1]):
            if relations[path, hop] >= 0:
                row = u64(row_base[u64(relations[path, hop])] + nodes[path, hop])
                ways *= np.float32(indptr[row + u64(1)] - indptr[row])
        out[path] = ways
    for path in range(first, last):  # apart, so that the reads above overlap
        out[path] = np.log(out[path])
