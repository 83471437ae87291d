"""How good a ranking is. Both take [users, k] booleans: is the item at that place held out?"""

import torch
from torch import Tensor


def hit_rate(hits: Tensor) -> Tensor:
    """HR@k: 1 for each user with at least one held-out item in their list. Higher is better."""
    return hits.any(1).double()


def ndcg(hits: Tensor, relevant: Tensor) -> Tensor:
    """nDCG@k: Σ over hits of 1 / log2(rank + 1), as a share of the most that `relevant` items give.

    >>> round(ndcg(torch.tensor([[False, True, False]]), torch.tensor([2])).item(), 6)
    0.386853
    """
    gains = 1 / torch.arange(2, hits.shape[1] + 2, dtype=torch.double, device=hits.device).log2()
    return (hits * gains).sum(1) / gains.cumsum(0)[relevant.clamp(1, len(gains)) - 1]
