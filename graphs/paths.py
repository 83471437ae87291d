"""Counting, listing and sampling paths. A path follows a metapath and repeats no node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from kgxai.errors import UsageError
from kgxai.graphs import kernels
from kgxai.graphs.arguments import blocked_rows, node_numbers, relation_numbers
from kgxai.graphs.csr import batch_cuts, offsets
from kgxai.graphs.graph import Graph
from kgxai.graphs.hashing import hash32
from kgxai.graphs.metapaths import metapath_table
from kgxai.graphs.schema import ITEM, USER, Relation

# Paths held at once while streaming. On the CPU, 2 MB of node numbers stay in the cache.
_PAIR_CHUNK, _CHUNK = 2**20, {"cpu": 2**17, "cuda": 2**24}


@dataclass(frozen=True)
class PathSet:
    """Paths between user-item pairs, ordered by pair and then by metapath."""

    counts: Tensor  # [pairs] how many of these paths belong to each pair
    metapaths: Tensor  # [paths] positions in `graph.metapaths`
    nodes: Tensor  # [paths, MAX_HOPS + 1] node numbers; shorter paths end in -1
    relations: Tensor  # [paths, MAX_HOPS] relation numbers, padded likewise
    stands_for: Tensor  # [paths] the inverse of its chance of being sampled

    def __len__(self) -> int:
        return len(self.nodes)


class _PairQuery:
    """Checked arguments of one search between pairs, and the number of paths that each has."""

    def __init__(self, graph: Graph, users: Tensor, items: Tensor, blocked: Tensor | None) -> None:
        if users.shape != items.shape:
            raise UsageError("`users` and `items` must have one entry for each pair")
        self.backend = kernels.for_device(graph.device)
        self.metapaths = metapath_table(graph)
        self.arguments = (
            graph.csr,
            graph.num_nodes,
            node_numbers(graph, USER, users),
            node_numbers(graph, ITEM, items),
            self.metapaths,
            blocked_rows(graph, blocked, len(users)),
        )
        self.totals: Tensor = self.backend.count_pair_paths(*self.arguments)

    def take(self, taken: Tensor, strides: Tensor, shifts: Tensor) -> PathSet:
        """Write path `(j * stride + shift) // taken` of each cell, for each j below `taken`."""
        starts = offsets(taken.flatten())
        nodes = self.backend.write_pair_paths(*self.arguments, starts, strides, shifts)
        cells = torch.repeat_interleave(taken.flatten(), output_size=len(nodes))
        kinds = cells % max(1, len(self.metapaths))
        stands_for = (strides / taken).flatten()[cells]
        return PathSet(taken.sum(1), kinds, nodes, self.metapaths[kinds], stands_for)


def count_paths(
    graph: Graph, users: Tensor, items: Tensor, *, blocked: Tensor | None = None
) -> Tensor:
    """Return [pairs, metapaths]: how many paths join each pair and avoid its `blocked` row.

    Here and below, pairs of one user are fastest when they stand next to each other.
    """
    return _PairQuery(graph, users, items, blocked).totals


def sample_paths(
    graph: Graph,
    users: Tensor,
    items: Tensor,
    cap: int,
    *,
    seed: int = 0,
    blocked: Tensor | None = None,
) -> PathSet:
    """Return up to `cap` distinct paths for each pair, spread evenly over the metapaths.

    A pair with at most `cap` paths gets them all. Otherwise each metapath's paths are taken at
    even steps from a random start, so that each is equally likely to be chosen. The start is a
    hash of (seed, user, item, metapath): a pair's paths do not depend on the other pairs.
    """
    if cap < 1:
        raise UsageError(f"`cap` must be at least 1, not {cap}")
    query = _PairQuery(graph, users, items, blocked)
    if not graph.metapaths:
        return query.take(query.totals, query.totals, query.totals)
    users, items = users.to(graph.device), items.to(graph.device)
    kinds = torch.arange(len(graph.metapaths), device=graph.device)
    draws = hash32(seed, users[:, None], items[:, None], kinds)
    taken = spread_evenly(query.totals, cap, turn=hash32(seed, users, items))
    return query.take(taken, query.totals, draws * query.totals >> 32)


def enumerate_paths(
    graph: Graph,
    users: Tensor,
    items: Tensor,
    *,
    blocked: Tensor | None = None,
    chunk: int = _PAIR_CHUNK,
) -> Iterator[PathSet]:
    """Yield every path between the pairs, at most `chunk` at a time, however many a pair has."""
    query = _PairQuery(graph, users, items, blocked)
    bounds = offsets(query.totals.flatten())
    for first in range(0, int(bounds[-1]), chunk):
        window = bounds.clamp(first, first + chunk)
        taken = window.diff().view_as(query.totals)
        skipped = (window - bounds)[:-1].view_as(taken)
        yield query.take(taken, taken, skipped * taken)


def paths_from(
    graph: Graph,
    starts: Tensor,
    metapath: Sequence[Relation],
    *,
    blocked: Tensor | None = None,
    chunk: int | None = None,
) -> Iterator[Tensor]:
    """Yield every path from `starts` along a metapath of any length, as [paths, hops + 1] nodes.

    A batch has at most `chunk` paths, plus those that leave one node.
    """
    relations = relation_numbers(graph, metapath)
    backend, size = kernels.for_device(graph.device), chunk or _CHUNK[graph.device.type]

    def extend(prefixes: Tensor, hidden: Tensor) -> Iterator[Tensor]:
        *taken, hop = metapath[: len(prefixes)]  # prefixes: [nodes so far, paths]
        alike = [relation.head for relation in (*taken, hop)].count(hop.tail)
        turns_back = taken[-1:] == [hop.reverse] and alike == 1 and not hidden.shape[1]
        step = graph.csr, prefixes, relations[len(taken)], hidden, turns_back
        counts = backend.count_steps(*step)
        bounds = offsets(counts)
        cuts = batch_cuts(bounds, size)
        batches = backend.write_steps(*step, bounds, cuts)
        if len(taken) + 1 == len(relations):
            yield from (paths.T for paths in batches if paths.numel())
            return
        for (first, last), longer in zip(pairwise(cuts), batches, strict=True):
            if hidden.shape[1]:
                rows = hidden[first:last].repeat_interleave(counts[first:last], 0)
            else:
                rows = hidden.new_empty((longer.shape[1], 0))
            yield from extend(longer.contiguous(), rows)

    nodes = node_numbers(graph, metapath[0].head, starts)
    return extend(nodes[None], blocked_rows(graph, blocked, len(nodes)))


def log_walk_probability(graph: Graph, paths: PathSet) -> Tensor:
    """Return -Σ log degree: the log chance that a walk along each path's metapath takes it."""
    if graph.device.type == "cpu":
        backend = kernels.for_device(graph.device)
        return -backend.log_choices(graph.csr, paths.nodes, paths.relations)
    hops = paths.relations >= 0
    rows = (graph.csr.row_base[paths.relations] + paths.nodes[:, :-1]) * hops
    degrees = graph.csr.indptr[rows + 1] - graph.csr.indptr[rows]
    return -degrees.masked_fill(~hops, 1).log().sum(1)


def spread_evenly(available: Tensor, cap: int, turn: Tensor) -> Tensor:
    """Share `cap` among each row's columns as equally as `available` allows.

    What does not divide goes to the columns that have more, starting from the `turn`-th of them.

    >>> spread_evenly(torch.tensor([[1, 50, 0, 50]]), 10, torch.tensor([0])).tolist()
    [[1, 5, 0, 4]]
    """
    # If the j smallest columns are taken whole, the others can have (cap - their sum) / (n - j).
    rising = available.sort(dim=1).values
    others = torch.arange(available.shape[1], 0, -1, device=available.device)
    level = ((cap - rising.cumsum(1) + rising) // others).amax(1, keepdim=True)
    taken, has_more = torch.minimum(available, level), available > level
    place = (has_more.cumsum(1) - 1 - turn[:, None]) % has_more.sum(1, keepdim=True).clamp(min=1)
    return taken + (has_more & (place < cap - taken.sum(1, keepdim=True)))
