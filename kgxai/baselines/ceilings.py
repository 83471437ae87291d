"""References that look inside the teacher. They show the most that an explainer could score."""

from typing import Protocol

import torch
from torch import Tensor

from kgxai.baselines.candidates import CAP
from kgxai.core.protocols import Explainer, Maskable
from kgxai.core.reasons import AspectReasons, PathReasons, Reasons
from kgxai.graphs import ASPECT, Graph, sample_paths
from kgxai.graphs.paths import log_walk_probability

_OWN_PATHS, _TRIES = 62, 6  # a pair's own paths are the bits of one integer
_CELLS_PER_MASK = 8  # a teacher needs a few numbers for each mask


class OwnReasons:
    """The teacher's own reasons, as an explainer that ranks nothing."""

    def __init__(self, graph: Graph, teacher: Explainer) -> None:
        self._teacher = teacher

    def explain(self, users: Tensor, items: Tensor, k: int) -> Reasons:
        return self._teacher.explain(users, items, k)


class AspectOcclusion:
    """Masks each aspect in turn. Its weight is the score that the item loses."""

    def __init__(self, graph: Graph, teacher: Maskable) -> None:
        self.graph, self._teacher = graph, teacher

    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        graph = self.graph
        every = torch.arange(graph.num_aspects, device=graph.device)[:, None] + graph.start[ASPECT]

        def part(users: Tensor, items: Tensor) -> AspectReasons:
            change = self._teacher.score_change(users, items, every.expand(len(users), -1, -1))
            return AspectReasons.strongest(graph, -change, k)

        return AspectReasons.in_parts(part, users, items, _CELLS_PER_MASK * graph.num_aspects)


class _Searcher(Maskable, Protocol):
    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons: ...


class PathOcclusion:
    """Masks a pair's paths in turn, and puts first the one that costs the item most.

    Each mask is a search, and a pair has thousands of paths. But an item keeps its place while one
    of the teacher's paths to it stands, so only paths that cut them all are tried: the teacher's
    own, then the likeliest others, six at most. An item that it did not reach has no reason.
    """

    def __init__(self, graph: Graph, teacher: _Searcher) -> None:
        self.graph, self._teacher = graph, teacher

    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        def part(users: Tensor, items: Tensor) -> PathReasons:
            own = self._teacher.explain(users, items, _OWN_PATHS)
            tried = self._cutting(users, items, own)
            losses = -self._teacher.score_change(users, items, tried.interior)
            # Where no path cuts them all, the teacher's best path is as good as any.
            nodes, relations = tried.nodes, tried.relations
            uncut = ~tried.present[:, 0]
            nodes[uncut, 0], relations[uncut, 0] = own.nodes[uncut, 0], own.relations[uncut, 0]
            present = nodes[..., 0] >= 0
            weights = (losses.clamp(min=0) + 1e-9) * present
            shares = weights / weights.sum(1, keepdim=True)
            columns = nodes[present], relations[present], shares[present]
            return PathReasons.strongest(*columns, present.sum(1), k, losses[present])

        return PathReasons.in_parts(part, users, items, CAP)

    def _cutting(self, users: Tensor, items: Tensor, own: PathReasons) -> PathReasons:
        """Return the first few distinct paths that share an inner node with each of `own`."""
        reached = own.present[:, 0].nonzero()[:, 0]
        sample = sample_paths(self.graph, users[reached], items[reached], CAP)
        pair, place = own.present.nonzero(as_tuple=True)
        pairs = torch.cat([pair, reached.repeat_interleave(sample.counts)])
        nodes = torch.cat([own.nodes[pair, place], sample.nodes])
        relations = torch.cat([own.relations[pair, place], sample.relations])
        order = torch.cat([own.weights[pair, place] + 1, log_walk_probability(self.graph, sample)])

        inner = PathReasons(nodes, relations, order).interior
        keys, node = (pairs[:, None] << 32 | inner + 1).unique(return_inverse=True)
        # For each inner node of a pair, one bit for each own path that it is on.
        bits = (1 << place)[:, None] * (inner[: len(pair)] >= 0)
        on = torch.zeros_like(keys).index_add_(0, node[: len(pair)].flatten(), bits.flatten())
        cuts = on[node[:, 0]] | on[node[:, 1]] == (1 << own.present.sum(1))[pairs] - 1

        # Paths with the same inner nodes are one mask, and only the first counts.
        rows = cuts.nonzero()[:, 0]
        masks, mask = (node[rows, 0] << 32 | node[rows, 1]).unique(return_inverse=True)
        rows = masks.scatter_reduce(0, mask, rows, "amin", include_self=False)
        counts = torch.bincount(pairs[rows], minlength=len(users))
        return PathReasons.strongest(nodes[rows], relations[rows], order[rows], counts, _TRIES)
