"""Paths between given users and items: one program for each pair and metapath.

A path is user → a → b → item; with two hops, `a` is the user. Each lane takes one neighbour `a`
of the user and one neighbour `b` of the item, and bisects for an edge between them. Lanes run in
(b, a) order, which numbers the paths as the CPU kernel does.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cuda.common import among, find, launch, span
from kgxai.graphs.schema import MAX_HOPS

_BLOCK = 256


def count_pair_paths(
    csr: CSR, num_nodes: int, users: Tensor, items: Tensor, metapaths: Tensor, blocked: Tensor
) -> Tensor:
    totals = torch.empty((len(users), len(metapaths)), dtype=torch.long, device=csr.device)
    query = *csr, users, items, metapaths, len(metapaths), blocked, blocked.shape[1]
    unused = totals, totals, totals, users
    launch(pair_kernel, totals.numel(), csr.device, *query, *unused, WRITE=False, BLOCK=_BLOCK)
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
    out = users.new_empty((int(starts[-1]), MAX_HOPS + 1))
    query = *csr, users, items, metapaths, len(metapaths), blocked, blocked.shape[1]
    choice = starts, strides, shifts, out
    launch(pair_kernel, strides.numel(), csr.device, *query, *choice, WRITE=True, BLOCK=_BLOCK)
    return out


@triton.jit(do_not_specialize=["kinds", "width"])
def pair_kernel(
    indptr: tl.tensor,
    indices: tl.tensor,
    row_base: tl.tensor,
    users: tl.tensor,  # [pairs]
    items: tl.tensor,  # [pairs]
    metapaths: tl.tensor,  # [kinds, 3]
    kinds: tl.tensor,
    blocked: tl.tensor,  # [pairs, width]
    width: tl.tensor,
    starts: tl.tensor,  # [pairs * kinds + 1]
    strides: tl.tensor,  # [pairs, kinds]; without WRITE, the counts go here
    shifts: tl.tensor,  # [pairs, kinds]
    out: tl.tensor,  # [paths, 4]
    WRITE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    cell = tl.program_id(0).to(tl.int64)
    pair, metapath = cell // kinds, metapaths + cell % kinds * 3
    user, item = tl.load(users + pair), tl.load(items + pair)
    first, second, third = tl.load(metapath), tl.load(metapath + 1), tl.load(metapath + 2)
    short = third < 0
    middle = tl.load(row_base + tl.where(short, first, second))
    a_low, a_size = span(indptr, tl.load(row_base + first) + user, user >= 0)
    a_size = tl.where(short, 1, a_size)
    back = tl.load(row_base + (tl.where(short, second, third) ^ 1))
    b_low, b_size = span(indptr, back + item, item >= 0)
    candidates = a_size * b_size
    if WRITE:
        at = tl.load(starts + cell)
        taken = tl.load(starts + cell + 1) - at
        stride, shift = tl.maximum(tl.load(strides + cell), 1), tl.load(shifts + cell)
        candidates = tl.where(taken > 0, candidates, 0)

    short = tl.zeros([BLOCK], tl.int64) + third < 0  # for each lane, as masks must be
    seen, done = tl.full([], 0, tl.int64), tl.full([], 0, tl.int64)
    while done < candidates:
        lane = done + tl.arange(0, BLOCK)
        inside = lane < candidates
        a = tl.load(indices + a_low + lane % a_size, mask=inside & ~short, other=-1)
        b = tl.load(indices + b_low + lane // a_size, mask=inside, other=-1)
        closed = (a == user) | (a == item) | among(blocked + pair * width, width, 1, a)
        closed &= ~short
        a = tl.where(short, user, a)
        closed |= (b == user) | (b == item) | (b == a) | among(blocked + pair * width, width, 1, b)
        low, degree = span(indptr, middle + a, inside & ~closed)
        joined = find(indices, low, degree, b) >= 0
        if WRITE:
            # Row j takes path (j * stride + shift) // taken: solve for the only j that may fit.
            number = seen + tl.cumsum(joined.to(tl.int32), 0) - 1
            j = tl.maximum(number * taken - shift + stride - 1, 0) // stride
            chosen = joined & (j < taken) & ((j * stride + shift) // taken == number)
            row = out + (at + j) * 4
            tl.store(row, user, mask=chosen)
            tl.store(row + 1, tl.where(short, b, a), mask=chosen)
            tl.store(row + 2, tl.where(short, item, b), mask=chosen)
            tl.store(row + 3, tl.where(short, -1, item), mask=chosen)
        seen += tl.sum(joined.to(tl.int64))
        done += BLOCK
    if not WRITE:
        tl.store(strides + cell, seen)
