"""The paths among which baselines and references choose."""

from collections.abc import Callable

from torch import Tensor

from kgxai.core.reasons import PathReasons
from kgxai.graphs import Graph, PathSet, sample_paths
from kgxai.graphs.segments import segment_softmax

# The same sample as KPRN's, so that no explainer has a better choice than another.
CAP = 1000


def best_candidates(
    graph: Graph, users: Tensor, items: Tensor, k: int, rate: Callable[[PathSet], Tensor]
) -> PathReasons:
    """Return each pair's `k` best paths by the log-weights that `rate` gives them."""

    def part(users: Tensor, items: Tensor) -> PathReasons:
        return ranked(paths := sample_paths(graph, users, items, CAP), rate(paths), k)

    return PathReasons.in_parts(part, users, items, CAP)


def ranked(paths: PathSet, log_weights: Tensor, k: int) -> PathReasons:
    """Order by the log-weights themselves: shares far down a list round to 0."""
    shares = segment_softmax(log_weights, paths.counts)
    return PathReasons.among(paths, shares, k, order=log_weights)
