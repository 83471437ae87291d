"""CAFE (Xian et al. 2020): decide how many paths a user gets along each metapath, then find them.

Items that the search reaches rank first, by log P of the last hop; the others follow in the order
of the embeddings' g(u, i). A reached item has exactly one path, which is its reason.

Departures from the authors' code: the pretrained embeddings are really used; a step trains all
metapaths at once, with Adam and a sampled softmax; better items are drawn more often; layer norm
stands in for batch norm; siblings keep one order; and the search is wide enough to fill a list.
"""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from kgxai.core.dataset import in_history
from kgxai.core.masking import MaskedView
from kgxai.core.protocols import Recommender, Tracer, Validation
from kgxai.core.ranking import top_items, user_batches
from kgxai.core.reasons import PathReasons
from kgxai.core.runtime import draw_seed, fixed_order
from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import ITEM, Graph, Mask, random_walks, sample_paths
from kgxai.graphs.beam import Actions, action_dots
from kgxai.graphs.csr import padded_rows
from kgxai.graphs.layout import Found, Layout
from kgxai.graphs.metapaths import metapath_table
from kgxai.graphs.segments import matches
from kgxai.teachers.products import log_partition
from kgxai.teachers.profile import hand_out, path_counts, trial_widths
from kgxai.teachers.reasoner import Reasoner
from kgxai.teachers.transe import TransE, affinity

_FLOOR = -5.0  # of log P, in a metapath's value
_MOST_DRAWS_PER_USER = 20
_SEARCHES = {"cpu": 2048, "cuda": 2**16}


class CAFESettings(TrainingSettings):
    search: ClassVar = {"learning_rate": (0.0003, 0.003), "rank_weight": (1.0,), "dropout": (0.5,)}

    budget: PositiveInt = Field(15, le=1000, description="shares that a profile hands out (K)")
    cap: PositiveInt = Field(5, le=1000, description="most shares for one metapath")
    breadth: PositiveInt = Field(7, le=100, description="paths for each share")
    top: PositiveInt = Field(
        20, le=10_000, description="the embeddings' best items, which paths lead to"
    )
    hidden: Width = Field(256, description="size of a relation module's layer")
    dropout: float = Field(0.0, ge=0, lt=1, description="dropout in the relation modules")
    rank_weight: NonNegativeFloat = Field(10.0, description="weight of the ranking loss")
    negatives: PositiveInt = Field(512, description="sampled nodes that a hop is ranked against")
    pairs: PositiveInt = Field(8192, description="pairs in an epoch, at most 20 for each user")
    batch: PositiveInt = Field(256, description="pairs in a step")
    masking: Literal["remove", "zero"] = Field(
        "remove", description="a masked node is closed (`remove`) or its embedding is 0 (`zero`)"
    )
    epochs: PositiveInt = 8
    patience: PositiveInt = 2
    learning_rate: PositiveFloat = 1e-3


class Plan(NamedTuple):
    """All that the search needs to know of some users. A mask changes none of it."""

    users: Tensor
    vectors: Tensor  # [branches, users, dim]
    normalisers: Tensor  # [metapaths, users] log Σ exp(x · e) over all items, at each leaf
    widths: Tensor  # [users, branches]

    def take(self, rows: Tensor) -> "Plan":
        return Plan(
            self.users[rows], self.vectors[:, rows], self.normalisers[:, rows], self.widths[rows]
        )


