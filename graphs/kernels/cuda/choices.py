"""CAFE's step: one program for each query, which strikes its choices from a table of scores."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cuda.common import among, launch

_BLOCK, _CELLS = 128, 2**28


def choose_neighbours(
    csr: CSR,
    relation: int,
    paths: Tensor,
    bounds: Tensor,
    slots: Tensor,
    vectors: Tensor,
    embeddings: Tensor,
    closed: Tensor,
    zeroed: Tensor,
    new_only: bool,
    out: Tensor,
) -> None:
    size, spare = max(1, _CELLS // len(embeddings)), len(embeddings)
    # Padding, which is -1, lands in a spare last column.
    embeddings = torch.nn.functional.pad(embeddings, (0, 0, 0, 1))
    for first in range(0, len(vectors) if len(paths) else 0, size):
        part = slice(first, first + size)
        scores = vectors[part] @ embeddings.T
        scores.scatter_(1, zeroed[part].long() % (spare + 1), 0)
        scores.scatter_(1, closed[part].long() % (spare + 1), -torch.inf)
        if new_only:
            users = paths[bounds[:-1][part].clamp(max=len(paths) - 1), 0]
            scores[csr.neighbours(users, 0)] = -torch.inf  # relation 0 is `interact`
        arguments = *csr, relation, paths, paths.shape[1], bounds, first, slots, scores, spare + 1
        launch(choice_kernel, len(scores), csr.device, *arguments, out, BLOCK=_BLOCK)


@triton.jit(do_not_specialize=["relation", "depth", "first", "columns"])
def choice_kernel(
    indptr: tl.tensor,
    indices: tl.tensor,
    row_base: tl.tensor,
    relation: tl.tensor,
    paths: tl.tensor,  # [paths, depth]
    depth: tl.tensor,
    bounds: tl.tensor,  # [queries + 1]
    first: tl.tensor,
    slots: tl.tensor,  # [paths + 1]
    scores: tl.tensor,  # [programs, columns]
    columns: tl.tensor,
    out: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    own = scores + program * columns
    path, end = tl.load(bounds + first + program), tl.load(bounds + first + program + 1)
    while path < end:
        row = tl.load(row_base + relation) + tl.load(paths + (path + 1) * depth - 1)
        slot, last = tl.load(slots + path), tl.load(slots + path + 1)
        while slot < last:
            low, high = tl.load(indptr + row).to(tl.int64), tl.load(indptr + row + 1).to(tl.int64)
            best, chosen = tl.full([], -float("inf"), tl.float32), tl.full([], -1, tl.int32)
            while low < high:
                edge = low + tl.arange(0, BLOCK)
                node = tl.load(indices + edge, mask=edge < high, other=-1)
                free = (edge < high) & ~among(paths + path * depth, depth, 1, node)
                score = tl.load(own + node, mask=free, other=-float("inf"), volatile=True)
                peak = tl.max(score)
                lowest = tl.min(tl.where(free & (score == peak), node, 2**31 - 1))
                chosen = tl.where(peak > best, lowest, chosen)
                best = tl.maximum(best, peak)
                low += BLOCK
            tl.store(out + slot, chosen)
            tl.store(own + chosen, -float("inf"), mask=chosen >= 0)
            tl.debug_barrier()  # all lanes must see that store before they read again
            slot += 1
        path += 1
