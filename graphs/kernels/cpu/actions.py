"""PGPR's action space: which edges a partial path may take next, and their embeddings' logits."""

import numpy as np
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cpu.common import Array, dot, empty, in_row, kernel, run, span

_GRAIN = 128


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
    """Return [paths, limit] next nodes and relations in (relation, node) order, padded with -1.

    A path in `state` may take relation r if `moves[state, r] >= 0`, to nodes that are not on it;
    where `final[moves[state, r]]`, not to the user's own items either. Of more than `limit` such
    edges, those with the largest (e_user + offsets[r]) · e_node stay, the first of equals.
    Blocked nodes are removed or, without `remove`, score 0.
    """
    nodes, relations = empty((len(paths), limit)), empty((len(paths), limit))
    arguments = paths, moves, final, states, blocked, remove, embeddings, offsets
    run(_prune, len(paths), _GRAIN, *csr, *arguments, nodes, relations)
    return nodes, relations


def action_dots(queries: Tensor, embeddings: Tensor, nodes: Tensor) -> Tensor:
    """Return queries[p] · embeddings[nodes[p, a]], and 0 where the node is -1."""
    out = empty(tuple(nodes.shape), np.float32)
    run(_dots, len(nodes), _GRAIN, queries.detach(), embeddings, nodes, out)
    return out


@kernel
def _dots(
    first: int, last: int, queries: Array, embeddings: Array, nodes: Array, out: Array
) -> None:
    for path in range(first, last):
        for slot in range(nodes.shape[1]):
            node = nodes[path, slot]
            out[path, slot] = dot(queries, path, embeddings, node) if node >= 0 else 0


@kernel
def _prune(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    row_base: Array,
    paths: Array,
    moves: Array,
    final: Array,
    states: Array,
    blocked: Array,
    remove: bool,
    embeddings: Array,
    offsets: Array,
    out_nodes: Array,
    out_relations: Array,
) -> None:
    limit = out_nodes.shape[1]
    nodes, relations = np.empty(limit, np.int32), np.empty(limit, np.int32)
    # A user's paths stand together, so their items are marked once for all of them.
    owned, user = np.zeros(len(embeddings), np.bool_), -1
    for path in range(first, last):
        if paths[path, 0] != user:
            if user >= 0:
                owned[indices[indptr[user] : indptr[user + 1]]] = False
            user = paths[path, 0]
            owned[indices[indptr[user] : indptr[user + 1]]] = True  # relation 0 is `interact`

        size = 0
        for relation in range(moves.shape[1]):
            state = moves[states[path], relation]
            if state < 0:
                continue
            low, high = span(indptr, row_base[relation] + paths[path, -1])
            if size + high - low > len(nodes):
                room = np.empty(size + high - low, np.int32)
                nodes, relations = np.concatenate((nodes, room)), np.concatenate((relations, room))
            begin, ends_here = size, final[state]
            for edge in range(low, high):
                node = indices[np.uint64(edge)]
                nodes[np.uint64(size)] = node
                size += not (
                    (ends_here & owned[np.uint64(node)])
                    | in_row(paths, path, node)
                    | (remove & in_row(blocked, path, node))
                )
            relations[begin:size] = relation

        if size > limit:
            _keep_best(nodes, relations, size, limit, user, blocked[path], embeddings, offsets)
            size = limit
        for slot in range(limit):
            out_nodes[path, slot] = nodes[slot] if slot < size else -1
            out_relations[path, slot] = relations[slot] if slot < size else -1


@kernel
def _keep_best(
    nodes: Array,
    relations: Array,
    size: int,
    limit: int,
    user: int,
    zeroed: Array,
    embeddings: Array,
    offsets: Array,
) -> None:
    """Move the `limit` best of the first `size` actions to the front, in their order."""
    scores = np.empty(size, np.float32)
    query = np.empty((1, embeddings.shape[1]), np.float32)
    for n in range(size):
        if n == 0 or relations[n] != relations[n - 1]:
            query[0] = embeddings[user] + offsets[relations[n]]
        scores[n] = dot(query, 0, embeddings, nodes[n])
        for node in zeroed:
            if node == nodes[n]:
                scores[n] = 0

    # Floats order like these integers. Bisecting for the bar takes vectorised passes that count,
    # where a selection algorithm would mispredict a branch for most elements.
    keys = (scores + np.float32(0)).view(np.int32)
    for n in range(size):
        keys[n] ^= (keys[n] >> 31) & 0x7FFFFFFF
    low, high, above = np.int64(keys.min()), np.int64(keys.max()), 0
    while low < high:  # at least `limit` keys reach `low`; `above` of them, fewer, exceed `high`
        middle, count = np.int32((low + high + 1) >> 1), np.int32(0)
        for n in range(size):
            count = np.int32(count + (keys[n] >= middle))
        if count < limit:
            high, above = np.int64(middle) - 1, int(count)
        else:
            low = np.int64(middle)
            if count == limit:
                above = 0
                break
    kept, ties = 0, limit - above
    for n in range(size):
        nodes[kept], relations[kept] = nodes[n], relations[n]
        tie = keys[n] == low and ties > 0
        ties -= tie
        kept += (keys[n] > low) | tie
