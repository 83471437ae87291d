"""What kgxai asks of a model. There is nothing to inherit: having the method is enough.

Users and items are tensors of rows, on the graph's device.
"""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from torch import Tensor

from kgxai.core.reasons import PathReasons, Reasons
from kgxai.graphs import Mask


@runtime_checkable
class Recommender(Protocol):
    def score(self, users: Tensor) -> Tensor:
        """Return [users, items] scores; higher ranks first."""


@runtime_checkable
class Maskable(Protocol):
    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        """Score all items, with each user's row of `blocked` nodes hidden."""

    def masked(self, mask: Mask) -> Recommender:
        """Return a view that scores as if the masked nodes were not there."""

    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """Return [pairs, masks]: how each pair's score changes under each of its masks, alone.

        `hidden` is [pairs, masks, width] node numbers, padded with -1.
        """


@runtime_checkable
class Explainer(Protocol):
    def explain(self, users: Tensor, items: Tensor, k: int) -> Reasons:
        """Return up to `k` reasons for each pair, best first."""


Tracer = Callable[[Tensor], tuple[Tensor, PathReasons]]
"""For each of [masks, width] rows of hidden nodes: all items' scores, and the paths to one item."""


@runtime_checkable
class Traceable(Protocol):
    def tracer(self, user: Tensor, item: Tensor) -> Tracer:
        """Prepare to search many times for one pair. Both tensors have one element."""


@runtime_checkable
class Probed(Protocol):
    def probed_items(self, users: Tensor) -> Tensor:
        """Return the items whose scores were read under a mask in training, padded with -1."""


Validation = Callable[[Recommender], float]
"""Rates a model on the validation part, which the model itself never sees. Higher is better."""


class ScoresOnly:
    """A teacher as a student may see it: no weights, and none of its own reasons."""

    def __init__(self, teacher: Recommender) -> None:
        self.score = lambda users: teacher.score(users).detach()
