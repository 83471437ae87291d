"""The peers of walks and enumeration: DGL, a vectorised torch join and networkx."""

from collections.abc import Iterable, Iterator
from functools import partial

import networkx as nx
import torch
from torch import Tensor

from benchmarks import limits
from benchmarks.measure import Contest, check_equal
from kgxai.graphs import ITEM, Graph, Metapath, enumerate_paths, paths_from
from kgxai.graphs._dgl import dgl
from kgxai.graphs.csr import offsets
from kgxai.workflows.benchmark.jobs import JOBS, Work
from kgxai.workflows.benchmark.subject import Subject

_PAIR_USERS = 5000
_NETWORKX_SHARE = 50  # it lists the paths of every 50th user, or a round would take too long


def torch_join(
    graph: Graph, prefixes: list[Tensor], metapath: Metapath, chunk: int = 2**17
) -> Iterator[list[Tensor]]:
    """Yield every path as int32 columns, a frontier at a time, about `chunk` at once."""
    if not metapath:
        yield prefixes
        return
    indptr, indices, row_base = graph.csr
    rows = row_base[graph.number(metapath[0])] + prefixes[-1]
    low, degrees = indptr[rows], indptr[rows + 1] - indptr[rows]
    bounds = offsets(degrees)
    cuts = torch.searchsorted(bounds[:-1], torch.arange(0, bounds[-1] + chunk, chunk)).tolist()
    for part in map(slice, cuts, cuts[1:]):
        owner = torch.repeat_interleave(degrees[part])
        shifts = low[part] - offsets(degrees[part])[:-1].int()
        edges = torch.arange(len(owner), dtype=torch.int32) + shifts.index_select(0, owner)
        nodes = indices.index_select(0, edges)
        columns = [column[part].index_select(0, owner) for column in prefixes]
        fresh = nodes != columns[0]
        for column in columns[1:]:
            fresh &= nodes != column
        kept = fresh.nonzero()[:, 0]
        longer = [column.index_select(0, kept) for column in (*columns, nodes)]
        yield from torch_join(graph, longer, metapath[1:], chunk)


def networkx_paths(hops: list[nx.DiGraph], users: Iterable[int]) -> Iterator[list[tuple[int, ...]]]:
    """Yield each user's paths, straight from the adjacency of one graph for each relation."""
    for user in users:
        paths: list[tuple[int, ...]] = [(user,)]
        for hop in hops:
            paths = [(*p, n) for p in paths for n in hop.successors(p[-1]) if n not in p]
        yield paths


def as_networkx(graph: Graph, metapath: Metapath) -> list[nx.DiGraph]:
    hops = []
    for relation in metapath:
        edges, hop = graph.edges(relation), nx.DiGraph()
        first = graph.start[relation.head]
        hop.add_nodes_from(range(first, first + len(graph.ids[relation.head])))
        ends = edges.head + first, edges.tail + graph.start[relation.tail]
        hop.add_edges_from(torch.stack(ends, 1).tolist())
        hops.append(hop)
    return hops


def walks(subject: Subject) -> Contest:
    graph, work = subject.graph, JOBS["walks"](subject)
    heterograph, steps = graph.to_dgl(), work.run()

    def walk(metapath: Metapath) -> Tensor:
        dgl.utils.set_num_threads(torch.get_num_threads())
        starts = work.inputs["starts"]
        return dgl.sampling.random_walk(heterograph, starts, metapath=list(metapath))[0]

    # Its walks are others, so it meets about as many dead ends, not exactly as many.
    taken = sum(int((walk(metapath)[:, 1:] >= 0).count_nonzero()) for metapath in graph.metapaths)
    check_equal("DGL's steps", torch.tensor(taken / steps), torch.tensor(1.0), 0.02)

    def theirs() -> int:
        for metapath in graph.metapaths:
            walk(metapath)
        return steps

    size = sum(part.nbytes for part in graph.csr)
    name = f"random reads in {size / 1e6:,.0f} MB, {limits.READS_PER_STEP} for each step"
    return Contest(work, {"dgl random_walk": theirs}, {name: limits.steps_by_reading(size)})


def from_users(subject: Subject) -> Contest:
    graph, work = subject.graph, JOBS["enumeration"](subject)
    users = work.inputs["users"]
    some = users[::_NETWORKX_SHARE]
    exported = [as_networkx(graph, metapath) for metapath in graph.metapaths]

    def joined(chunk: int) -> int:
        parts = (p for m in graph.metapaths for p in torch_join(graph, [users.int()], m, chunk))
        return sum(len(columns[0]) for columns in parts)

    def listed() -> int:
        return sum(len(p) for hops in exported for p in networkx_paths(hops, some.tolist()))

    def count(starts: Tensor) -> list[int]:
        return [sum(map(len, paths_from(graph, starts, m))) for m in graph.metapaths]

    counts = count(users)
    nodes = sum(n * (len(m) + 1) for n, m in zip(counts, graph.metapaths, strict=True))
    width, slow = 4 * nodes / max(1, sum(counts)), "networkx (1 thread, fewer users)"
    # Which size suits the join depends on the machine's caches and threads.
    peers = {f"torch join, chunk 2^{n}": partial(joined, 2**n) for n in (17, 19)}
    bounds = {
        f"writes to {where}, {width:.0f} bytes a path": limits.paths_by_writing(size, width)
        for where, size in limits.WRITTEN.items()
    }
    return Contest(work, peers | {slow: listed}, bounds, {slow: sum(count(some))})


def between_pairs(subject: Subject) -> Contest:
    """The join meets in the middle: two hops from the user, then a search for the last edge."""
    graph, users = subject.graph, subject.users(subject.amount(_PAIR_USERS))
    items = torch.randint(
        graph.num_items, (len(users), 20), generator=torch.Generator().manual_seed(0)
    )
    wanted = torch.full((graph.num_users, 20), -1).index_copy(0, users, items + graph.start[ITEM])
    last_hops = {}
    for relation in {metapath[-1] for metapath in graph.metapaths}:
        edges = graph.edges(relation)
        keys = (edges.head + graph.start[relation.head]) << 32 | edges.tail + graph.start[ITEM]
        last_hops[relation] = keys.sort().values

    def ours() -> int:
        return sum(map(len, enumerate_paths(graph, users.repeat_interleave(20), items.flatten())))

    def theirs() -> int:
        total = 0
        for metapath in graph.metapaths:
            known = last_hops[metapath[-1]]
            for columns in torch_join(graph, [users.int()], metapath[:-1]):
                ends = wanted[columns[0]]
                keys = columns[-1].long()[:, None] << 32 | ends
                joined = known[torch.searchsorted(known, keys).clamp(max=len(known) - 1)] == keys
                for column in columns:
                    joined &= column[:, None] != ends
                rows = joined.nonzero()[:, 0]
                total += len(torch.stack([*(c[rows] for c in columns), ends[joined].int()], 1))
        return total

    title = f"all paths between {len(users):,} users and 20 items each"
    return Contest(Work(ours, "paths", title), {"torch join and search": theirs})
