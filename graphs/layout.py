"""CAFE's layout tree: the metapaths merged by their prefixes, searched for many users at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.errors import UsageError
from kgxai.graphs import kernels
from kgxai.graphs.arguments import blocked_rows, node_numbers
from kgxai.graphs.csr import offsets, padded_rows
from kgxai.graphs.graph import Graph
from kgxai.graphs.schema import MAX_HOPS, USER, Metapath

ROOT = -1


@dataclass(frozen=True)
class Branch:
    """One hop of the tree. A leaf completes the metapath at position `leaf` of the graph's."""

    prefix: Metapath
    parent: int
    leaf: int | None = None


class Found(NamedTuple):
    queries: Tensor  # [paths] position among the searched users
    metapaths: Tensor  # [paths] position in `graph.metapaths`
    nodes: Tensor  # [paths, MAX_HOPS + 1] node numbers; shorter paths end in -1
    ends: Tensor  # [paths] the item's node number


class Layout:
    def __init__(self, graph: Graph) -> None:
        """Lay the branches out breadth first. Siblings keep the order of the metapaths."""
        self.graph = graph
        self.branches: list[Branch] = []
        inner: dict[Metapath, int] = {(): ROOT}
        for depth in range(1, MAX_HOPS + 1):
            for number, metapath in enumerate(graph.metapaths):
                prefix = metapath[:depth]
                if len(metapath) == depth:
                    self.branches.append(Branch(prefix, inner[prefix[:-1]], number))
                elif len(metapath) > depth and prefix not in inner:
                    inner[prefix] = len(self.branches)
                    self.branches.append(Branch(prefix, inner[prefix[:-1]]))

    def widths(self, wanted: Tensor) -> Tensor:
        """Turn [users, metapaths] numbers of paths into [users, branches] widths.

        From the leaves up, a branch takes the smallest positive width among its children, and
        theirs are divided by it.
        """
        widths = wanted.new_zeros((len(wanted), len(self.branches)))
        for number, branch in reversed(list(enumerate(self.branches))):
            if branch.leaf is not None:
                widths[:, number] = wanted[:, branch.leaf]
                continue
            children = [n for n, child in enumerate(self.branches) if child.parent == number]
            below = widths[:, children]
            widths[:, number] = torch.where(below > 0, below, below.amax(1, True)).amin(1)
            widths[:, children] = below // widths[:, number, None].clamp(min=1)
        return widths

    def search(
        self,
        users: Tensor,
        widths: Tensor,
        vectors: Sequence[Tensor],
        embeddings: Tensor,
        *,
        blocked: Tensor | None = None,
        remove_blocked: bool = True,
        trial: bool = False,
    ) -> Found:
        """Extend each of a branch's paths in turn by its `width` best neighbours.

        A node scores `vectors[branch][query] · embeddings[node]`, and is taken by one path of a
        branch at most. Leaves skip the user's own items and those of earlier leaves. If a branch
        finds fewer paths than planned, its children widen to make up for them. In a `trial`,
        nothing widens and leaves ignore each other. Blocked nodes are closed or, without
        `remove_blocked`, score 0.
        """
        graph, count = self.graph, len(users)
        shapes = [tuple(tensor.shape) for tensor in (widths, embeddings, *vectors)]
        dim, branches = embeddings.shape[-1], len(self.branches)
        if shapes != [(count, branches), (graph.num_nodes, dim), *[(count, dim)] * branches]:
            raise UsageError("a layout needs a width and a vector for each user and branch")
        hidden = blocked_rows(graph, blocked, count)
        hidden = hidden.masked_fill(hidden >= graph.num_nodes, -1)
        closed, zeroed = (hidden, hidden[:, :0]) if remove_blocked else (hidden[:, :0], hidden)
        backend, embeddings = kernels.for_device(graph.device), embeddings.detach().float()

        start = torch.arange(count, device=graph.device), node_numbers(graph, USER, users)[:, None]
        reached, output, none = {ROOT: start}, closed, start[0][:0]
        found = [(none, none, start[1].new_empty((0, MAX_HOPS + 1)), none)]
        planned = {ROOT: torch.ones_like(start[0])}
        # A profile uses few of the metapaths, and for one user the calls cost more than the search.
        used = (widths > 0).any(0).tolist()
        for number, branch in enumerate(self.branches):
            if not used[number] or branch.parent not in reached:
                continue
            is_leaf, (queries, paths) = branch.leaf is not None, reached[branch.parent]
            width = widths[:, number].clamp(min=0)
            planned[number] = planned[branch.parent] * width
            if not trial:
                width = planned[number] // torch.bincount(queries, minlength=count).clamp(min=1)
            wanted = width[queries]
            queries, paths, wanted = queries[wanted > 0], paths[wanted > 0], wanted[wanted > 0]
            slots = offsets(wanted)
            chosen = paths.new_full((int(slots[-1]),), -1)
            backend.choose_neighbours(
                graph.csr,
                graph.number(branch.prefix[-1]),
                paths,
                offsets(torch.bincount(queries, minlength=count)),
                slots,
                vectors[number].detach().float().contiguous(),
                embeddings.contiguous(),
                (output if is_leaf else closed).contiguous(),
                zeroed.contiguous(),
                is_leaf,
                chosen,
            )
            rows, chosen = torch.repeat_interleave(wanted)[chosen >= 0], chosen[chosen >= 0]
            queries, paths = queries[rows], torch.cat([paths[rows], chosen[:, None]], 1)
            reached[number] = queries, paths
            if branch.leaf is not None:
                nodes = pad(paths, (0, MAX_HOPS + 1 - paths.shape[1]), value=-1)
                found.append((queries, torch.full_like(queries, branch.leaf), nodes, chosen.long()))
                if not trial:
                    output = torch.cat([output, padded_rows(queries, chosen, count)], 1)
        return Found(*map(torch.cat, zip(*found, strict=True)))
