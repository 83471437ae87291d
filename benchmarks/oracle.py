"""Slow, wide searches for any mask of up to five reasons that meets a goal at item scope.

They share no search with kgxai's repair, and try hundreds of times as many masks.
"""

from itertools import combinations
from typing import Any

import torch

from kgxai.graphs import ASPECT, Graph
from kgxai.workflows.repair.goal import Goal

_EXHAUSTIVE, _WIDE, _DRAWS = 16, 64, 2000
_MASKS = 250  # of each size, for paths


def fewest_aspects(graph: Graph, teacher: Any, goal: Goal) -> int | None:
    """Try every set among the 16 aspects that cost the item most, and random ones among 64."""
    room = goal.leads(goal.scores)
    every = torch.arange(graph.num_aspects) + graph.start[ASPECT]
    order = every[teacher.score_change(goal.user, goal.item, every[None, :, None])[0].argsort()]
    for size in range(1, 6):
        places = torch.tensor(list(combinations(range(min(_EXHAUSTIVE, len(order))), size)))
        drawn = torch.rand(_DRAWS, min(_WIDE, len(order))).topk(size).indices
        sets = order[torch.cat([places, drawn])]
        if (room + teacher.score_change(goal.user, goal.item, sets[None]) < 0).any():
            return size
    return None


def fewest_paths(teacher: Any, goal: Goal) -> int | None:
    """Search again after every reason, and branch on each standing path, whole and by node."""
    trace, masks = teacher.tracer(goal.user, goal.item), [frozenset[int]()]
    for size in range(6):
        scores, paths = trace(torch.tensor([[*m] + [-1] * (10 - len(m)) for m in masks]))
        if (goal.leads(scores) < 0).any():
            return size
        left: dict[frozenset[int], int] = {}
        for mask, inner in zip(masks, paths.interior.tolist(), strict=True):
            standing = [frozenset(nodes) - {-1} for nodes in inner if nodes[0] >= 0]
            if not standing:  # an item that is not reached has its lowest score
                return None
            for cut in {*standing, *(frozenset([node]) for path in standing for node in path)}:
                left[mask | cut] = sum(path.isdisjoint(cut) for path in standing)
        if not left:
            return None
        masks = sorted(left, key=lambda mask: (left[mask], hash(mask)))[:_MASKS]
    return None
