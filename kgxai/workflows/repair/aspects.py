"""The fewest aspects that take an item out: every single one is tried, and then a beam of sets."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.protocols import Maskable
from kgxai.core.ranking import top_items
from kgxai.core.reasons import AspectReasons
from kgxai.graphs import ASPECT, Graph
from kgxai.workflows.repair.goal import MOST_MASKED, Credit, Fix, Goal, credited

# The aspects that cost the item most, and the sets of each size that grow.
_POOL, _BEAM = 24, {"item": 8, "user": 4}
# At user scope, so many items past the list are scored again. An item that falls below `top` of
# these is out, whatever the rest do.
_RIVALS = 200


def fix_aspects(graph: Graph, teacher: Maskable, goal: Goal, credit: Credit) -> Fix | None:
    def changes(items: Tensor, sets: Tensor) -> Tensor:
        """Return [sets, items], on top of the standing mask."""
        hidden = goal.blocked(pad(sets, (0, 0, 1, 0), value=-1)).expand(len(items), -1, -1)
        change = teacher.score_change(goal.user.expand_as(items), items, hidden).T
        return change[1:] - change[0]

    rivals = top_items(goal.scores, ~goal.rivals, goal.top + _RIVALS)[0]
    if len(rivals := rivals[rivals >= 0]) < goal.top:
        return None

    def leads(sets: Tensor) -> Tensor:
        if goal.scope == "item":
            return goal.leads(goal.scores) + changes(goal.item, sets)[:, 0]
        items = torch.cat([goal.item, rivals])
        scores = goal.scores[:, items] + changes(items, sets)
        return scores[:, 0] - scores[:, 1:].topk(goal.top).values[:, -1]

    every = torch.arange(graph.num_aspects, device=graph.device) + graph.start[ASPECT]
    losses = (-changes(goal.item, every[:, None])[:, 0]).clamp(min=0)
    pool = every[losses.topk(min(_POOL, int(losses.count_nonzero()))).indices]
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
        sets = _grown(sets[order[: _BEAM[goal.scope]]], pool)
    return None


def _grown(sets: Tensor, pool: Tensor) -> Tensor:
    """Return the distinct sets that have one more aspect of the pool.

    >>> _grown(torch.tensor([[1], [2]]), torch.tensor([1, 2, 3])).tolist()
    [[1, 2], [1, 3], [2, 3]]
    """
    row, added = (sets[:, :, None] != pool).all(1).nonzero(as_tuple=True)
    grown = torch.cat([sets[row], pool[added, None]], 1).sort().values
    return grown.unique(dim=0) if len(grown) else grown
