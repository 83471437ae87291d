"""What a factory is given to train its model on."""

from dataclasses import dataclass

from scipy.sparse import csr_matrix

from kgxai.core.histories import as_matrix, training_histories
from kgxai.graphs import ITEM, USER, Graph


@dataclass(frozen=True)
class TrainingData:
    """`interactions` is [users, items], with a 1 for each training interaction and no other."""

    interactions: csr_matrix
    user_ids: list[str]
    item_ids: list[str]
    graph: Graph

    @classmethod
    def of(cls, graph: Graph) -> "TrainingData":
        users, items = (graph.ids[kind].ids.tolist() for kind in (USER, ITEM))
        return cls(as_matrix(training_histories(graph)), users, items, graph)
