"""The test of scrutability: mask the best reason of each bad recommendation, and re-rank."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.dataset import Dataset, Split
from kgxai.core.protocols import Maskable
from kgxai.core.ranking import ranks_of, top_items
from kgxai.core.reasons import Reasons
from kgxai.errors import UsageError
from kgxai.metrics.scrutability import position_change
from kgxai.workflows.accuracy import users_with
from kgxai.workflows.registry import entry_of

FAILURE_TOP = 3


class Failures:
    """The items in a batch of users' top 3 that are not among their held-out items.

    Items that are `skipped` keep their places, and the three best of the others are taken.
    """

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        users: Tensor,
        scores: Tensor,
        skipped: Tensor | None = None,
    ) -> None:
        self._scores, self._seen = scores, dataset.seen(users, split)
        closed = self._seen if skipped is None else self._seen | skipped
        self._top = top_items(scores, closed, FAILURE_TOP)
        self._failed = (self._top >= 0) & ~dataset.held_out[split].contains(users, self._top)
        self.owner = self._failed.nonzero()[:, 0]
        self.users, self.items = users[self.owner], self._top[self._failed]
        self._ranks = ranks_of(scores, self._seen, self._top)
        self.ranks = self._ranks[self._failed]

    def among(self, lists: Tensor) -> Tensor:
        """Tell for each entry of the batch's [users, k] best items whether it is a failure case."""
        return pad(self._failed, (0, lists.shape[1] - self._failed.shape[1]))

    def falls(self, teacher: Maskable, reasons: Reasons) -> Tensor:
        """Return the places that each item loses when its best reason is masked, for it alone."""
        change = teacher.score_change(self.users, self.items, reasons.interior[:, :1])[:, 0]
        after = self._scores.index_put((self.owner, self.items), change, accumulate=True)
        places = position_change(self._scores, after, self._seen, self._top, self._ranks)
        return places[self._failed]


def evaluated_users(dataset: Dataset, split: Split, teacher: str | None = None) -> Tensor:
    """A live model is best explained with nothing held out. All its top-3 items are then cases."""
    users = users_with(dataset, split)
    if not len(users) and teacher and entry_of(teacher).kind == "items":
        return torch.arange(dataset.graph.num_users, device=users.device)
    if not len(users):
        raise UsageError(
            f"no user in the graph has a {split} interaction, so no recommendation can be judged; "
            f"hold some out, with the split column or the setting `{split}`, and build again"
        )
    return users
