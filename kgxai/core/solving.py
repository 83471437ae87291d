"""Many small linear systems at once, where forming their matrices would cost too much."""

from collections.abc import Callable

import torch
from torch import Tensor


def conjugate_gradient(
    times: Callable[[Tensor], Tensor], wanted: Tensor, steps: int, axis: int
) -> Tensor:
    """Solve times(x) = wanted for each vector along `axis`. `times` is positive definite.

    >>> matrix = torch.tensor([[2.0, 1.0], [1.0, 2.0]])
    >>> conjugate_gradient(lambda x: x @ matrix, torch.tensor([[4.0, 5.0]]), 2, 1).round().tolist()
    [[1.0, 2.0]]
    """
    found, rest, direction = torch.zeros_like(wanted), wanted, wanted
    size = rest.square().sum(axis, True)
    for _ in range(steps):
        product = times(direction)
        step = size / (direction * product).sum(axis, True).clamp(min=1e-30)
        found, rest = found + step * direction, rest - step * product
        size, before = rest.square().sum(axis, True), size
        direction = rest + size / before.clamp(min=1e-30) * direction
    return found
