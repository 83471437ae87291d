"""How closely a student ranks like its teacher. Higher is better for both."""

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor


def item_overlap(teacher: Tensor, student: Tensor) -> Tensor:
    """AIO (Xu et al. 2023): how many items two [users, k] lists share; -1 is padding.

    >>> item_overlap(torch.tensor([[1, 2, 3]]), torch.tensor([[3, 4, 1]])).tolist()
    [2.0]
    """
    shared = (teacher[:, :, None] == student[:, None, :]).any(2) & (teacher >= 0)
    return shared.sum(1).double()


def spearman(teacher: Tensor, student: Tensor, seen: Tensor) -> Tensor:
    """Spearman's ρ over each user's unseen items, with average ranks for ties.

    It is NaN for a user whose scores are all equal on either side.
    """
    candidates = ~seen.cpu().numpy()
    middle = (candidates.sum(1, keepdims=True) + 1) / 2
    # Seen items are put last, where they leave the other ranks alone.
    first, second = (
        (rankdata(np.where(candidates, scores.cpu().numpy(), np.inf), axis=1) - middle) * candidates
        for scores in (teacher, student)
    )
    covariance = torch.tensor((first * second).sum(1))
    return covariance / torch.tensor((first**2).sum(1) * (second**2).sum(1)).sqrt()
