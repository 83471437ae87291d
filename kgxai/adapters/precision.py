"""Scores are held in 32 bits. A saturated probability would then tie with its neighbours."""

import torch
from torch import Tensor

_BEST = 256  # of a row's scores, whose order is kept


def kept_apart(rising: Tensor, groups: Tensor) -> Tensor:
    """Round 64-bit values that rise within each run of `groups`, and keep those that differ apart.

    Where rounding merges two, the higher moves up by the least step that 32 bits have.

    >>> values = torch.tensor([1, 1, 1 + 1e-12, 0], dtype=torch.double)
    >>> found = kept_apart(values, torch.tensor([0, 0, 0, 1]))
    >>> (found.diff() > 0).tolist(), found[[0, 3]].tolist()
    ([False, True, False], [1.0, 0.0])
    """
    bits = rising.float().view(torch.int32).long()
    # Floats are in the order of their bits, apart from the sign.
    places = torch.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
    steps = torch.cat([bits[:1] * 0, (rising[1:] > rising[:-1]).cumsum(0)])
    shift = (groups << 34) - steps
    places = (places + shift).cummax(0).values - shift
    return torch.where(places < 0, -places - 2**31, places).int().view(torch.float32)


def single_rows(scores: Tensor) -> Tensor:
    """Return [rows, items] scores in 32 bits, with each row's best items in the same order."""
    if scores.dtype != torch.double:
        return scores.float()
    best, columns = (t.flip(1) for t in scores.topk(min(_BEST, scores.shape[1])))
    rows = torch.arange(len(best), device=best.device).repeat_interleave(best.shape[1])
    return scores.float().scatter_(1, columns, kept_apart(best.flatten(), rows).view_as(best))
