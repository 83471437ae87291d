"""Metapath random walks: one lane for each walk."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels import HOP_STEP, MIX
from kgxai.graphs.kernels.cuda.common import find, launch, span

_BLOCK = 512
_HOP_STEP, _MIX = tl.constexpr(HOP_STEP), tl.constexpr(MIX)


def walk(csr: CSR, starts: Tensor, relations: Tensor, blocked: Tensor, seed: int) -> Tensor:
    out = torch.empty((len(relations) + 1, len(starts)), dtype=torch.int32, device=csr.device)
    arguments = csr.row_base[relations], len(relations), starts, len(starts), seed
    launch(
        walk_kernel,
        triton.cdiv(len(starts), _BLOCK),
        csr.device,
        *(csr.indptr, csr.indices, *arguments, blocked, blocked.shape[1], out),
        BLOCK=_BLOCK,
    )
    return out


@triton.jit
def _mix(x: tl.tensor) -> tl.tensor:
    x = (x ^ (x >> 16)) * _MIX
    x = (x ^ (x >> 16)) * _MIX
    return x ^ (x >> 16)


@triton.jit(do_not_specialize=["hops", "walks", "seed", "width"])
def walk_kernel(
    indptr: tl.tensor,
    indices: tl.tensor,
    bases: tl.tensor,  # [hops]
    hops: tl.tensor,
    starts: tl.tensor,  # [walks]
    walks: tl.tensor,
    seed: tl.tensor,
    blocked: tl.tensor,  # [walks, width]
    width: tl.tensor,
    out: tl.tensor,  # [hops + 1, walks]
    BLOCK: tl.constexpr,
) -> None:
    lane = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = lane < walks
    node = tl.load(starts + lane, mask=inside, other=-1)
    tl.store(out + lane, node, mask=inside)
    key = _mix(_mix(lane.to(tl.uint32)) ^ seed.to(tl.uint32))
    hop = tl.full([], 0, tl.int64)
    while hop < hops:
        low, degree = span(indptr, tl.load(bases + hop) + node, node >= 0)
        choices = degree
        column = 0
        while column < width:
            hidden = tl.load(blocked + lane * width + column, mask=inside, other=-1)
            choices -= (find(indices, low, degree, hidden) >= 0).to(tl.int64)
            column += 1
        edge = low + ((_mix(key).to(tl.int64) * choices) >> 32)
        # The k-th free neighbour: step over each blocked one that stands at or before it.
        column = 0
        while column < width:
            hidden = tl.load(blocked + lane * width + column, mask=inside, other=-1)
            at = find(indices, low, degree, hidden)
            edge += ((at >= 0) & (at <= edge)).to(tl.int64)
            column += 1
        node = tl.load(indices + edge, mask=choices > 0, other=-1)
        hop += 1
        key += _HOP_STEP
        tl.store(out + hop * walks + lane, node, mask=inside)
