"""CAFE's user profile: how many paths each user gets along each metapath."""

import torch
from torch import Tensor

from kgxai.graphs import INTERACT, ITEM, Graph, sample_paths
from kgxai.graphs.csr import expand, offsets
from kgxai.graphs.layout import Layout

_ITEMS, _PATHS_PER_METAPATH = 5, 50
_TRIAL_PATHS = 20
# Users counted at once. Each has thousands of paths, which on the CPU should stay in the cache.
_USERS = {"cpu": 128, "cuda": 2**16}


def path_counts(graph: Graph, users: Tensor) -> Tensor:
    """Return [users, metapaths]: the mean number of first hops that lead on to an own item.

    It is taken over up to 5 of a user's items, spread evenly, and about 50 paths along each
    metapath. As in the authors' code, an item also leads to itself by `interact,r,rev_r`.
    """
    parts = users.split(_USERS[graph.device.type])
    return torch.cat([_path_counts(graph, part) for part in parts])


def _path_counts(graph: Graph, users: Tensor) -> Tensor:
    sizes = graph.csr.degrees(users, graph.number(INTERACT))
    taken = sizes.clamp(max=_ITEMS)
    owner, place = expand(taken)
    items = graph.history(users)[1][offsets(sizes)[owner] + place * sizes[owner] // taken[owner]]
    kinds = len(graph.metapaths)
    paths = sample_paths(graph, users[owner], items, _PATHS_PER_METAPATH * kinds)
    cells = torch.repeat_interleave(paths.counts).mul_(kinds).add_(paths.metapaths)
    first_hops = _distinct(cells.mul_(2**32).add_(paths.nodes[:, 1])) >> 32
    counts = torch.bincount(first_hops, minlength=len(items) * kinds).view(-1, kinds)
    for number, (first, second, *rest) in enumerate(graph.metapaths):
        if first == INTERACT and rest == [second.reverse]:
            counts[:, number] += (
                graph.csr.degrees(items + graph.start[ITEM], graph.number(second)) > 0
            )
    totals = counts.new_zeros((len(users), kinds)).index_add_(0, owner, counts)
    # The authors round down. In a sparse graph that leaves most metapaths with no path at all.
    return -(-totals // taken.clamp(min=1)[:, None])


def _distinct(keys: Tensor) -> Tensor:
    """`keys.unique()`, which on the CPU is several times slower than sorting in place by NumPy."""
    if keys.device.type != "cpu":
        return keys.unique()
    keys.numpy().sort()
    return keys.unique_consecutive()


def trial_widths(layout: Layout, users: Tensor) -> Tensor:
    """Return widths that decode about 20 paths along each metapath: (20, 1, 1) where they can."""
    graph = layout.graph
    widths = users.new_ones((len(users), len(layout.branches)))
    for number, branch in enumerate(layout.branches):
        if len(branch.prefix) == 1:
            widths[:, number] = _TRIAL_PATHS
        elif len(branch.prefix) == 2:
            first = graph.csr.degrees(users, graph.number(branch.prefix[0])).clamp(min=1)
            widths[:, number] = torch.where(first < _TRIAL_PATHS, _TRIAL_PATHS // first + 1, 1)
    return widths


def hand_out(values: Tensor, caps: Tensor, budget: int) -> Tensor:
    """Give each user's metapaths, by falling value, their cap or what is left of the budget.

    >>> hand_out(torch.tensor([[-3.0, -1.0, -2.0]]), torch.tensor([[5, 4, 2]]), 8).tolist()
    [[2, 4, 2]]
    """
    order = values.argsort(dim=1, descending=True, stable=True)
    # A metapath whose trial found no path would only narrow its siblings' first hop.
    wanted = (caps * values.isfinite()).gather(1, order)
    left = (budget - wanted.cumsum(1) + wanted).clamp(min=0)
    return torch.zeros_like(wanted).scatter_(1, order, torch.minimum(wanted, left))
