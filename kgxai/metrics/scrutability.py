"""Whether masking an item's reason makes the teacher rank it lower."""

from torch import Tensor

from kgxai.core.ranking import ranks_of


def position_change(
    before: Tensor, after: Tensor, seen: Tensor, items: Tensor, ranks: Tensor | None = None
) -> Tensor:
    """Return new rank - old rank of [users, k] items, given the scores before and after masking.

    APC (Xu et al. 2023, eq. 14) is its mean over the failure cases. Higher is better. All of a
    user's masks are in place at once, so an item can rise past another that fell further.
    A caller that has the old `ranks` saves a pass over `before` by giving them.
    """
    old = ranks_of(before, seen, items) if ranks is None else ranks
    return ranks_of(after, seen, items) - old
