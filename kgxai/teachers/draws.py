"""Random draws for PGPR's training. On the CPU, a random number for each cell costs most of all."""

import torch
from torch import Tensor

_LEVELS = 2**16


def survivors(like: Tensor, share: float) -> Tensor:
    """Return ones of this shape, each of which is 0 instead with the chance `share`."""
    if like.device.type != "cpu":
        return torch.rand(like.shape, device=like.device).ge_(share)
    bits = torch.empty(-(-like.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    bar = min(round(share * _LEVELS), _LEVELS - 1) - _LEVELS // 2
    return bits.view(torch.int16)[: like.numel()].view(like.shape).float().ge_(bar)


def draw_columns(chances: Tensor) -> Tensor:
    """Draw [rows, 1] columns in proportion to `chances`, and never one whose chance is 0."""
    if chances.device.type != "cpu":  # where a running sum need not be monotone
        return torch.multinomial(chances, 1)
    sums = chances.cumsum(1)
    points = torch.rand(len(sums), 1) * sums[:, -1:]  # which rounds to less than the total
    # A policy that has diverged gives NaN, which the training loop reports from the gradients.
    return torch.searchsorted(sums, points, right=True).clamp(max=sums.shape[1] - 1)
