"""Occlusion with the budget of a probed student: the same queries, and no learning."""

import torch
from torch import Tensor

from kgxai.core.protocols import Explainer, Recommender
from kgxai.core.queries import Queries, best_items
from kgxai.core.reasons import AspectReasons, PathReasons
from kgxai.graphs import ASPECT, Graph

TOP = 24


class RationedAspects:
    """Masks the aspects that a reference weighs most over the user's list, and reads the list."""

    def __init__(
        self, graph: Graph, teacher: Recommender, reference: Explainer, budget: int
    ) -> None:
        self.graph, self.teacher, self.reference, self.budget = graph, teacher, reference, budget

    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        return AspectReasons.in_parts(lambda u, i: self._part(u, i, k), users, items, 1000)

    def _shares(self, users: Tensor, items: Tensor) -> Tensor:
        reasons, first = self.reference.explain(users, items, 60), self.graph.start[ASPECT]
        table = torch.zeros(len(users), self.graph.num_aspects)
        return table.scatter_add_(1, (reasons.nodes - first).clamp(min=0), reasons.shares.float())

    def _part(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        graph, (distinct, owner) = self.graph, users.unique(return_inverse=True)
        lists = best_items(graph, self.teacher, distinct, TOP)[1]
        shares = self._shares(distinct.repeat_interleave(TOP), lists.flatten())
        pool = shares.view(len(distinct), TOP, -1).sum(1).topk(self.budget).indices
        hidden = pool[..., None] + graph.start[ASPECT]
        losses = -Queries(graph, self.teacher, self.budget).changes(distinct, lists, hidden)
        read, place = (lists[owner] == items[:, None]).max(1)
        # The reference fills the places that measured aspects leave.
        guesses = 1e-12 * self._shares(users, items)
        measured = guesses.scatter(1, pool[owner], losses[owner, place])
        return AspectReasons.strongest(graph, torch.where(read[:, None], measured, guesses), k)


class RationedPaths:
    """Masks a reference's likeliest paths, one in each query, with more for the better items."""

    def __init__(
        self, graph: Graph, teacher: Recommender, reference: Explainer, budget: int
    ) -> None:
        self.graph, self.teacher, self.reference, self.budget = graph, teacher, reference, budget

    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        graph, budget, (distinct, owner) = (
            self.graph,
            self.budget,
            users.unique(return_inverse=True),
        )
        lists = best_items(graph, self.teacher, distinct, TOP)[1]
        # The n-th path of the item at rank r is tried in the order of n × r.
        turns = (torch.arange(1, TOP + 1)[:, None] * torch.arange(1, budget + 1)).flatten()
        tried = turns.argsort(stable=True)[:budget]
        place, path = tried // budget, tried % budget
        wanted = int(place.max()) + 1
        paths = self.reference.explain(
            distinct.repeat_interleave(wanted), lists[:, :wanted].flatten(), budget
        )
        hidden = paths.interior.view(len(distinct), wanted, budget, -1)[:, place, path]
        queries = Queries(graph, self.teacher, budget)
        asked = distinct.repeat_interleave(budget), lists[:, place].reshape(-1, 1)
        losses = torch.zeros(len(distinct), TOP, budget)
        losses[:, place, path] = -queries.changes(*asked, hidden.flatten(0, 1)[:, None]).view(
            -1, budget
        )

        read, rank = (lists[owner] == items[:, None]).max(1)
        best = (losses[owner, rank] * read[:, None]).argmax(1)
        return self.reference.explain(users, items, budget).where(
            best[:, None] == torch.arange(budget)
        )
