"""The path teachers' random choices in training.

On the CPU torch's generator makes one number at a time, which would take a third of a step. These
have the same distributions from fewer and cheaper bits, and still follow torch's seed.
"""

import numpy as np
import torch
from torch import Tensor, nn

from kgxai.core.runtime import draw_seed


def survivors(like: Tensor, dropped: float) -> Tensor:
    """Return a tensor of that shape with 0 at a random share `dropped` of its places, else 1."""
    if like.device.type != "cpu":
        return torch.rand_like(like).ge_(dropped)
    count = like.numel()
    bits = np.random.SFC64(draw_seed()).random_raw(-(-count // 4)).view(np.uint16)[:count]
    return torch.from_numpy((bits >= int(dropped * 2**16)).astype(np.float32)).view(like.shape)


class Dropout(nn.Dropout):
    def forward(self, features: Tensor) -> Tensor:
        if not self.training or features.device.type != "cpu":
            return super().forward(features)
        return features * survivors(features, self.p).div_(1 - self.p)


def draw_columns(chances: Tensor) -> Tensor:
    """Return [rows, 1]: a column for each row, drawn with these chances."""
    if chances.device.type != "cpu":  # a parallel sum may rise, by rounding, where a chance is 0
        return torch.multinomial(chances, 1)
    sums = chances.cumsum(1)
    marks = (1 - torch.rand(len(sums), 1)) * sums[:, -1:]  # in (0, total]
    return (sums < marks).sum(1, keepdim=True)
