"""CAFE's step: each of a query's paths in turn takes the best neighbours that are still free."""

import numpy as np
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cpu.common import Array, in_row, inline, kernel, span
from kgxai.graphs.kernels.cpu.scoring import Memo, dot, with_memo
from kgxai.graphs.kernels.cpu.threads import run

_GRAIN = 64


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
    """Write path p's choices, best first, to `out[slots[p]:slots[p + 1]]`, which holds -1.

    Query q has the paths from `bounds[q]` to `bounds[q + 1]`. A neighbour scores vectors[q] · e, or
    0 if it is in `zeroed[q]`, and the first of equals wins. It is not free if it is on the path, in
    `closed[q]`, chosen by an earlier path of q or, with `new_only`, one of the user's own items.
    """
    arguments = relation, paths, bounds, slots, vectors, embeddings, closed, zeroed, new_only, out
    run(with_memo(_choose, len(embeddings)), len(vectors), _GRAIN, *csr, *arguments)


@kernel
def _choose(
    first: int,
    last: int,
    indptr: Array,
    indices: Array,
    row_base: Array,
    relation: int,
    paths: Array,
    bounds: Array,
    slots: Array,
    vectors: Array,
    embeddings: Array,
    closed: Array,
    zeroed: Array,
    new_only: bool,
    out: Array,
    known: Memo,
) -> None:
    _, stamps, scores, clock = known
    previous, missing = -1, np.empty(1024, np.uint32)
    for query in range(first, last):
        if slots[bounds[query]] == slots[bounds[query + 1]]:
            continue
        # One user's searches under several masks have one vector, and so share their scores.
        differs = previous < 0
        for column in range(vectors.shape[1]):
            differs |= vectors[query, column] != vectors[previous, column]
        clock[0] += differs
        previous, stamp, user = query, clock[0], paths[bounds[query], 0]
        owned = indices[indptr[user] : indptr[user + new_only]]  # relation 0 is `interact`
        _mark(stamps, scores, zeroed[query], stamp, 0.0)
        for nodes in (closed[query], owned):
            _mark(stamps, scores, nodes, stamp, -np.inf)

        for path in range(bounds[query], bounds[query + 1]):
            begin, size, bar = slots[path], 0, np.float32(-np.inf)
            width = slots[path + 1] - begin
            low, high = span(indptr, row_base[relation] + paths[path, -1])
            # Listing the nodes that have no score takes no branch, which would often be missed.
            for block in range(low, high, len(missing)):
                count = np.uint64(0)
                for edge in range(block, min(high, block + len(missing))):
                    missing[count] = node = np.uint32(indices[np.uint64(edge)])
                    count += np.uint64(stamps[node] != stamp)
                for n in range(count):
                    node = missing[n]
                    stamps[node], scores[node] = stamp, dot(vectors, query, embeddings, node)
            for edge in range(low, high):
                node = np.uint32(indices[np.uint64(edge)])
                if scores[node] > bar and not in_row(paths, path, node):
                    size = min(size + 1, width)
                    place = begin + size - 1
                    while place > begin and scores[np.uint32(out[place - 1])] < scores[node]:
                        out[place] = out[place - 1]
                        place -= 1
                    out[place] = node
                    if size == width:
                        bar = scores[out[begin + size - 1]]
            for place in range(begin, begin + size):
                scores[out[place]] = -np.inf

        taken = out[slots[bounds[query]] : slots[bounds[query + 1]]]
        for nodes in (zeroed[query], closed[query], owned, taken):
            _mark(stamps, scores, nodes, 0, 0.0)


@inline
def _mark(stamps: Array, scores: Array, nodes: Array, stamp: int, score: float) -> None:
    """Give the nodes this score. Under stamp 0 they have none."""
    for node in nodes:
        if node >= 0:
            stamps[node], scores[node] = stamp, score
