"""Measuring a recommender against held-out interactions."""

import torch
from torch import Tensor

from kgxai.core.dataset import Dataset, Split
from kgxai.core.protocols import Recommender, Validation
from kgxai.core.ranking import sample_users, scores_of, top_items, user_batches
from kgxai.metrics.accuracy import hit_rate, ndcg

_VALIDATION_USERS, _VALIDATION_TOP = 3000, 20


def users_with(dataset: Dataset, split: Split) -> Tensor:
    """Return the users who have an interaction in this part."""
    return dataset.held_out[split].counts.nonzero()[:, 0]


def accuracy(dataset: Dataset, split: Split, users: Tensor, top: Tensor) -> dict[str, Tensor]:
    """Return each user's HR and nDCG for their list `top`; NaN if they have no such part."""
    held_out = dataset.held_out[split]
    hits = held_out.contains(users, top)
    values = {"hr": hit_rate(hits), "ndcg": ndcg(hits, held_out.counts[users])}
    return {
        name: v.masked_fill(held_out.counts[users] == 0, torch.nan) for name, v in values.items()
    }


def validation_ndcg(dataset: Dataset) -> Validation:
    """Return what stops a teacher's training: its nDCG@20 on a fixed sample of users."""
    graph = dataset.graph
    sample = sample_users(users_with(dataset, "valid"), _VALIDATION_USERS)

    def validate(model: Recommender) -> float:
        values = []
        for users in user_batches(graph, sample):
            scores = scores_of(model, graph, users)
            top = top_items(scores, dataset.seen(users, "valid"), _VALIDATION_TOP)
            values.append(accuracy(dataset, "valid", users, top)["ndcg"])
        return torch.cat(values).mean().item() if values else torch.nan

    return validate
