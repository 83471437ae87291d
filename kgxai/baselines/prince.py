"""PRINCE (Ghazimatin et al. 2020): the fewest of a user's actions that PageRank needs for an item.

An action is one of the user's edges. Against a rival j, action n gives item i the lead
c_n = W_un·(PPR°(n, i) - PPR°(n, j)), and i beats j exactly when Σ c_n > 0. Actions are removed by
falling c_n until the rest add up to less than 0, and the rival that needs the fewest decides.

PRINCE explains PageRank's own top item. To explain another model, i is the teacher's item and the
rivals are the five that it ranks next. If no set works, the order is that against the first rival.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.baselines.candidates import CAP, ranked
from kgxai.baselines.pagerank import PageRank
from kgxai.core.aspects import attention, quality
from kgxai.core.dataset import in_history
from kgxai.core.protocols import Recommender
from kgxai.core.ranking import scores_of, user_batches
from kgxai.core.reasons import AspectReasons, PathReasons, Reasons
from kgxai.core.runtime import fixed_order
from kgxai.graphs import ASPECT, DESCRIBED_BY, ITEM, MENTIONS, Graph, sample_paths
from kgxai.graphs.csr import expand, offsets
from kgxai.graphs.messages import Links
from kgxai.graphs.segments import matches, segment_order

_RIVALS = 5
_ACTIONS = {"cpu": 2**19, "cuda": 2**23}  # held at once, at about 1 kB each
_STEP = 100.0  # more than any path's -log P, so that an earlier action always comes first


def decisive_leads(leads: Tensor, counts: Tensor) -> Tensor:
    """Given [actions, rivals] of c_n in runs of `counts`, return each run's against its rival."""
    pair, place = expand(counts)
    sizes, gaps = [], []
    for against in leads.double().T:
        removed = pad(against[segment_order(against, pair)].cumsum(0), (1, 0))
        bounds = removed[offsets(counts)]
        left = bounds[1:][pair] - removed[1:]  # once this action and those before it are gone
        # One action always stays, and the item must lead to begin with.
        stands = (left >= 0) & (place < counts[pair] - 1)
        size = torch.zeros_like(counts).index_add_(0, pair, stands.long()) + 1
        works = (size < counts) & (bounds.diff() > 0)
        sizes.append(torch.where(works, size, torch.inf))
        gaps.append(-pad(left, (0, 1))[offsets(counts)[:-1] + size - 1] * works)
    needed = torch.stack(sizes, 1)
    rival = torch.stack(gaps, 1).masked_fill(needed > needed.amin(1, True), -1).argmax(1)
    return leads.gather(1, rival[pair, None])[:, 0]


class _Prince:
    def __init__(self, graph: Graph, teacher: Recommender, pagerank: PageRank) -> None:
        self.graph, self._teacher, self.pagerank = graph, teacher, pagerank

    def explain(self, users: Tensor, items: Tensor, k: int) -> Reasons:
        actions = self.pagerank.steps.degrees("head")[users].cumsum(0)
        sizes = (actions // _ACTIONS[users.device.type]).unique_consecutive(return_counts=True)[1]
        parts = zip(*(rows.split(sizes.tolist() or [0]) for rows in (users, items)), strict=True)
        with fixed_order(users.device):
            found = [self._explain(own, theirs, k) for own, theirs in parts]
        return found[0].cat(found)

    def _explain(self, users: Tensor, items: Tensor, k: int) -> Any:
        raise NotImplementedError

    def leads(self, users: Tensor, items: Tensor) -> Links:
        """Return a [pairs, nodes] table of each action's c_n."""
        actions, rivals = self.pagerank.steps.take(users), self._rivals(users, items)
        pair, targets = actions.heads, torch.cat([items[:, None], rivals], 1)
        reach = self.pagerank.without(
            users[pair], actions.tails, targets[pair].clamp(min=0) + self.graph.start[ITEM]
        )
        leads = actions.values[:, None] * (reach[:, :1] - reach[:, 1:] * (rivals[pair] >= 0))
        return Links(
            pair, actions.tails, decisive_leads(leads, actions.degrees("head")), actions.shape
        )

    def _rivals(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the items that the teacher ranks just below each one, padded with -1."""
        rivals = items.new_empty((len(items), _RIVALS))
        for batch in user_batches(self.graph, users.unique()):
            seen = in_history(self.graph, batch)
            scores = scores_of(self._teacher, self.graph, batch).masked_fill(seen, -torch.inf)
            order = scores.argsort(dim=1, descending=True, stable=True)
            lists = pad(order.masked_fill(seen.gather(1, order), -1), (0, _RIVALS), value=-1)
            pairs, counts = matches(users, batch)
            row = torch.repeat_interleave(counts)
            below = torch.arange(1, _RIVALS + 1, device=users.device)
            rivals[pairs] = lists[row[:, None], order.argsort(1)[row, items[pairs], None] + below]
        return rivals


class AspectPrince(_Prince):
    """On the graph of X and Y, a user's actions are the aspects that they mention."""

    def __init__(self, graph: Graph, teacher: Recommender) -> None:
        tables = (MENTIONS, attention(graph)), (DESCRIBED_BY, quality(graph))
        super().__init__(graph, teacher, PageRank(graph, tables))

    def _explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        graph, leads = self.graph, self.leads(users, items)
        columns = leads.tails - graph.start[ASPECT]
        table = Links(leads.heads, columns, leads.values, (len(users), graph.num_aspects))

        def part(rows: Tensor, _: Tensor) -> AspectReasons:
            own = table.take(rows)
            weights = own.dense(own.values.clamp(min=1e-30))
            return AspectReasons.strongest(graph, weights, k, own.dense())

        rows = torch.arange(len(users), device=users.device)
        return AspectReasons.in_parts(part, rows, items, graph.num_aspects)


class PathPrince(_Prince):
    """Gives the first action that starts a path to the item, and of its paths the likeliest."""

    def __init__(self, graph: Graph, teacher: Recommender) -> None:
        tables = [
            (relation, Links.of(graph, relation, torch.ones(len(graph.edges(relation).head))))
            for relation in graph.relations[::2]
        ]
        super().__init__(graph, teacher, PageRank(graph, tables))

    def _explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        leads = self.leads(users, items)
        keys = leads.heads << 32 | leads.tails
        places = segment_order(leads.values, leads.heads).argsort()

        def part(rows: Tensor, items: Tensor) -> PathReasons:
            paths = sample_paths(self.graph, users[rows], items, CAP)
            first = rows.repeat_interleave(paths.counts) << 32 | paths.nodes[:, 1]
            strengths = self.pagerank.strengths[paths.nodes[:, :-1]]
            log_p = -strengths.masked_fill(paths.relations < 0, 1).log().sum(1).double()
            return ranked(
                paths, log_p - _STEP * places[torch.searchsorted(keys, first)].double(), k
            )

        return PathReasons.in_parts(part, torch.arange(len(users), device=users.device), items, CAP)
