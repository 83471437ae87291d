"""References whose reasons are past items, and their ceiling."""

from torch import Tensor

from kgxai.core.histories import Cooccurrence, PastItemExplainer, ReadsHistories
from kgxai.core.protocols import Maskable
from kgxai.graphs import ITEM, Graph
from kgxai.graphs.hashing import hash32
from kgxai.graphs.messages import Links


class SimilarItems(PastItemExplainer):
    """The past items whose users overlap most with the item's, by cosine."""

    def __init__(self, graph: Graph, seed: int = 0) -> None:
        super().__init__(graph)
        self._both = Cooccurrence(graph)

    def weigh(self, users: Tensor, items: Tensor, past: Links) -> Tensor:
        return self._both.cosine(items, past, self._both.of(items, past))


class PopularItems(PastItemExplainer):
    """The past items that most users have."""

    def __init__(self, graph: Graph, seed: int = 0) -> None:
        super().__init__(graph)
        self._counts = self.histories.degrees("tail").float()

    def weigh(self, users: Tensor, items: Tensor, past: Links) -> Tensor:
        return self._counts[past.tails]


class RandomItems(PastItemExplainer):
    def __init__(self, graph: Graph, seed: int = 0) -> None:
        super().__init__(graph)
        self.seed = seed

    def weigh(self, users: Tensor, items: Tensor, past: Links) -> Tensor:
        return (hash32(self.seed, users[past.heads], items[past.heads], past.tails) + 1) / 2**32


class LeaveOneOut(PastItemExplainer):
    """Removes each past item in turn. Its weight is the score that the item loses."""

    def __init__(self, graph: Graph, teacher: Maskable) -> None:
        super().__init__(graph)
        self._teacher = teacher

    def weigh(self, users: Tensor, items: Tensor, past: Links) -> Tensor:
        teacher = self._teacher
        if self.visited and isinstance(teacher, ReadsHistories):
            teacher = teacher.visited_by(self.histories.tails)
        hidden = (past.tails + self.graph.start[ITEM])[:, None, None]
        return -teacher.score_change(users[past.heads], items[past.heads], hidden)[:, 0]
