"""Whether a set of reasons is necessary and sufficient for a recommendation (Tan et al. 2021)."""

from torch import Tensor


def necessity(ranks_without: Tensor, k: int) -> float | None:
    """PN: the share of items that leave the top `k` once their reasons are masked for all items.

    >>> import torch
    >>> necessity(torch.tensor([3, 21, 40, 20]), k=20)
    0.5
    """
    return (ranks_without > k).double().mean().item() if len(ranks_without) else None


def sufficiency(ranks_with_only: Tensor, k: int) -> float | None:
    """PS: the share of items that stay in the top `k` once all but their reasons are masked."""
    left = necessity(ranks_with_only, k)
    return None if left is None else 1 - left


def f_ns(pn: float | None, ps: float | None) -> float | None:
    """F_NS: the harmonic mean of PN and PS. Higher is better for all three.

    >>> f_ns(1.0, 0.25)
    0.4
    """
    if pn is None or ps is None:
        return None
    return 2 * pn * ps / (pn + ps) if pn + ps else 0.0
