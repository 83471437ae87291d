"""One hop of PGPR's beam in one pass: prune, rate the actions, and keep the likeliest."""

import math
from typing import Any

import numpy as np

from kgxai.graphs.kernels.cpu.actions import (
    OWNED,
    Space,
    change_user,
    hide,
    make_room,
    open_actions,
)
from kgxai.graphs.kernels.cpu.common import Array, find, inline, kernel, span
from kgxai.graphs.kernels.cpu.floats import LANES, exp2, load, total
from kgxai.graphs.kernels.cpu.scoring import Memo, dot, with_memo
from kgxai.graphs.kernels.cpu.threads import run

_GRAIN = 64
_LOG2_E = math.log2(math.e)

Rules = tuple[Space, Array, int]
"""The graph and its metapaths, which states are complete, and how many actions pruning keeps."""
Paths = tuple[Array, Array, Array, Array]
"""Each path's query, nodes and state, and each query's blocked nodes."""
Choices = tuple[Array, Array, Array]
"""[paths, width] nodes, relations and log-probabilities, best first. The nodes begin as -1."""


def choose_actions(
    rules: Rules,
    paths: Paths,
    runs: tuple[Array, Array],
    aims: Array,
    out: Choices,
) -> None:
    """Write each path's choices. Of `runs`, paths `order[bounds[n]:bounds[n + 1]]` are equal.

    An action's logit is `aims[n, :dim] · e_node + aims[n, dim + 1 + relation]`. Staying is relation
    -1, and is open in a complete state. The other actions are those of `prune_actions`.
    """
    run(with_memo(_choose, len(rules[0][5])), len(aims), _GRAIN, rules, paths, runs, aims, out)


def may_reach(space: Space, paths: Paths, goals: Array) -> Array:
    """Tell for each path whether it is at its query's goal, or has an edge to it."""
    out = np.empty(len(paths[0]), np.bool_)
    run(_may_reach, len(out), 64 * _GRAIN, space, paths, goals, out)
    return out


@kernel
def _may_reach(first: int, last: int, space: Space, paths: Paths, goals: Array, out: Array) -> None:
    indptr, indices, row_base, moves = space[:4]
    queries, nodes, states, _ = paths
    for path in range(first, last):
        here, goal = nodes[path, -1], goals[queries[path]]
        found = here == goal
        for relation in range(moves.shape[1]):
            if moves[states[path], relation] >= 0:
                low, high = span(indptr, row_base[relation] + here)
                found |= find(indices, low, high, goal) >= 0
        out[path] = found


@kernel
def _choose(
    first: int,
    last: int,
    rules: Rules,
    paths: Paths,
    runs: tuple[Array, Array],
    aims: Array,
    out: Choices,
    known: Memo,
) -> None:
    (space, complete, limit), (order, bounds) = rules, runs
    (queries, nodes, states, blocked), embeddings = paths, space[5]
    room = make_room(space, nodes, states, order[bounds[first] : bounds[last]])
    hidden, ends = np.empty(nodes.shape[1] + blocked.shape[1], np.int32), np.empty(2, np.int32)
    # Row 0 has the actions at a node whatever the way there, and row 1 those under a mask.
    actions, relations = np.empty((2, limit + 1), np.int32), np.empty((2, limit + 1), np.int32)
    logits, best = np.empty((1, limit + 1 + LANES), np.float32), np.empty(out[0].shape[1], np.int64)
    user, here, state, common, stays = np.int32(-1), np.int32(-1), -1, 0, 0
    for row in range(first, last):
        path = order[bounds[row]]
        if nodes[path, 0] != user or nodes[path, -1] != here or states[path] != state:
            user = change_user(space, known, user, nodes[path, 0])
            here, state = nodes[path, -1], states[path]
            ends[0], ends[1] = user, here
            stays = 1 if complete[state] and known[0][here] != OWNED else 0
            actions[:, 0], relations[:, 0] = here, -1
            size = open_actions(space, known, room, user, here, state, ends, len(ends), limit)
            common = _append(actions, relations, 0, stays, room, size)

        done = -1  # a path that has chosen among the common actions
        for path in order[bounds[row] : bounds[row + 1]]:
            # Closing a node changes nothing unless it is among the actions that pruning kept.
            hide(hidden, nodes, path, blocked, queries[path])
            touched = False
            for n in range(1, len(hidden)):
                for slot in range(np.uint64(stays), np.uint64(common)):
                    touched |= actions[0, slot] == hidden[n]
            if touched:
                size = open_actions(
                    space, known, room, user, here, state, hidden, len(hidden), limit
                )
                size = _append(actions, relations, 1, stays, room, size)
            elif done >= 0:
                for place in range(len(best)):
                    out[0][path, place], out[1][path, place] = (
                        out[0][done, place],
                        out[1][done, place],
                    )
                    out[2][path, place] = out[2][done, place]
                continue
            else:
                size, done = common, path

            own, biases = np.int64(touched), embeddings.shape[1] + 1
            for slot in range(size):
                bias = aims[row, np.uint64(biases + relations[own, slot])]
                logits[0, slot] = dot(aims, row, embeddings, actions[own, slot]) + bias
            rest = _likeliest(logits, size, best)
            for place in range(min(size, len(best))):
                slot = best[place]
                out[0][path, place], out[1][path, place] = actions[own, slot], relations[own, slot]
                out[2][path, place] = logits[0, slot] - logits[0, best[0]] - rest
    change_user(space, known, user, np.int32(-1))


@inline
def _append(actions: Array, relations: Array, row: int, at: int, room: Any, size: int) -> int:
    for slot in range(size):
        place = np.uint64(at + slot)
        actions[row, place], relations[row, place] = room[0][slot], room[1][slot]
    return at + size


@inline
def _likeliest(logits: Array, size: int, best: Array) -> float:
    """List the slots of the largest logits, and return log Σ exp(logit - the largest)."""
    count, bar = 0, np.float32(0)
    for slot in range(size):
        if count < len(best) or logits[0, slot] > bar:
            place = min(count, len(best) - 1)
            count = place + 1
            while place and logits[0, best[place - 1]] < logits[0, slot]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = slot
            bar = logits[0, best[count - 1]]
    if not size:
        return 0.0
    for slot in range(size, size + LANES):
        logits[0, slot] = -np.inf
    peak = logits[0, best[0]]
    sums = exp2((load(logits, 0, 0) - peak) * _LOG2_E)
    for slot in range(LANES, size, LANES):
        sums = sums + exp2((load(logits, 0, slot) - peak) * _LOG2_E)
    return np.log(total(sums))
