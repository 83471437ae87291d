"""CAFE's step: each of a query's paths in turn takes the best neighbours that are still free."""

import numpy as np
from torch import Tensor

from kgxai.graphs.csr import CSR
from kgxai.graphs.kernels.cpu.common import Array, dot, in_row, kernel, run, span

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
    run(_choose, len(vectors), _GRAIN, *csr, *arguments)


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
) -> None:
    # `scores[n]` is valid for query `scored[n] - 1`, so nothing is cleared between queries.
    scored, scores = np.zeros(len(embeddings), np.int32), np.empty(len(embeddings), np.float32)
    for query in range(first, last):
        if slots[bounds[query]] == slots[bounds[query + 1]]:
            continue
        user = paths[bounds[query], 0]
        owned = indices[indptr[user] : indptr[user + new_only]]  # relation 0 is `interact`
        for nodes, score in ((zeroed[query], 0.0), (closed[query], -np.inf), (owned, -np.inf)):
            for node in nodes:
                if node >= 0:
                    scored[node], scores[node] = query + 1, score

        for path in range(bounds[query], bounds[query + 1]):
            best, size, bar = out[slots[path] : slots[path + 1]], 0, -np.inf
            low, high = span(indptr, row_base[relation] + paths[path, -1])
            for node in indices[low:high]:
                if scored[node] != query + 1:
                    scored[node], scores[node] = query + 1, dot(vectors, query, embeddings, node)
                if scores[node] > bar and not in_row(paths, path, node):
                    size = min(size + 1, len(best))
                    place = size - 1
                    while place and scores[best[place - 1]] < scores[node]:
                        best[place] = best[place - 1]
                        place -= 1
                    best[place] = node
                    if size == len(best):
                        bar = scores[best[-1]]
            for node in best[:size]:
                scores[node] = -np.inf
