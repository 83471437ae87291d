"""What a repair has to achieve, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from kgxai.core.reasons import Reasons
from kgxai.workflows.feedback.store import Scope

MOST_MASKED = 5  # reasons in one repair


@dataclass(frozen=True)
class Goal:
    """One item is to fall below its `top`-th rival in one user's ranking."""

    user: Tensor  # [1]
    item: Tensor  # [1]
    top: int
    scope: Scope
    scores: Tensor  # [1, items] as they stand
    rivals: Tensor  # [1, items] whether each competes with it
    standing: Tensor  # [1, n] nodes that are already masked for all of the user's items

    def blocked(self, nodes: Tensor) -> Tensor:
        """Add the standing nodes to each of [masks, width] rows."""
        return torch.cat([nodes, self.standing.expand(len(nodes), -1)], 1)

    def leads(self, scores: Tensor) -> Tensor:
        """Return the item's lead over its `top`-th rival, from [masks, items] scores."""
        others = (scores if self.scope == "user" else self.scores).where(self.rivals, -torch.inf)
        return scores[:, self.item[0]] - others.topk(min(self.top, others.shape[1])).values[:, -1]


@dataclass(frozen=True)
class Fix:
    """One pair's reasons, padded to `MOST_MASKED`, and which of their nodes are masked."""

    reasons: Reasons
    nodes: Tensor  # shaped like `reasons.interior`, with -1 for a node that stays


Credit = Callable[[], Reasons]
"""Gives the explainer's reasons for the pair. They decide between sets that are equally small."""


def credited(reasons: Reasons, masks: Tensor) -> Tensor:
    """Return the weight of the pair's reasons that each of [masks, width] rows of nodes hides."""
    return torch.stack([reasons.weights[reasons.using(mask[None])].sum() for mask in masks])
