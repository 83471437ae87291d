"""PGPR's action space: one program for each partial path."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cuda.common import among, find, launch

_DIMS, _PRUNING_DIMS = 16, 8  # embedding columns read at once
_SLOTS = 128
_NOTHING = tl.constexpr(-(2**63) + 1)
_LAST_EDGE = tl.constexpr(2**31 - 1)


def prune_actions(
    csr: CSR,
    paths: Tensor,
    moves: Tensor,
    final: Tensor,
    states: Tensor,
    blocked: Tensor,
    remove: bool,
    embeddings: Tensor,
    offsets: Tensor,
    limit: int,
) -> tuple[Tensor, Tensor]:
    nodes, relations = paths.new_empty((len(paths), limit)), paths.new_empty((len(paths), limit))
    block = max(2, triton.next_power_of_2(limit))
    launch(
        prune_kernel,
        len(paths),
        csr.device,
        *(*csr, paths, paths.shape[1], moves, moves.shape[1], final, states),
        *(blocked, blocked.shape[1], embeddings, offsets, embeddings.shape[1]),
        *(nodes, relations, limit),
        REMOVE=remove,
        BLOCK=block,
        DIMS=_PRUNING_DIMS,
        # The time to compile soars with the number of keys that a thread holds.
        num_warps=max(4, block // 64),
    )
    return nodes, relations


def action_dots(queries: Tensor, embeddings: Tensor, nodes: Tensor) -> Tensor:
    out = torch.empty(nodes.shape, dtype=torch.float32, device=nodes.device)
    blocks = triton.cdiv(nodes.shape[1], _SLOTS)
    arguments = queries.detach(), embeddings, embeddings.shape[1], nodes, nodes.shape[1], out
    launch(dot_kernel, len(nodes) * blocks, nodes.device, *arguments, BLOCK=_SLOTS, DIMS=_DIMS)
    return out


@triton.jit
def _dots(
    query: tl.tensor,
    offset: tl.tensor,
    embeddings: tl.tensor,
    dim: tl.tensor,
    nodes: tl.tensor,
    DIMS: tl.constexpr,
) -> tl.tensor:
    """Return (query + offset) · e_node, and 0 where the node is -1. `offset` may be None."""
    total = tl.zeros(nodes.shape, tl.float32)
    first = 0
    while first < dim:
        column = first + tl.arange(0, DIMS)
        vector = tl.load(query + column, mask=column < dim, other=0.0)
        if offset is not None:
            vector += tl.load(offset + column, mask=column < dim, other=0.0)
        cells = embeddings + nodes.to(tl.int64)[:, None] * dim + column[None, :]
        rows = tl.load(cells, mask=(nodes >= 0)[:, None] & (column < dim)[None, :], other=0.0)
        total += tl.sum(rows * vector[None, :], 1)
        first += DIMS
    return total


@triton.jit
def _merge(keys: tl.tensor, size: tl.tensor) -> tl.tensor:
    """Order each bitonic run of `size` keys: the first rising, the next falling, and so on."""
    lane = tl.arange(0, keys.shape[0])
    step = tl.full([], 0, tl.int32) + size // 2
    while step > 0:
        other = tl.gather(keys, lane ^ step, 0)
        takes_less = ((lane & size) == 0) == ((lane & step) == 0)
        keys = tl.where(takes_less, tl.minimum(keys, other), tl.maximum(keys, other))
        step //= 2
    return keys


@triton.jit
def _sort(keys: tl.tensor) -> tl.tensor:
    """A bitonic sort in loops. `tl.sort` is unrolled, and takes seconds to compile."""
    size = tl.full([], 2, tl.int32)
    while size <= keys.shape[0]:
        keys = _merge(keys, size)
        size *= 2
    return keys


@triton.jit(do_not_specialize=["dim", "slots"])
def dot_kernel(
    queries: tl.tensor,  # [paths, dim]
    embeddings: tl.tensor,  # [nodes, dim]
    dim: tl.tensor,
    nodes: tl.tensor,  # [paths, slots]
    slots: tl.tensor,
    out: tl.tensor,  # [paths, slots]
    BLOCK: tl.constexpr,
    DIMS: tl.constexpr,
) -> None:
    blocks = (slots + BLOCK - 1) // BLOCK
    path = (tl.program_id(0) // blocks).to(tl.int64)
    slot = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    node = tl.load(nodes + path * slots + slot, mask=slot < slots, other=-1)
    dots = _dots(queries + path * dim, None, embeddings, dim, node, DIMS)
    tl.store(out + path * slots + slot, dots, mask=slot < slots)


@triton.jit(do_not_specialize=["depth", "kinds", "width", "dim", "limit"])
def prune_kernel(
    indptr: tl.tensor,
    indices: tl.tensor,
    row_base: tl.tensor,
    paths: tl.tensor,  # [paths, depth]
    depth: tl.tensor,
    moves: tl.tensor,  # [states, kinds]
    kinds: tl.tensor,
    final: tl.tensor,  # [states]
    states: tl.tensor,  # [paths]
    blocked: tl.tensor,  # [paths, width]
    width: tl.tensor,
    embeddings: tl.tensor,  # [nodes, dim]
    offsets: tl.tensor,  # [kinds, dim]
    dim: tl.tensor,
    out_nodes: tl.tensor,  # [paths, limit]
    out_relations: tl.tensor,  # [paths, limit]
    limit: tl.tensor,
    REMOVE: tl.constexpr,
    BLOCK: tl.constexpr,
    DIMS: tl.constexpr,
) -> None:
    path = tl.program_id(0).to(tl.int64)
    user = tl.load(paths + path * depth).to(tl.int64)
    here = tl.load(paths + path * depth + depth - 1)
    move = moves + tl.load(states + path) * kinds
    lane = tl.arange(0, BLOCK)
    # Relation 0 is `interact`, and users come first, so the user's items are in row `user`.
    own_low = tl.load(indptr + user).to(tl.int64) + tl.zeros([BLOCK], tl.int64)
    own_size = tl.load(indptr + user + 1) - own_low

    # A key is the score's bits, made to order like the score, above the edge's number reversed.
    # Edges are numbered in (relation, node) order, so the first of equal scores has the top key.
    best = tl.full([BLOCK], _NOTHING, tl.int64)
    relation = 0
    while relation < kinds:
        state = tl.load(move + relation)
        row = tl.load(row_base + relation) + here
        low = tl.load(indptr + row, mask=state >= 0, other=0).to(tl.int64)
        high = tl.load(indptr + row + 1, mask=state >= 0, other=0).to(tl.int64)
        while low < high:
            edge = low + lane
            node = tl.load(indices + edge, mask=edge < high, other=-1)
            hidden = among(blocked + path * width, width, 1, node)
            closed = (edge >= high) | among(paths + path * depth, depth, 1, node)
            ends_here = tl.load(final + state) != 0
            closed |= find(indices, own_low, tl.where(ends_here, own_size, 0), node) >= 0
            if REMOVE:
                closed |= hidden
            scored = tl.where(closed | hidden, -1, node)
            score = _dots(
                embeddings + user * dim, offsets + relation * dim, embeddings, dim, scored, DIMS
            )
            bits = tl.where(score == 0, 0, score.to(tl.int32, bitcast=True))
            bits ^= (bits >> 31) & _LAST_EDGE
            key = tl.where(closed, _NOTHING, (bits.to(tl.int64) << 32) | (_LAST_EDGE - edge))
            if tl.max(key) > tl.min(best):
                # One list falls and the other rises, so the larger of each pair are the top half.
                best = ~_merge(~tl.maximum(best, _sort(key)), BLOCK)
            low += BLOCK
        relation += 1

    kept = (lane < limit) & (best != _NOTHING)
    chosen = _sort(tl.where(kept, _LAST_EDGE - (best & _LAST_EDGE), _LAST_EDGE).to(tl.int32))
    relations = tl.full([BLOCK], -1, tl.int32)
    relation = 0
    while relation < kinds:
        allowed = tl.load(move + relation) >= 0
        row = tl.load(row_base + relation) + here
        begins = tl.load(indptr + row, mask=allowed, other=_LAST_EDGE)
        relations = tl.where((chosen >= begins) & (chosen < _LAST_EDGE), relation, relations)
        relation += 1
    nodes = tl.load(indices + chosen, mask=chosen < _LAST_EDGE, other=-1)
    tl.store(out_nodes + path * limit + lane, nodes, mask=lane < limit)
    tl.store(out_relations + path * limit + lane, relations, mask=lane < limit)
