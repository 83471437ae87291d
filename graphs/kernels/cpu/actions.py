"""PGPR's action space: which edges a partial path may take next, and their embeddings' logits."""

import numpy as np
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cpu.common import Array, arrays, empty, inline, kernel, span
from kgxai.graphs.kernels.cpu.scoring import Memo, dot, with_memo
from kgxai.graphs.kernels.cpu.threads import run

_GRAIN = 32
OWNED, _CLOSED = 1, 2  # bits of a node's flags

Space = tuple[Array, ...]
"""The CSR's three arrays, then `moves`, `final`, `embeddings` and `offsets`."""
Room = tuple[Array, ...]
"""One path's nodes, relations and keys, then the pruning query and each relation's offset."""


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
    space = tuple(arrays(*csr, moves, final, embeddings, offsets))
    prune = with_memo(_prune, len(embeddings))
    run(prune, len(paths), _GRAIN, paths, states, blocked, remove, nodes, relations, space)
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
    paths: Array,
    states: Array,
    blocked: Array,
    remove: bool,
    out_nodes: Array,
    out_relations: Array,
    space: Space,
    known: Memo,
) -> None:
    limit, user, depth = out_nodes.shape[1], np.int32(-1), paths.shape[1]
    room = make_room(space, paths, states, np.arange(first, last))
    hidden = np.empty(depth + blocked.shape[1], np.int32)
    cut = len(hidden) if remove else depth
    for path in range(first, last):
        user = change_user(space, known, user, paths[path, 0])
        hide(hidden, paths, path, blocked, path)
        here = paths[path, -1]
        size = open_actions(space, known, room, user, here, states[path], hidden, cut, limit)
        for slot in range(limit):
            out_nodes[path, slot] = room[0][slot] if slot < size else -1
            out_relations[path, slot] = room[1][slot] if slot < size else -1
    change_user(space, known, user, np.int32(-1))


@kernel
def make_room(space: Space, paths: Array, states: Array, rows: Array) -> Room:
    """Allocate for the one among these paths that has most edges."""
    indptr, _, row_base, moves, _, _, offsets = space
    most = 0
    for path in rows:
        size = 0
        for relation in range(moves.shape[1]):
            if moves[states[path], relation] >= 0:
                low, high = span(indptr, row_base[relation] + paths[path, -1])
                size += high - low
        most = max(most, size)

    # Relations with equal offsets give a node the same score, and so share its memo.
    alike = np.empty(len(offsets), np.int32)
    for relation in range(len(offsets)):
        other = column = 0
        while other < relation and column < offsets.shape[1]:
            if offsets[other, column] == offsets[relation, column]:
                column += 1
            else:
                other, column = other + 1, 0
        alike[relation] = other
    lists = np.empty((3, most + 1), np.int32)
    return lists[0], lists[1], lists[2], np.empty((1, offsets.shape[1]), np.float32), alike


@kernel
def change_user(space: Space, known: Memo, old: int, new: int) -> int:
    """Flag the items of `new` in place of those of `old`, and forget the scores. -1 is nobody."""
    if old != new:
        indptr, indices, flags = space[0], space[1], known[0]
        for user, flag in ((old, 0), (new, OWNED)):
            if user >= 0:
                for edge in range(indptr[user], indptr[user + 1]):  # relation 0 is `interact`
                    flags[indices[edge]] = flag
        known[3][0] += len(space[6])  # a stamp for each relation
    return new


@inline
def hide(hidden: Array, paths: Array, path: int, blocked: Array, query: int) -> None:
    """List a path's nodes, and then the blocked ones."""
    for n in range(paths.shape[1]):
        hidden[n] = paths[path, n]
    for n in range(blocked.shape[1]):
        hidden[paths.shape[1] + n] = blocked[query, n]


@kernel
def open_actions(
    space: Space,
    known: Memo,
    room: Room,
    user: int,
    here: int,
    state: int,
    hidden: Array,
    cut: int,
    limit: int,
) -> int:
    """List the pruned actions in `room`, and count them.

    The first `cut` nodes of `hidden` are closed, and the others score 0.
    """
    indptr, indices, row_base, moves, final, embeddings, offsets = space
    (flags, stamps, scores, clock), (nodes, relations, keys, query, alike) = known, room
    for n in range(cut):
        if 0 <= hidden[n] < len(embeddings):
            flags[hidden[n]] |= _CLOSED
    size = np.uint64(0)
    for relation in range(moves.shape[1]):
        after = moves[state, relation]
        if after < 0:
            continue
        low, high = span(indptr, row_base[relation] + here)
        begin, shut = size, _CLOSED | OWNED * final[after]
        for edge in range(low, high):
            node = indices[np.uint64(edge)]
            nodes[size] = node
            size += np.uint64(flags[np.uint64(node)] & shut == 0)
        for slot in range(begin, size):
            relations[slot] = relation
    for n in range(cut):
        if 0 <= hidden[n] < len(embeddings):
            flags[hidden[n]] &= OWNED
    if size <= limit:
        return np.int64(size)  # type: ignore[return-value]

    # A user's paths meet the same nodes again and again, so each is scored once.
    bits, begin = scores.view(np.int32), np.uint64(0)
    while begin < size:
        relation, end, missing = relations[begin], begin, begin
        stamp = np.int32(clock[0] + alike[relation])
        while end < size and relations[end] == relation:
            keys[missing] = nodes[end]
            missing += np.uint64(stamps[np.uint64(nodes[end])] != stamp)
            end += np.uint64(1)
        for column in range(query.shape[1]):
            query[0, column] = embeddings[user, column] + offsets[relation, column]
        for slot in range(begin, missing):
            node = np.uint64(keys[slot])
            stamps[node], scores[node] = stamp, dot(query, 0, embeddings, node) + np.float32(0)
        for slot in range(begin, end):
            keys[slot] = bits[np.uint64(nodes[slot])]
        begin = end
    for n in range(cut, len(hidden)):
        for slot in range(size):
            keys[slot] = 0 if nodes[slot] == hidden[n] else keys[slot]
    _keep_best(nodes, relations, keys, np.int64(size), limit)
    return limit


@kernel
def _keep_best(nodes: Array, relations: Array, keys: Array, size: int, limit: int) -> None:
    """Move the `limit` best of the first `size` actions to the front. Keys are scores' bits."""
    # Floats order like these integers. Bisecting for the bar takes vectorised passes that count,
    # where a selection algorithm would mispredict a branch for most elements.
    least, most = np.int32(2**31 - 1), np.int32(-(2**31))
    for n in range(size):
        key = np.int32(keys[n] ^ (keys[n] >> 31) & 0x7FFFFFFF)
        keys[n], least, most = key, min(least, key), max(most, key)
    low, high, above = np.int64(least), np.int64(most), 0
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
    kept, ties = np.uint64(0), limit - above
    for n in range(size):
        nodes[kept], relations[kept] = nodes[n], relations[n]
        tie = (keys[n] == low) & (ties > 0)
        ties -= tie
        kept += np.uint64((keys[n] > low) | tie)