class CAFE(nn.Module):
    nodes: Tensor
    relations: Tensor
    counts: Tensor
    leaves: Tensor
    _last: Plan | None

    def __init__(self, graph: Graph, settings: CAFESettings, embeddings: TransE) -> None:
        super().__init__()
        self.graph, self.settings, self.layout = graph, settings, Layout(graph)
        self.register_buffer("nodes", embeddings.nodes.detach(), persistent=False)
        self.register_buffer("relations", embeddings.relations.detach(), persistent=False)
        self.reasoner = Reasoner(
            self.layout, self.nodes, self.relations[0], settings.hidden, settings.dropout
        )
        self.register_buffer("counts", torch.zeros(graph.num_users, len(graph.metapaths)).long())
        leaves = {branch.leaf: number for number, branch in enumerate(self.layout.branches)}
        in_order = torch.tensor([leaves[number] for number in range(len(graph.metapaths))])
        self.register_buffer("leaves", in_order, persistent=False)
        self.eval()

    def train(self, mode: bool = True) -> "CAFE":
        self._last = None  # training changes it
        return super().train(mode)

    def plan(self, users: Tensor) -> Plan:
        """The coarse stage. One user's plan is kept, since a repair asks for it again and again."""
        if len(users) != 1:
            return self._plan(users)
        plan = self._last
        if plan is None or int(plan.users) != int(users):
            plan = self._last = self._plan(users.clone())
        return plan

    @torch.no_grad()
    def _plan(self, users: Tensor) -> Plan:
        """Try each metapath, and give the budget to those that do best."""
        vectors, items = torch.stack(self.reasoner(users)), self.reasoner.items()
        normalisers = log_partition(vectors[self.leaves].flatten(0, 1), items)
        normalisers = normalisers.view(len(self.leaves), len(users))
        trial = Plan(users, vectors, normalisers, trial_widths(self.layout, users))
        found, log_p = self.search(trial, trial=True)
        values = torch.full(normalisers.shape, -torch.inf, device=users.device).flatten()
        cells = found.metapaths * len(users) + found.queries
        with fixed_order(users.device):
            values.scatter_reduce_(0, cells, log_p.clamp(min=_FLOOR), "mean", include_self=False)
        caps = self.counts[users].clamp(max=self.settings.cap)
        wanted = hand_out(values.view_as(normalisers).T, caps, self.settings.budget)
        return trial._replace(widths=self.layout.widths(wanted * self.settings.breadth))

    @torch.no_grad()
    def search(
        self, plan: Plan, blocked: Tensor | None = None, trial: bool = False
    ) -> tuple[Found, Tensor]:
        """The fine stage: return the paths, and log P of their items."""
        found = self.layout.search(
            plan.users,
            plan.widths,
            plan.vectors.unbind(),
            self.reasoner.nodes,
            blocked=blocked,
            remove_blocked=self.settings.masking == "remove",
            trial=trial,
        )
        # Paths are in the order of branch and query, so each vector's items stand together.
        vectors = plan.vectors.flatten(0, 1)
        rows = self.leaves[found.metapaths] * len(plan.users) + found.queries
        ends = padded_rows(rows, found.ends.int(), len(vectors))
        logits = action_dots(vectors, self.reasoner.nodes.detach(), Actions(ends, ends))[ends >= 0]
        return found, logits - plan.normalisers[found.metapaths, found.queries]

    def _lifted(self, log_p: Tensor, best: Tensor) -> Tensor:
        """Put reached items, in the order of log P, above the user's `best` g."""
        return best + 1 + softplus(log_p + math.log(self.graph.num_items))

    def _scores(self, plain: Tensor, found: Found, log_p: Tensor) -> Tensor:
        """Write the reached items' scores into `plain`."""
        cells = found.queries, found.ends - self.graph.start[ITEM]
        return plain.index_put_(cells, self._lifted(log_p, plain.amax(1)[found.queries]))

    def _affinity(self, users: Tensor) -> Tensor:
        return affinity(self.graph, self.nodes, self.relations, users)

    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        return self._scores(self._affinity(users), *self.search(self.plan(users), blocked))

    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """Each mask gets a search of its own, under the user's unchanged plan."""
        distinct, owner = users.unique(return_inverse=True)
        plan, plain = self.plan(distinct), self._affinity(distinct)
        unreached, best = plain[owner, items], plain.amax(1)
        before = self._scores(plain, *self.search(plan))[owner, items]
        change = plain.new_zeros(hidden.shape[:2])
        for part in (hidden >= 0).any(2).nonzero().split(_SEARCHES[self.graph.device.type]):
            pair, mask = part.T
            found, log_p = self.search(plan.take(owner[pair]), hidden[pair, mask])
            hit = found.ends == items[pair[found.queries]] + self.graph.start[ITEM]
            after, reached = unreached[pair], found.queries[hit]
            after[reached] = self._lifted(log_p[hit], best[owner[pair[reached]]])
            change[pair, mask] = after - before[pair]
        return change

    def masked(self, mask: Mask) -> Recommender:
        return MaskedView(self, mask)

    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        distinct, query = users.unique(return_inverse=True)
        return self._reasons(self.search(self.plan(distinct))[0], query, items, k)

    def tracer(self, user: Tensor, item: Tensor) -> Tracer:
        plan, plain = self.plan(user), self._affinity(user)

        def trace(blocked: Tensor) -> tuple[Tensor, PathReasons]:
            query = torch.arange(len(blocked), device=user.device)
            found, log_p = self.search(plan.take(torch.zeros_like(query)), blocked)
            scores = self._scores(plain.repeat(len(query), 1), found, log_p)
            return scores, self._reasons(found, query, item, 1)

        return trace

    def _reasons(self, found: Found, query: Tensor, items: Tensor, k: int) -> PathReasons:
        wanted = query << 32 | items + self.graph.start[ITEM]
        rows, counts = matches(found.queries << 32 | found.ends, wanted)
        relations = metapath_table(self.graph)[found.metapaths[rows]]
        weights = torch.ones(len(rows), device=rows.device)
        return PathReasons.strongest(found.nodes[rows], relations, weights, counts, k)

    def fit(self, validate: Validation) -> Training:
        graph, settings = self.graph, self.settings
        everyone, lists = torch.arange(graph.num_users, device=graph.device), []
        for users in user_batches(graph, everyone):
            lists.append(top_items(self._affinity(users), in_history(graph, users), settings.top))
            self.counts[users] = path_counts(graph, users)
        # A column of -1 after the last item, where the worse item is drawn by a walk.
        best = nn.functional.pad(torch.cat(lists), (0, 1), value=-1)
        sizes = (best >= 0).sum(1)

        def losses() -> Iterator[Tensor]:
            pairs = min(settings.pairs, _MOST_DRAWS_PER_USER * graph.num_users)
            for users in torch.randint(graph.num_users, (pairs,)).split(settings.batch):
                users = users.to(graph.device)
                users = users[sizes[users] > 0]
                draws = torch.rand((2, len(users)), device=graph.device)
                # Rank r is drawn with a chance of about 1 / r, which keeps the order of g.
                place = ((sizes[users] + 1) ** draws[0] - 1).long().minimum(sizes[users] - 1)
                worse = best[users, place + 1 + (draws[1] * (sizes[users] - place - 1)).long()]
                worse = torch.where(worse < 0, self._reachable(users), worse)
                paths = sample_paths(
                    graph, users, best[users, place], len(graph.metapaths), seed=draw_seed()
                )
                if len(paths):
                    worse += graph.start[ITEM]
                    yield self.reasoner.loss(
                        users, paths, worse, settings.negatives, settings.rank_weight
                    )

        return train_loop("cafe", self, settings, losses, lambda: validate(self), "validation nDCG")

    def _reachable(self, users: Tensor) -> Tensor:
        """Draw an item for each user by a walk, as leaves only choose among items with a path."""
        graph = self.graph
        metapath = graph.metapaths[draw_seed() % len(graph.metapaths)]
        ends = random_walks(graph, users, metapath, seed=draw_seed())[:, -1] - graph.start[ITEM]
        return torch.where(ends < 0, torch.randint_like(users, graph.num_items), ends)
