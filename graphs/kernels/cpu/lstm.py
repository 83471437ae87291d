"""An LSTM and its head over paths, without gradients. Nothing leaves the core's cache.

Two kinds of work repeat, and each is remembered in a table with one entry for each hash: the gates'
share from a node and the relation after it, and the state after a path's beginning. An entry that
was pushed out is computed again, so a path's score does not depend on the other paths.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.graphs.kernels.cpu.common import Array, empty, inline, kernel
from kgxai.graphs.kernels.cpu.floats import exp2, load, relu, store, total
from kgxai.graphs.kernels.cpu.threads import run
from kgxai.graphs.kernels.cpu.vectors import LANES, prefetch

_GRAIN, _BITS, _WAITING = 2048, 9, 8
_AHEAD = 4  # paths whose entities are already on their way from memory
_ENTRIES = 2**_BITS
_BLOCK = 8 * LANES  # sums that a product keeps in registers
u64 = np.uint64


class Reader(NamedTuple):
    """Gates are in `nn.LSTM`'s order: enter, forget, candidate, leave."""

    entities: Tensor  # [nodes, dim]
    node_types: Tensor  # [nodes]
    from_entity: Tensor  # [dim, 4 · hidden]
    from_type: Tensor  # [types, 4 · hidden], with both biases
    from_relation: Tensor  # [relations + 1, 4 · hidden]; the last row is for a path's end
    from_state: Tensor  # [hidden, 4 · hidden]
    head: Tensor  # [hidden + 2, width]: a layer's weights, its bias, and the next one's weights


