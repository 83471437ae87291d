"""Which of a pair's paths the teacher is likely to take, before any probe of that pair."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from kgxai.core.protocols import Recommender
from kgxai.core.ranking import scores_of, user_batches
from kgxai.graphs import ITEM, Graph, sample_paths
from kgxai.graphs.csr import expand
from kgxai.graphs.segments import segment_order, segment_softmax
from kgxai.students.credit import count_rivals, last_hop
from kgxai.students.kprn import KPRN
from kgxai.students.routes import Routes

_FEATURES = 15
_SPREAD = 3  # about that of a feature, as most are logs of counts


class RoutePrior(nn.Module):
    """A correction to KPRN's score of a path, which probes teach and every user shares."""

    liking: Tensor  # [interactions] the log of each item's rank in its user's history

    def __init__(self, graph: Graph, hidden: int) -> None:
        super().__init__()
        self.graph = graph
        self.inner, self.out = nn.Linear(_FEATURES, hidden), nn.Linear(hidden, 1)
        nn.init.zeros_(self.out.weight)
        self.kinds = nn.Parameter(torch.zeros(len(graph.metapaths), hidden))
        # It starts as KPRN's opinion, made less sure.
        self.direct = nn.Parameter(torch.eye(_FEATURES)[0] / 2)
        # A row for each node as the first stop, for each as the last, and for each metapath.
        self.favour = nn.Parameter(torch.zeros(2 * graph.num_nodes + len(graph.metapaths), 1))
        owners, items = graph.history(torch.arange(graph.num_users, device=graph.device))
        self._owned = owners << 32 | items + graph.start[ITEM]
        self.register_buffer("liking", torch.zeros(len(owners)))

    def rank_histories(self, teacher: Recommender) -> None:
        """A search tends to set out from the items that the teacher itself scores highest."""
        graph, ranks = self.graph, []
        for users in user_batches(graph, torch.arange(graph.num_users), "asking the teacher"):
            owner, items = graph.history(users)
            order = segment_order(scores_of(teacher, graph, users)[owner, items], owner)
            ranks.append(expand(torch.bincount(owner))[1][order.argsort()])
        self.liking.copy_(torch.cat(ranks).log1p())

    @torch.no_grad()
    def describe(self, kprn: KPRN, users: Tensor, items: Tensor) -> tuple[Routes, Tensor]:
        """Return the pairs' paths, and their [paths, features]."""
        graph = self.graph
        paths = sample_paths(graph, users, items, kprn.settings.explain_cap)
        routes = Routes(users, paths)
        shares = segment_softmax(kprn.path_scores(paths).mean(0), paths.counts)
        relation, node = last_hop(paths)
        above, listed = count_rivals(graph, paths, kprn.preferred, users, items)
        place = ((kprn.preferred[users] == items[:, None]).cumsum(1) == 0).sum(1)
        keys = users[routes.pair] << 32 | routes.nodes[0]
        edge = torch.searchsorted(self._owned, keys).clamp(max=len(self._owned) - 1)
        columns = [
            shares.clamp(min=1e-9).log(),
            *routes.marginals(shares).clamp(min=1e-9).log(),
            *routes.marginals(paths.stands_for).log(),
            paths.stands_for.log(),
            graph.csr.degrees(node, relation).log(),
            graph.csr.degrees(routes.nodes[0], paths.relations[:, 1]).log(),
            2 * above.log1p(),
            2 * (above == 0),
            2 * listed.log1p(),
            place[routes.pair].log1p(),
            self.liking[edge] * (self._owned[edge] == keys),
        ]
        return routes, torch.stack(columns, 1)

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return each path's log-weight."""
        rows = labels + self.graph.num_nodes * torch.arange(3, device=labels.device)
        hidden = self.inner(features / _SPREAD) + embedding(labels[..., 2], self.kinds)
        learnt = _SPREAD * self.out(hidden.tanh())[..., 0]
        return features @ self.direct + learnt + embedding(rows, self.favour).sum((-1, -2))
