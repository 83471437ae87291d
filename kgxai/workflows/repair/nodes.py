"""The fewest single nodes that take an item out: each one is tried, and then a beam of sets."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.protocols import Maskable
from kgxai.core.ranking import top_items
from kgxai.core.reasons import AspectReasons, ItemReasons, PathReasons
from kgxai.graphs import ASPECT, ITEM, Graph
from kgxai.workflows.repair.goal import MOST_MASKED, Credit, Fix, Goal, credited

# The nodes that cost the item most, and the sets of each size that grow.
_POOL, _BEAM = 24, {"item": 8, "user": 4}
# At user scope, so many items past the list are scored again. An item that falls below `top` of
# these is out, whatever the rest do.
_RIVALS = 200

# The chosen nodes and the score that each costs alone, largest first; and the sum over all nodes.
_Found = tuple[Tensor, Tensor, Tensor]


def fix_aspects(graph: Graph, teacher: Maskable, goal: Goal, credit: Credit) -> Fix | None:
    every = torch.arange(graph.num_aspects, device=graph.device) + graph.start[ASPECT]
    return _as_fix(AspectReasons, _fewest(teacher, goal, every, credit))


def fix_past_items(graph: Graph, teacher: Maskable, goal: Goal, credit: Credit) -> Fix | None:
    every = graph.history(goal.user)[1] + graph.start[ITEM]
    return _as_fix(ItemReasons, _fewest(teacher, goal, every, credit))


def fix_path_nodes(graph: Graph, teacher: Maskable, goal: Goal, paths: PathReasons) -> Fix | None:
    """Mask single nodes of one pair's `paths`. Each is shown on the first path that has it."""
    inner = paths.interior[0]
    found = _fewest(teacher, goal, inner[inner >= graph.start[ITEM]].unique(), lambda: paths)
    if found is None:
        return None
    nodes, losses, total = found
    rows = (inner[:, :, None] == nodes).any(1).byte().argmax(0)
    shown = PathReasons.strongest(
        paths.nodes[0, rows],
        paths.relations[0, rows],
        losses / total,
        rows.new_tensor([len(rows)]),
        MOST_MASKED,
    )
    own = pad(nodes, (0, MOST_MASKED - len(nodes)), value=-1)[:, None]
    return Fix(shown, shown.interior.masked_fill(shown.interior != own, -1))


def _as_fix(kind: type[AspectReasons | ItemReasons], found: _Found | None) -> Fix | None:
    if found is None:
        return None
    more = 0, MOST_MASKED - len(found[0])
    reasons = kind(pad(found[0], more, value=-1)[None], pad(found[1], more)[None], found[2][None])
    return Fix(reasons, reasons.interior)


def _fewest(teacher: Maskable, goal: Goal, every: Tensor, credit: Credit) -> _Found | None:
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

    losses = (-changes(goal.item, every[:, None])[:, 0]).clamp(min=0)
    pool = every[losses.topk(min(_POOL, int(losses.count_nonzero()))).indices]
    sets = pool[:, None]
    while len(sets) and sets.shape[1] <= MOST_MASKED:
        lead, order = leads(sets).sort(stable=True)
        if len(working := sets[order[lead < 0]]):
            best = working[credited(credit(), working).argmax() if len(working) > 1 else 0]
            chosen = torch.isin(every, best)
            lost, order = losses[chosen].sort(descending=True, stable=True)
            return every[chosen][order], lost, losses.sum()
        sets = _grown(sets[order[: _BEAM[goal.scope]]], pool)
    return None


def _grown(sets: Tensor, pool: Tensor) -> Tensor:
    """Return the distinct sets that have one more node of the pool.

    >>> _grown(torch.tensor([[1], [2]]), torch.tensor([1, 2, 3])).tolist()
    [[1, 2], [1, 3], [2, 3]]
    """
    row, added = (sets[:, :, None] != pool).all(1).nonzero(as_tuple=True)
    grown = torch.cat([sets[row], pool[added, None]], 1).sort().values
    return grown.unique(dim=0) if len(grown) else grown
