"""The test of scrutability: mask the best reason of each bad recommendation, and re-rank."""

from torch import Tensor

from kgxai.core.dataset import Dataset, Split
from kgxai.core.protocols import Maskable
from kgxai.core.ranking import scores_of, top_items
from kgxai.core.reasons import PathReasons
from kgxai.errors import UsageError
from kgxai.graphs import Mask
from kgxai.metrics.scrutability import position_change
from kgxai.workflows.accuracy import users_with

FAILURE_TOP = 3


class Failures:
    """The items in a batch of users' top 3 that are not among their held-out items."""

    def __init__(self, dataset: Dataset, split: Split, users: Tensor, scores: Tensor) -> None:
        self._graph, self._batch, self._scores = dataset.graph, users, scores
        self._seen = dataset.seen(users, split)
        self._top = top_items(scores, self._seen, FAILURE_TOP)
        self._failed = (self._top >= 0) & ~dataset.held_out[split].contains(users, self._top)
        owner, place = self._failed.nonzero(as_tuple=True)
        self.users, self.items, self.ranks = users[owner], self._top[owner, place], place + 1

    def falls(self, teacher: Maskable, reasons: PathReasons) -> Tensor:
        """Return the places that each item loses when its best reason is masked, for it alone."""
        mask = Mask.of(self.users, self.items, reasons.interior[:, 0])
        after = scores_of(teacher.masked(mask), self._graph, self._batch)
        return position_change(self._scores, after, self._seen, self._top)[self._failed]


def evaluated_users(dataset: Dataset, split: Split) -> Tensor:
    users = users_with(dataset, split)
    if not len(users):
        raise UsageError(
            f"no user in the graph has a {split} interaction, so no recommendation can be judged; "
            f"mark some rows {split} in the split column, or remove that column, and build again"
        )
    return users
