"""Knowledge-graph embeddings (Ai et al. 2018): a recommender, and the ground that PGPR walks on.

A fact scores f(h, r, t) = (e_h + r) · e_t + b_rt, and a user rates an item
g(u, i) = (e_u + r_interact) · e_i. It goes by the name TransE in the PGPR literature, although it
uses a dot product where TransE uses a distance.
"""

from collections.abc import Iterator
from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import embedding, logsigmoid

from kgxai.core.protocols import Validation
from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import INTERACT, ITEM, Graph
from kgxai.teachers.losses import sampled_softmax
from kgxai.teachers.products import linear

_FACT_NEGATIVES = 5
_STEPS_PER_EPOCH = 32


class TransESettings(TrainingSettings):
    search: ClassVar = {"l2": (0.1, 0.02), "fact_weight": (0.1, 1.0)}

    dim: Width = Field(100, description="size of each embedding")
    negatives: PositiveInt = Field(1024, description="sampled items that a batch is ranked against")
    fact_weight: NonNegativeFloat = Field(0.5, description="loss weight of facts and mentions")
    l2: NonNegativeFloat = Field(0.05, description="penalty on the embeddings in a batch")
    epochs: PositiveInt = 60
    patience: PositiveInt = 4
    learning_rate: PositiveFloat = 0.01


class TransE(nn.Module):
    def __init__(self, graph: Graph, settings: TransESettings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self.nodes = nn.Parameter(torch.randn(graph.num_nodes, settings.dim).mul_(0.01))
        # A relation and its reverse share one vector: relation r has row r // 2.
        self.relations = nn.Parameter(torch.zeros(len(graph.relations) // 2, settings.dim))
        # b_rt is kept at the CSR row that t has under the reverse of r.
        self.biases = nn.Parameter(torch.zeros(len(graph.csr.indptr), 1))

    def score(self, users: Tensor) -> Tensor:
        return affinity(self.graph, self.nodes, self.relations, users)

    def fit(self, validate: Validation) -> Training:
        """Each step takes a batch of interactions and as many other edges.

        Ai et al. use one logistic loss for all relations. Here interactions use a sampled softmax
        and no bias, since g is used for ranking and has none.
        """
        facts = _Facts(self.graph)
        owners, items = self.graph.history(torch.arange(self.graph.num_users, device=facts.device))
        size = max(256, -(-len(owners) // _STEPS_PER_EPOCH))

        def losses() -> Iterator[Tensor]:
            for batch in torch.randperm(len(owners), device=facts.device).split(size):
                yield self._loss(owners[batch], items[batch], facts, size)

        return train_loop(
            "transe", self, self.settings, losses, lambda: validate(self), "validation nDCG"
        )

    def _loss(self, users: Tensor, items: Tensor, facts: "_Facts", size: int) -> Tensor:
        graph, settings = self.graph, self.settings
        rivals = torch.randperm(graph.num_items, device=graph.device)[: settings.negatives]
        rows = [users, items + graph.start[ITEM], rivals + graph.start[ITEM]]
        if len(facts) and settings.fact_weight:
            heads, relations, tails = facts.draw(size)
            rows += [heads, tails[:, 0], tails[:, 1:].flatten()]
        # One lookup, as each has a gradient as large as the whole table.
        vectors = self.nodes.index_select(0, torch.cat(rows))
        user, item, rival, *ends = vectors.split(list(map(len, rows)))
        loss = sampled_softmax(user + self.relations[0], item, rival, items, rivals)
        loss = loss + settings.l2 * (user.square() + item.square()).sum(1).mean()
        return (
            loss + settings.fact_weight * self._fact_loss(relations, tails, *ends) if ends else loss
        )

    def _fact_loss(self, relations: Tensor, tails: Tensor, *vectors: Tensor) -> Tensor:
        """`tails` is [facts, 1 + negatives], the true one first."""
        head, true, false = vectors
        query = head + embedding(relations // 2, self.relations)
        biases = embedding(self.graph.csr.row_base[relations ^ 1, None] + tails, self.biases)[
            ..., 0
        ]
        right = (true * query).sum(1) + biases[:, 0]
        wrong = (false.view(len(head), -1, head.shape[1]) * query[:, None]).sum(2) + biases[:, 1:]
        loss = -(logsigmoid(right) + logsigmoid(-wrong).sum(1)).mean()
        return loss + self.settings.l2 * (head.square() + true.square()).sum(1).mean()


def affinity(graph: Graph, nodes: Tensor, relations: Tensor, users: Tensor) -> Tensor:
    """Return g(u, i) for the users and all items."""
    items = nodes[graph.start[ITEM] : graph.start[ITEM] + graph.num_items]
    return linear(nodes[users] + relations[graph.number(INTERACT) // 2], items)


class _Facts:
    """Draws edges other than interactions, with false tails in proportion to frequency^0.75."""

    def __init__(self, graph: Graph) -> None:
        self.device = graph.device
        rows, tails, weights = [torch.empty((3, 0), dtype=torch.long)], [], []
        for relation in graph.relations[2::2]:
            edges = graph.edges(relation)
            ends = edges.head + graph.start[relation.head], edges.tail + graph.start[relation.tail]
            number = torch.full_like(edges.head, graph.number(relation))
            rows.append(torch.stack([ends[0], number, ends[1]]))
            distinct, counts = ends[1].unique(return_counts=True)
            tails.append(distinct)
            weights.append(counts.double() ** 0.75 / (counts.double() ** 0.75).sum())
        self._edges = torch.cat(rows, 1).to(self.device)
        if len(self):
            self._tails = torch.cat(tails).to(self.device)
            # The n-th relation's tails divide the interval from n to n + 1.
            self._bounds = torch.cat(weights).cumsum(0)[:-1].to(self.device)

    def __len__(self) -> int:
        return self._edges.shape[1]

    def draw(self, size: int) -> tuple[Tensor, Tensor, Tensor]:
        heads, relations, tails = self._edges[
            :, torch.randint(len(self), (size,), device=self.device)
        ]
        points = torch.rand((size, _FACT_NEGATIVES), dtype=torch.double, device=self.device)
        points = points.clamp(1e-9, 1 - 1e-9) + (relations[:, None] // 2 - 1)
        false = self._tails[torch.searchsorted(self._bounds, points)]
        return heads, relations, torch.cat([tails[:, None], false], 1)
