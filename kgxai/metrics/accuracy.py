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


def by_chance(candidates: Tensor, reachable: Tensor, relevant: Tensor, k: int) -> dict[str, Tensor]:
    """Return the HR@k and nDCG@k that each user can expect of a random order of their candidates.

    Of their `relevant` held-out items, `reachable` are among the candidates.

    >>> one = torch.tensor([1])
    >>> by_chance(torch.tensor([4]), one, one, k=1)["hr"].item()
    0.25
    """
    places = torch.arange(min(k, int(candidates.max()) or 1), device=candidates.device)
    left = (candidates[:, None] - places).double()
    missed = torch.where(left > 0, 1 - reachable[:, None] / left, 1).clamp(min=0).prod(1)
    share = (left > 0) * (reachable / candidates.clamp(min=1))[:, None]
    return {"hr": 1 - missed, "ndcg": ndcg(share, relevant)}
