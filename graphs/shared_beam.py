"""The beam on the CPU, where searches share the work on the partial paths that they have in common.

A user's searches under different masks differ in few of their paths. The policy sees each distinct
path once, and a path chooses anew only if its mask closes one of its actions.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kgxai.errors import UsageError
from kgxai.graphs.arguments import node_numbers
from kgxai.graphs.beam import STAY, ActionSpace, Frontier
from kgxai.graphs.schema import ITEM

Aims = Callable[[Frontier], Tensor]
"""Gives [paths, dim + 1 + relations]: a vector, a bias for staying, and one for each relation.

An action's logit is the vector · e_node + its bias. None may depend on the query or its mask.
"""

# The policy's layers stay in the last cache. Its threads and the kernel's take few, long turns.
_PIECE, _TURN = 2048, 16384


def shared_beam_search(
    space: ActionSpace,
    aims: Aims,
    users: Tensor,
    widths: Sequence[int],
    *,
    blocked: Tensor | None = None,
    goals: Tensor | None = None,
) -> tuple[Frontier, Tensor]:
    """Return what `beam_search` does for these logits, with blocked nodes removed.

    Given an item in `goals` for each user, only paths that are next to it make the last hop.
    """
    from kgxai.graphs.kernels.cpu.hops import choose_actions, may_reach  # Numba is slow to import

    graph, pruning, start = space.graph, space.pruning, space.start(users, blocked)
    if goals is not None and goals.shape != users.shape:
        raise UsageError("`goals` needs one item for each user")
    vectors = [table.float().contiguous() for table in (pruning.embeddings, pruning.offsets)]
    arrays = tuple(part.numpy() for part in (*graph.csr, space.moves, space.final, *vectors))
    moves, rules = space.moves.numpy(), (arrays, space.complete.numpy(), pruning.limit)
    queries, nodes, relations, states, hidden = (part.contiguous().numpy() for part in start)
    log_p, origins = np.zeros(len(users), np.float32), np.zeros(len(users), np.int64)

    for hop, width in enumerate(widths, 1):
        paths, going = (queries, nodes, states, hidden), np.arange(len(nodes))
        if goals is not None and hop == len(widths):
            going = going[may_reach(arrays, paths, node_numbers(graph, ITEM, goals).numpy())]
        order, bounds = _group(nodes, origins, going)
        shape = len(nodes), min(width, pruning.limit + 1)
        out = np.full(shape, -1, np.int32), np.empty(shape, np.int32), np.empty(shape, np.float32)
        parts = queries, nodes, relations, states, nodes[:, :0]  # the policy sees no mask
        for first in range(0, len(bounds) - 1, _TURN):
            turn = bounds[first : first + _TURN + 1]
            leaders = order[turn[:-1]]
            distinct = _frontier(*(x[leaders] for x in parts))
            found = _ask(aims, distinct, vectors[0].shape[1] + 1 + moves.shape[1])
            choose_actions(rules, paths, (order, turn), found, out)

        origins[order] = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        rows, place = (out[0] >= 0).nonzero()
        ends, taken, shares = out[0][rows, place], out[1][rows, place], out[2][rows, place]
        queries, log_p = queries[rows], log_p[rows] + shares
        nodes, relations = np.c_[nodes[rows], ends], np.c_[relations[rows], taken]
        states = np.where(taken == STAY, states[rows], moves[states[rows], taken])
        origins = origins[rows] * (moves.shape[1] + 1) + taken - STAY
    return _frontier(queries, nodes, relations, states, hidden[queries]), torch.from_numpy(log_p)


def _frontier(*parts: NDArray[Any]) -> Frontier:
    return Frontier(*map(torch.from_numpy, parts))


def _group(
    nodes: NDArray[Any], origins: NDArray[Any], rows: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sort `rows` by user and last node, and return them with the bounds of runs of equal paths.

    Paths have equal `origins` if they are equal up to their last relation.
    """
    keys = np.stack([origins[rows], nodes[rows, 0].astype(np.int64) << 32 | nodes[rows, -1]])
    order = np.lexsort(keys)
    begins = np.ones(len(rows) + 1, bool)
    begins[1:-1] = np.diff(keys[:, order]).any(0)
    return rows[order], begins.nonzero()[0]


def _ask(aims: Aims, paths: Frontier, columns: int) -> NDArray[Any]:
    firsts = range(0, len(paths.nodes), _PIECE)
    found = torch.cat([aims(paths.take(slice(first, first + _PIECE))) for first in firsts])
    if found.shape != (len(paths.nodes), columns):
        raise UsageError(f"the policy must give {columns} numbers for each path")
    return found.detach().float().numpy()
