"""Extending paths by one hop: one program for each prefix, one lane for each neighbour."""

from collections.abc import Iterator
from itertools import pairwise

import torch
import triton
import triton.language as tl
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cuda.common import among, launch

# Most rows are short, so one warp for each leaves fewer lanes idle.
_SIZES = {"BLOCK": 64, "num_warps": 1}


def count_steps(
    csr: CSR, prefixes: Tensor, relation: int, blocked: Tensor, turns_back: bool
) -> Tensor:
    counts = torch.empty(prefixes.shape[1], dtype=torch.long, device=csr.device)
    arguments = _arguments(csr, prefixes, relation, blocked)
    launch(
        step_kernel,
        len(counts),
        csr.device,
        *arguments,
        counts,
        0,
        prefixes,
        0,
        WRITE=False,
        **_SIZES,
    )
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
    for (first, last), total in zip(pairwise(cuts), bounds[cuts].diff().tolist(), strict=True):
        out = prefixes.new_empty((len(prefixes) + 1, total))
        arguments = *_arguments(csr, prefixes, relation, blocked), bounds, first, out, total
        launch(step_kernel, last - first, csr.device, *arguments, WRITE=True, **_SIZES)
        yield out


def _arguments(csr: CSR, prefixes: Tensor, relation: int, blocked: Tensor) -> tuple[object, ...]:
    return *csr, relation, prefixes, *prefixes.shape, blocked, blocked.shape[1]


@triton.jit(do_not_specialize=["relation", "depth", "paths", "width", "first", "total"])
def step_kernel(
    indptr: tl.tensor,
    indices: tl.tensor,
    row_base: tl.tensor,
    relation: tl.tensor,
    prefixes: tl.tensor,  # [depth, paths]
    depth: tl.tensor,
    paths: tl.tensor,
    blocked: tl.tensor,  # [paths, width]
    width: tl.tensor,
    bounds: tl.tensor,  # [paths + 1] offsets to read or, without WRITE, [paths] counts to write
    first: tl.tensor,
    out: tl.tensor,  # [depth + 1, total]
    total: tl.tensor,
    WRITE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    path = tl.program_id(0).to(tl.int64) + first
    row = tl.load(row_base + relation) + tl.load(prefixes + (depth - 1).to(tl.int64) * paths + path)
    low, high = tl.load(indptr + row).to(tl.int64), tl.load(indptr + row + 1).to(tl.int64)
    at = tl.full([], 0, tl.int64)
    if WRITE:
        at = tl.load(bounds + path) - tl.load(bounds + first)
    while low < high:
        edge = low + tl.arange(0, BLOCK)
        node = tl.load(indices + edge, mask=edge < high, other=-1)
        closed = among(prefixes + path, depth, paths, node)
        closed |= among(blocked + path * width, width, 1, node)
        keep = (edge < high) & ~closed
        if WRITE:
            place = at + tl.cumsum(keep.to(tl.int32), 0) - 1
            column = tl.full([], 0, tl.int64)
            while column < depth:
                earlier = tl.load(prefixes + column * paths + path)
                tl.store(out + column * total + place, earlier, mask=keep)
                column += 1
            tl.store(out + column * total + place, node, mask=keep)
        at += tl.sum(keep.to(tl.int64))
        low += BLOCK
    if not WRITE:
        tl.store(bounds + path, at)
