"""A2CF's first stage: embeddings that fill in the cells of X and Y that no review gives."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from kgxai.core.aspects import TOP_RATING, attention, quality
from kgxai.graphs import Graph
from kgxai.graphs.messages import Links
from kgxai.teachers.losses import sampled_softmax

_BATCH, _MOST_STEPS, _RIVALS = 512, 64, 512
_CELLS = {"cpu": 2**20, "cuda": 2**26}


class CellNetwork(nn.Module):
    """h0 = [e ; f_a], h1 = h0 + ReLU(W·h0 + b), and the cell is 1 + (N - 1)·σ(2·wᵀh1)."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        # W·h0 is computed in two halves, so that neither is repeated for each cell.
        self.of_row, self.of_aspect = nn.Linear(dim, 2 * dim), nn.Linear(dim, 2 * dim, bias=False)
        self.out = nn.Linear(2 * dim, 1)

    def forward(self, rows: Tensor, aspects: Tensor) -> Tensor:
        """Take vectors whose shapes broadcast."""
        first, second = self.out.weight[0].chunk(2)
        inner = self.out((self.of_row(rows) + self.of_aspect(aspects)).relu())[..., 0]
        return 1 + (TOP_RATING - 1) * (2 * (inner + rows @ first + aspects @ second)).sigmoid()


class Filler(nn.Module):
    def __init__(self, graph: Graph, dim: int) -> None:
        super().__init__()
        self.graph, self._attention, self._quality = graph, attention(graph), quality(graph)
        self.users = nn.Parameter(torch.randn(graph.num_users, dim) * 0.01)
        self.items = nn.Parameter(torch.randn(graph.num_items, dim) * 0.01)
        self.aspects = nn.Parameter(torch.randn(graph.num_aspects, dim) * 0.01)
        self.for_users, self.for_items = CellNetwork(dim), CellNetwork(dim)

    def score(self, users: Tensor) -> Tensor:
        return self.users[users] @ self.items.T

    def attention(self, users: Tensor) -> Tensor:
        """Return the users' rows of X̃."""
        return self._filled(self._attention.take(users), self.for_users, self.users[users])

    def quality(self) -> Tensor:
        """Return Ỹ."""
        return self._filled(self._quality, self.for_items, self.items)

    @torch.no_grad()
    def _filled(self, observed: Links, network: CellNetwork, vectors: Tensor) -> Tensor:
        size = max(1, _CELLS[vectors.device.type] // (2 * self.aspects.numel()))
        guessed = torch.cat([network(part[:, None], self.aspects) for part in vectors.split(size)])
        return guessed.index_put_((observed.heads, observed.tails), observed.values)

    def losses(self, l2: float, aspect_weight: float, unseen: int) -> Iterator[Tensor]:
        """Yield an epoch's losses. Each has a batch of interactions, and cells of X and of Y."""
        graph = self.graph
        owners, owned = graph.history(torch.arange(graph.num_users, device=graph.device))
        size = max(_BATCH, -(-len(owners) // _MOST_STEPS))
        for batch in torch.randperm(len(owners), device=graph.device).split(size):
            rivals = torch.randperm(graph.num_items, device=graph.device)[:_RIVALS]
            user, item = embedding(owners[batch], self.users), embedding(owned[batch], self.items)
            others = embedding(rivals, self.items)
            ranking = sampled_softmax(user, item, others, owned[batch], rivals)
            cells = self._cell_loss(self._attention, self.for_users, self.users, size // 2, unseen)
            cells += self._cell_loss(self._quality, self.for_items, self.items, size // 2, unseen)
            penalty = (user.square() + item.square()).sum(1).mean()
            yield ranking + aspect_weight * cells + l2 * penalty

    def _cell_loss(
        self, table: Links, network: CellNetwork, vectors: Tensor, size: int, unseen: int
    ) -> Tensor:
        """Fit observed cells, each with `unseen` others of its row, where an empty one is 1."""
        edges = torch.randint(len(table.heads), (size,), device=vectors.device)
        others = torch.randint(table.shape[1], (size, unseen), device=vectors.device)
        rows, aspects = table.heads[edges], torch.cat([table.tails[edges, None], others], 1)
        wanted = table.take(rows).dense().gather(1, aspects).clamp(min=1)
        found = network(embedding(rows[:, None], vectors), embedding(aspects, self.aspects))
        return (found - wanted).square().sum(1).mean()