def read_paths(reader: Reader, nodes: Tensor, relations: Tensor) -> Tensor:
    """Return [2, paths]: the head's output after each path's last node, and just before it."""
    hidden, width = len(reader.from_state), reader.head.shape[1]
    # σ(x) = 1 / (1 + 2^(-x · log2 e)), and tanh(x) = 2σ(2x) - 1.
    scale = torch.tensor([[-1.0], [-1.0], [-2.0], [-1.0]]) * math.log2(math.e)
    gates = (
        pad(table.unflatten(1, (4, hidden)) * scale, (0, -hidden % (_BLOCK // 4))).flatten(1)
        for table in reader[2:6]
    )
    head = torch.cat([pad(reader.head[:-2], (0, 0, 0, -hidden % 4)), reader.head[-2:]])
    weights = *reader[:2], *gates, pad(head, (0, -width % LANES))
    out = empty((2, len(nodes)), np.float32)
    paths = nodes.int().contiguous(), relations.long().contiguous()
    run(_read, len(nodes), _GRAIN, *paths, *(w.detach().contiguous() for w in weights), out)
    return out


@inline
def _add_product(x: Array, row: int, weights: Array, out: Array, target: int) -> None:
    """out[target] += x[row] @ weights."""
    for at in range(0, weights.shape[1], _BLOCK):
        a, b = load(out, target, at), load(out, target, at + 16)
        c, d = load(out, target, at + 32), load(out, target, at + 48)
        e, f = load(out, target, at + 64), load(out, target, at + 80)
        g, h = load(out, target, at + 96), load(out, target, at + 112)
        for n in range(len(weights)):
            value = x[u64(row), u64(n)]
            a, b = a + load(weights, n, at) * value, b + load(weights, n, at + 16) * value
            c, d = c + load(weights, n, at + 32) * value, d + load(weights, n, at + 48) * value
            e, f = e + load(weights, n, at + 64) * value, f + load(weights, n, at + 80) * value
            g, h = g + load(weights, n, at + 96) * value, h + load(weights, n, at + 112) * value
        for part, sums in enumerate((a, b, c, d, e, f, g, h)):
            store(out, target, at + part * LANES, sums)


@inline
def _advance(steps: Array, first: int, last: int, hidden: Array) -> None:
    """Each of these `steps` has its gates' sums, and then a cell, which the next one replaces."""
    size = hidden.shape[1]
    # Two passes: a core can overlap the short chains of several rows, but not one long chain.
    for row in range(first, last):
        for at in range(0, size, LANES):
            enter, forget = exp2(load(steps, row, at)), exp2(load(steps, row, at + size))
            new = exp2(load(steps, row, at + 2 * size))
            cell = load(steps, row, at + 4 * size) / (1 + forget)
            store(steps, row, at + 4 * size, cell + (1 - new) / ((1 + new) * (1 + enter)))
    for row in range(first, last):
        for at in range(0, size, LANES):
            leave = exp2(load(steps, row, at + 3 * size))
            squashed = exp2(load(steps, row, at + 4 * size) * (-2 * math.log2(math.e)))
            store(hidden, row, at, (1 - squashed) / ((1 + squashed) * (1 + leave)))


@inline
def _head(head: Array, hidden: Array, row: int) -> float:
    size, score = len(head) - 2, np.float32(0)
    for at in range(0, head.shape[1], LANES):
        # Four sums, as each addition to one of them waits for the last.
        a = load(head, size, at)
        b = c = d = a * 0
        for n in range(0, size, 4):
            a = a + load(head, n, at) * hidden[u64(row), u64(n)]
            b = b + load(head, n + 1, at) * hidden[u64(row), u64(n + 1)]
            c = c + load(head, n + 2, at) * hidden[u64(row), u64(n + 2)]
            d = d + load(head, n + 3, at) * hidden[u64(row), u64(n + 3)]
        score += total(relu(a + b + (c + d)) * load(head, size + 1, at))
    return score  # type: ignore[return-value]


@inline
def _entry(key: np.uint64) -> int:
    return np.int64((key * u64(0x9E3779B97F4A7C15)) >> u64(64 - _BITS))  # type: ignore[return-value]


@inline
def _aligned(rows: int, columns: int) -> Array:
    """A vector that straddles two cache lines costs two loads."""
    space = np.empty(rows * columns + LANES, np.float32)
    skip = -(np.int64(space.ctypes.data) // 4) % LANES
    return space[skip : skip + rows * columns].reshape(rows, columns)


@kernel
def _read(
    first: int,
    last: int,
    nodes: Array,
    relations: Array,
    entities: Array,
    node_types: Array,
    from_entity: Array,
    from_type: Array,
    from_relation: Array,
    from_state: Array,
    head: Array,
    out: Array,
) -> None:
    gates, hops = from_state.shape[1], relations.shape[1]
    size, end = gates // 4, len(from_relation) - 1
    inputs, tokens = _aligned(_ENTRIES, gates), np.full(_ENTRIES, -1, np.int64)
    # A state is its share of the next gates, and then its cell. Each hop has a table; the row
    # after them is the state before any node. A key is the parent's serial number and the token.
    start = hops * _ENTRIES
    states, scores = _aligned(start + 1, gates + size), np.zeros(start + 1, np.float32)
    keys, serials = np.full((start, 2), -1, np.int64), np.zeros(start + 1, np.int64)
    states[start], serial = 0, 0
    # No later step needs a path's last one, so those of `_WAITING` paths are taken together.
    steps, hidden = _aligned(_WAITING, gates + size), _aligned(_WAITING, size)

    for path in range(first, last):
        parent, place = start, (path - first) % _WAITING
        for hop in range(1, hops + 1):
            soon = nodes[u64(min(path + _AHEAD, last - 1)), u64(hop)] * entities.shape[1]
            prefetch(entities, soon)
            prefetch(entities, soon + LANES)
        for hop in range(hops + 1):
            node, relation = nodes[path, hop], relations[path, hop] if hop < hops else -1
            token = np.int64(node) * (end + 1) + (relation if relation >= 0 else end)
            row = hop * _ENTRIES + _entry(u64(token + (serials[parent] << 20)))
            if relation >= 0 and keys[row, 0] == serials[parent] and keys[row, 1] == token:
                parent = row
                continue

            seen = _entry(u64(token))
            if tokens[seen] != token:
                tokens[seen], kind, after = token, node_types[node], token % (end + 1)
                for at in range(0, gates, LANES):
                    store(
                        inputs, seen, at, load(from_type, kind, at) + load(from_relation, after, at)
                    )
                _add_product(entities, node, from_entity, inputs, seen)

            for at in range(0, gates, LANES):
                store(steps, place, at, load(inputs, seen, at) + load(states, parent, at))
            for at in range(gates, gates + size, LANES):
                store(steps, place, at, load(states, parent, at))
            if relation < 0:
                out[1, path] = scores[parent]
                break

            _advance(steps, place, place + 1, hidden)
            for at in range(gates, gates + size, LANES):
                store(states, row, at, load(steps, place, at))
            states[row, :gates] = 0
            _add_product(hidden, place, from_state, states, row)
            serial += 1
            keys[row, 0], keys[row, 1] = serials[parent], token
            serials[row], scores[row], parent = serial, _head(head, hidden, place), row

        if place == _WAITING - 1 or path == last - 1:
            _advance(steps, 0, place + 1, hidden)
            for n in range(place + 1):
                out[0, path - place + n] = _head(head, hidden, n)
