"""Walks and path enumeration beside DGL, a vectorised torch join and networkx.

python -m benchmarks.path_search DATA/amazon-beauty-kg
"""

import argparse
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import networkx as nx
import torch
from torch import Tensor

from benchmarks.measure import hardware, rates, report
from kgxai.core.ranking import sample_users
from kgxai.data.build import build_dataset
from kgxai.data.plain import read_plain
from kgxai.graphs import ITEM, Graph, Metapath, enumerate_paths, paths_from, random_walks
from kgxai.graphs._dgl import dgl
from kgxai.graphs.csr import offsets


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


def walks(graph: Graph, count: int) -> None:
    starts = torch.randint(graph.num_users, (count,), generator=torch.Generator().manual_seed(0))
    starts, heterograph = starts.int(), graph.to_dgl()
    dgl.utils.set_num_threads(torch.get_num_threads())

    def ours() -> int:
        return sum(len(random_walks(graph, starts, m)) for m in graph.metapaths)

    def theirs() -> int:
        walk = dgl.sampling.random_walk
        return sum(len(walk(heterograph, starts, metapath=list(m))[0]) for m in graph.metapaths)

    title = f"{count:,} random walks along each of {len(graph.metapaths)} metapaths"
    report(title, "walks", rates({"kgxai": ours, "dgl random_walk": theirs}))


def from_users(graph: Graph, count: int) -> None:
    users = sample_users(torch.arange(graph.num_users), count)
    exported = [as_networkx(graph, metapath) for metapath in graph.metapaths]

    def joined(chunk: int) -> int:
        parts = (p for m in graph.metapaths for p in torch_join(graph, [users.int()], m, chunk))
        return sum(len(columns[0]) for columns in parts)

    jobs = {
        "kgxai": lambda: sum(len(p) for m in graph.metapaths for p in paths_from(graph, users, m)),
        # Which size suits the join depends on the machine's caches and threads.
        **{f"torch join, chunk 2^{n}": partial(joined, 2**n) for n in (17, 19)},
        "networkx (1 thread)": lambda: sum(
            len(p) for hops in exported for p in networkx_paths(hops, users.tolist())
        ),
    }
    (total,) = {job() for job in jobs.values()}  # all three must find the same number
    report(f"All {total:,} paths from {len(users)} users", "paths", rates(jobs, repeats=3))


def between_pairs(graph: Graph, count: int) -> None:
    """The join meets in the middle: two hops from the user, then a search for the last edge."""
    users = sample_users(torch.arange(graph.num_users), count)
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

    (total,) = {ours(), theirs()}
    title = f"All {total:,} paths between {len(users):,} users and 20 items each"
    report(title, "paths", rates({"kgxai": ours, "torch join and search": theirs}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder in the plain layout")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--walks", type=int, default=2_000_000)
    parser.add_argument("--users", type=int, default=500, help="users whose paths are listed")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    graph = build_dataset(read_plain(arguments.source))[0].graph
    print(f"{arguments.source.name}, {len(graph.csr.indices):,} directed edges; {hardware()}")
    walks(graph, arguments.walks)
    from_users(graph, arguments.users)
    between_pairs(graph, 10 * arguments.users)


if __name__ == "__main__":
    main()
