"""Removing the past items that an explainer names, and asking the teacher again."""

import torch
from torch import Tensor

from kgxai.core.folding import Behind
from kgxai.core.protocols import Maskable
from kgxai.core.ranking import LOWEST, ranks_of
from kgxai.core.reasons import PathReasons, Reasons
from kgxai.graphs import ITEM, Graph
from kgxai.graphs.csr import expand, padded_rows
from kgxai.metrics.removal import MOST_REMOVED, removal_metrics

# Paths and aspects often stand on the same past item, so more of them are needed to name five.
REASONS = 50


class Removal:
    def __init__(self, graph: Graph, teacher: Maskable, top: int) -> None:
        self._graph, self._teacher, self._top, self._behind = graph, teacher, top, Behind(graph)

    def past_items(self, users: Tensor, reasons: Reasons) -> Tensor:
        """Return the nodes of the first distinct past items behind each pair's reasons, padded."""
        graph = self._graph
        # A path stands on its first step from the user.
        nodes = reasons.nodes[..., 1] if isinstance(reasons, PathReasons) else reasons.nodes
        pair, place = (nodes >= 0).nonzero(as_tuple=True)
        entry, items = self._behind.items(users[pair], nodes[pair, place])
        owner, had = graph.history(users)
        keys = (pair[entry] << 32 | items)[entry.argsort(stable=True)]
        keys = keys[torch.isin(keys, owner << 32 | had)]
        distinct, group = keys.unique(return_inverse=True)
        rows = torch.arange(len(keys), device=keys.device)
        keys = keys[
            distinct.scatter_reduce(0, group, rows, "amin", include_self=False).sort().values
        ]
        keys = keys[expand(torch.bincount(keys >> 32))[1] < MOST_REMOVED]
        return padded_rows(keys >> 32, (keys & 0xFFFFFFFF) + graph.start[ITEM], len(users))

    def measure(
        self, users: Tensor, items: Tensor, scores: Tensor, seen: Tensor, reasons: Reasons
    ) -> dict[str, Tensor]:
        """`scores` and `seen` have a row for each pair. A removed item is still not recommended."""
        named, (owner, had) = self.past_items(users, reasons), self._graph.history(users)
        everything = padded_rows(owner, had + self._graph.start[ITEM], len(users))
        columns, items = [], items[:, None]
        for k in range(1, MOST_REMOVED + 1):
            others = everything.masked_fill(
                (everything[..., None] == named[:, None, :k]).any(2), -1
            )
            without, only = (
                self._teacher.score(users, nodes).clamp(min=LOWEST)
                for nodes in (named[:, :k], others)
            )
            ranks = ranks_of(without, seen, items)
            columns.append(torch.cat([without.gather(1, items), only.gather(1, items), ranks], 1))
        without, only, ranks = torch.stack(columns, 2).unbind(1)
        return removal_metrics(scores.gather(1, items)[:, 0], without, only, ranks, self._top)
