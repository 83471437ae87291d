"""Ridge regression from users' past items to their scores in a few directions."""

from itertools import product

import torch
from torch import Tensor

from kgxai.core.solving import conjugate_gradient
from kgxai.graphs.messages import Links

# γ and λ, which are tried in turn.
_LENGTH_POWERS, _PENALTIES = (0.0, 0.5, 1.0), (0.1, 1.0, 10.0, 100.0, 1000.0)
_SHARED = 0.1  # of the penalty, on the part that all items share
_TRIAL_RANK, _HELD_OUT_SHARE, _STEPS = 16, 0.15, 25


def least_squares(inputs: Tensor, wanted: Tensor, penalties: Tensor | float = 0.0) -> Tensor:
    """A further slight penalty, the same on each column's own scale, settles collinear inputs."""
    gram = (inputs.T @ inputs).double()
    gram.diagonal().mul_(1 + 1e-3).add_(penalties).add_(1e-30)
    return torch.linalg.solve(gram, (inputs.T @ wanted).double()).float()


class LatentFit:
    """Finds p from the users' scores in the directions q, as p = q·A plus each item's own part."""

    def __init__(self, past: Links, weights: Tensor, targets: Tensor) -> None:
        self._past, self._targets = past, targets
        self._weights = weights / weights.square().mean().sqrt().clamp(min=1e-30)
        self._lengths = past.degrees("head").clamp(min=1).float()

    def choose(self, wanted: Tensor) -> tuple[float, float, float | None]:
        """Return the γ and λ that fit users who are kept out best, and the R² on those."""
        held = torch.rand(len(wanted)).to(wanted.device) < _HELD_OUT_SHARE
        if held.sum() < 2 or held.all():
            return _LENGTH_POWERS[0], _PENALTIES[1], None
        wanted = wanted[:, :: max(1, wanted.shape[1] // _TRIAL_RANK)]
        trial, errors = LatentFit(self._past, self._weights * ~held, self._targets), {}
        for power, penalty in product(_LENGTH_POWERS, _PENALTIES):
            sources, offset = trial.solve(wanted, power, penalty)
            sums = self._past.send(sources, self._past.values, "head")
            rest = wanted - offset - sums * self._lengths[:, None] ** -power
            errors[power, penalty] = (rest * self._weights[:, None])[held].square().sum().item()
        best, total = min(errors, key=errors.__getitem__), (wanted * self._weights[:, None])[held]
        return *best, 1 - errors[best] / total.square().sum().item() if total.any() else None

    def solve(
        self, wanted: Tensor, power: float, penalty: float, given: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return p and a constant. `given` is what other terms already add to p."""
        past, weights = self._past, self._weights[:, None]
        values = (self._weights * self._lengths**-power)[past.heads]
        wanted = wanted * weights
        if given is not None:
            wanted = wanted - past.send(given, values, "head")
        inputs = torch.cat([past.send(self._targets, values, "head"), weights], 1)
        penalty *= values.square().mean().item()
        penalties = torch.full_like(inputs[0], _SHARED * penalty)
        penalties[-1] = 0
        shared = least_squares(inputs, wanted, penalties)
        rest = past.send(wanted - inputs @ shared, values, "tail")

        squares = torch.zeros_like(rest[:, 0]).index_add_(0, past.tails, values.square())
        scale = (squares + penalty).clamp(min=1e-30).rsqrt()[:, None]

        def times(x: Tensor) -> Tensor:
            sums = past.send(past.send(x * scale, values, "head"), values, "tail")
            return (sums + penalty * x * scale) * scale

        own = conjugate_gradient(times, rest * scale, _STEPS, 0) * scale
        return self._targets @ shared[:-1] + own, shared[-1]
