"""The fewest aspects that take an item out: every single one is tried, and then a beam of sets."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.protocols import Maskable
from kgxai.core.reasons import AspectReasons
from kgxai.graphs import ASPECT, Graph
from kgxai.workflows.repair.goal import MOST_MASKED, Credit, Fix, Goal, credited

# The aspects that cost the item most, and the sets of each size that grow. For all of a user's
# items, each try is a whole ranking.
_BREADTH = {"item": (24, 8), "user": (8, 1)}


def fix_aspects(graph: Graph, teacher: Maskable, goal: Goal, credit: Credit) -> Fix | None:
    def changes(sets: Tensor) -> Tensor:
        hidden = goal.blocked(pad(sets, (0, 0, 1, 0), value=-1))
        change = teacher.score_change(goal.user, goal.item, hidden[None])[0]
        return change[1:] - change[0]

    def leads(sets: Tensor) -> Tensor:
        if goal.scope == "item":
            return goal.leads(goal.scores) + changes(sets)
        return goal.leads(teacher.score(goal.user.repeat(len(sets)), goal.blocked(sets)))

    every = torch.arange(graph.num_aspects, device=graph.device) + graph.start[ASPECT]
    losses = (-changes(every[:, None])).clamp(min=0)
    count, width = _BREADTH[goal.scope]
    pool = every[losses.topk(min(count, int(losses.count_nonzero()))).indices]
    sets = pool[:, None]
    while len(sets) and sets.shape[1] <= MOST_MASKED:
        lead, order = leads(sets).sort(stable=True)
        if len(working := sets[order[lead < 0]]):
            best = working[credited(credit(), working).argmax() if len(working) > 1 else 0]
            chosen = AspectReasons.strongest(
                graph, (losses * torch.isin(every, best))[None], MOST_MASKED
            )
            return Fix(
                AspectReasons(chosen.nodes, chosen.weights, losses.sum()[None]), chosen.interior
            )
        sets = _grown(sets[order[:width]], pool)
    return None


def _grown(sets: Tensor, pool: Tensor) -> Tensor:
    """Return the distinct sets that have one more aspect of the pool.

    >>> _grown(torch.tensor([[1], [2]]), torch.tensor([1, 2, 3])).tolist()
    [[1, 2], [1, 3], [2, 3]]
    """
    row, added = (sets[:, :, None] != pool).all(1).nonzero(as_tuple=True)
    grown = torch.cat([sets[row], pool[added, None]], 1).sort().values
    return grown.unique(dim=0) if len(grown) else grown
