"""Metrics for reasons made of past items (Barkan et al. 2024, as Baklanov et al. 2025 refine them).

The k best past items are removed, or kept alone, for k = 1 to 5. Each metric is the mean over k.
"""

import torch
from torch import Tensor

MOST_REMOVED = 5
LOWER_IS_BETTER = ("pos", "cdcg", "deletion")


def removal_metrics(
    score: Tensor, without: Tensor, only: Tensor, ranks: Tensor, top: int
) -> dict[str, Tensor]:
    """Return each pair's POS@top, CDCG, DEL and INS. Lower is better, except for INS.

    `score` is [pairs]. `without` and `only` are its [pairs, k] values under each mask, and `ranks`
    the item's ranks without those past items. A ratio to a score of 0 or less is NaN.

    >>> cells = [[[1.0, 0.0]], [[1.0, 2.0]], [[3, 15]]]
    >>> found = removal_metrics(torch.tensor([2.0]), *map(torch.tensor, cells), top=10)
    >>> {name: value.item() for name, value in found.items()}
    {'pos': 0.5, 'cdcg': 0.375, 'deletion': 0.25, 'insertion': 0.75}
    """
    score = score.double().where(score > 0, torch.nan)
    return {
        "pos": (ranks <= top).double().mean(1),
        "cdcg": (1 / torch.log2(ranks.double() + 1)).mean(1),
        "deletion": without.double().mean(1) / score,
        "insertion": only.double().mean(1) / score,
    }
