"""Choosing the next masked query about each user's paths.

A pair has thousands of paths, so masking one at a time would learn next to nothing. A mask hides
many nodes at once, about half of the likely ones, and one answer then tells on the whole list.
"""

import torch
from torch import Tensor

from kgxai.graphs.segments import segment_top
from kgxai.students.route_belief import Belief

# The masks tried hide these shares of the nodes that mostly come first in a path, and last.
_RATES = (
    (0, 0.5, 0, 0.3, 0, 0.15, 0.25, 0.12) * 2,
    (0.5, 0, 0.35, 0, 0.5, 0.35, 0.25, 0.12) * 2,
)
_LEAST_SHARE, _LEAST_PROMISE = 0.003, 1e-4
# An item counts by its rank to these powers: in a large mask, and in a check of one path.
_FOCUS, _CHECK_FOCUS = -0.5, -1.5


def next_masks(belief: Belief, top: int, check: bool) -> Tensor:
    """Return `user << 32 | node` for all that is to be hidden. Each user has `top` pairs in a row.

    With `check`, a user's mask is one path, if any might drop its item further than those tried.
    """
    routes, (shares, chances) = belief.routes, belief.posterior()
    ranks = torch.arange(len(routes.users), device=shares.device) % top + 1
    owner = torch.searchsorted(routes.users[::top].contiguous(), belief.nodes >> 32)
    hidden = _most_telling(belief, shares, chances, ranks**_FOCUS, owner, top)
    if check and len(shares):
        promise = belief.promise(shares, chances) * ranks[routes.pair] ** _CHECK_FOCUS
        best = segment_top(promise, routes.paths.counts.view(-1, top).sum(1), 1)[:, 0]
        worthwhile = (best >= 0) & (promise[best] > _LEAST_PROMISE)
        hidden &= ~worthwhile[owner]
        hidden[belief.node_of[routes.stops[1][:, best[worthwhile]]]] = True
    return belief.nodes[hidden]


def _most_telling(
    belief: Belief, shares: Tensor, chances: Tensor, weights: Tensor, owner: Tensor, top: int
) -> Tensor:
    """Draw some masks, and keep each user's with the most mutual information over their list."""
    through = belief.routes.through(shares)
    likely = (through.amax(0) > _LEAST_SHARE).nonzero()[:, 0]
    through, pair = through[:, likely], belief.routes.stops[0][likely] >> 32
    nodes, node = belief.node_of[likely].unique(return_inverse=True)
    as_first, as_last = through.new_zeros((2, len(nodes))).index_add_(1, node, through)
    rates = shares.new_tensor(_RATES)[(as_last > as_first).long()]
    masks = torch.rand_like(rates) < rates  # [nodes, masks]
    covered = rates.new_zeros((2, len(chances), rates.shape[1]))
    first, last = covered.index_add_(1, pair, through[..., None] * masks[node]).clamp(max=1)
    roles = torch.stack([(1 - first) * (1 - last), first * (1 - last), last], 2)
    information = _entropy(roles @ chances) - (roles @ _entropy(chances)[..., None])[..., 0]
    best = (information * weights[:, None]).view(-1, top, rates.shape[1]).sum(1).argmax(1)
    hidden = torch.zeros_like(owner, dtype=torch.bool)
    hidden[nodes] = masks.gather(1, best[owner[nodes], None])[:, 0]
    return hidden


def _entropy(chances: Tensor) -> Tensor:
    return torch.special.entr(chances.clamp(min=0)).sum(-1)
