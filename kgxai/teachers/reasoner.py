"""CAFE's network: a module for each relation says where a user's path should go next."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from kgxai.graphs import ITEM, PathSet
from kgxai.graphs.layout import ROOT, Layout
from kgxai.teachers.draws import Dropout
from kgxai.teachers.losses import sampled_softmax
from kgxai.teachers.products import Linear


class RelationModule(nn.Module):
    """z = [x ; e_u], h1 = norm(ReLU(W1·z)), h2 = norm(ReLU(W2·h1 + z)), and φ = start + W3·h2.

    W3 begins at 0, so training begins from the ranking of the pretrained embeddings.
    """

    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = Linear(2 * dim, hidden), Linear(hidden, 2 * dim)
        self.out, self.dropout = Linear(2 * dim, dim), Dropout(dropout)
        self.norms = nn.ModuleList([nn.LayerNorm(hidden), nn.LayerNorm(2 * dim)])
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, previous: Tensor, user: Tensor, start: Tensor) -> Tensor:
        both = torch.cat([previous, user], 1)
        hidden = self.norms[0](self.dropout(self.first(both).relu()))
        return start + self.out(self.norms[1](self.dropout((self.second(hidden) + both).relu())))


class Reasoner(nn.Module):
    """Gives each branch of the layout a vector x, under which a node e has P ∝ exp(x · e)."""

    def __init__(
        self, layout: Layout, nodes: Tensor, interact: Tensor, hidden: int, dropout: float
    ) -> None:
        super().__init__()
        self.layout, self.graph = layout, layout.graph
        self.nodes, self.interact = nn.Parameter(nodes.clone()), nn.Parameter(interact.clone())
        self._keys = [str(self.graph.number(branch.prefix[-1])) for branch in layout.branches]
        self.steps = nn.ModuleDict(
            {
                key: RelationModule(nodes.shape[1], hidden, dropout)
                for key in dict.fromkeys(self._keys)
            }
        )

    def forward(self, users: Tensor) -> list[Tensor]:
        """Return a [users, dim] vector for each branch. None depends on the nodes visited."""
        user = embedding(users, self.nodes)
        vectors = {ROOT: user}
        for number, branch in enumerate(self.layout.branches):
            step = self.steps[self._keys[number]]
            vectors[number] = step(vectors[branch.parent], user, user + self.interact)
        return [vectors[number] for number in range(len(self.layout.branches))]

    def items(self) -> Tensor:
        return self.nodes[self.graph.start[ITEM] :][: self.graph.num_items]

    def loss(
        self, users: Tensor, paths: PathSet, worse: Tensor, negatives: int, rank_weight: float
    ) -> Tensor:
        """-Σ_t log P_t(e_t) + rank_weight·σ(log P(worse item) - log P(item)), for each path."""
        graph, branches = self.graph, self.layout.branches
        owner, vectors = torch.repeat_interleave(paths.counts), self(users)
        rivals = {
            kind: torch.randperm(len(graph.ids[kind]), device=graph.device)[:negatives] + start
            for kind, start in graph.start.items()
        }
        # One lookup, as each has a gradient as large as the whole table.
        wanted = [paths.nodes[:, 1:].long().clamp(min=0).flatten(), worse, *rivals.values()]
        on_paths, below, *others = embedding(torch.cat(wanted), self.nodes).split(
            [len(part) for part in wanted]
        )
        on_paths = on_paths.view(len(paths), -1, on_paths.shape[1]).unbind(1)
        of_rivals = dict(zip(rivals, others, strict=True))

        total = self.nodes.new_zeros(())
        for number, branch in enumerate(branches):
            hop, kind = len(branch.prefix), branch.prefix[-1].tail
            uses = [
                m[:hop] == branch.prefix and (len(m) == hop) == (branch.leaf is not None)
                for m in graph.metapaths
            ]
            rows = torch.tensor(uses, device=graph.device)[paths.metapaths].nonzero()[:, 0]
            if not len(rows):
                continue
            query = vectors[number].index_select(0, owner[rows])
            target = on_paths[hop - 1].index_select(0, rows)
            ids = paths.nodes[rows, hop], rivals[kind]
            total = total + len(rows) * sampled_softmax(query, target, of_rivals[kind], *ids)
            if branch.leaf is not None:
                lead = (query * (target - below.index_select(0, owner[rows]))).sum(1)
                total = total + rank_weight * (-lead).sigmoid().sum()
        return total / len(paths)
