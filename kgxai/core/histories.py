"""Users' past items: the base of models that read nothing else, and of reasons made of them."""

import copy
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from kgxai.core.reasons import ItemReasons
from kgxai.graphs import INTERACT, Graph
from kgxai.graphs.messages import Links

_CACHED_CELLS = 2**26


def training_histories(graph: Graph) -> Links:
    """Return the [users, items] table with a 1 for each training interaction."""
    users = torch.arange(graph.num_users, device=graph.device)
    count = int(graph.csr.degrees(users, graph.number(INTERACT)).sum())
    return Links.of(graph, INTERACT, torch.ones(count))


def as_matrix(links: Links) -> csr_matrix:
    heads, tails, values = (c.cpu().numpy() for c in (links.heads, links.tails, links.values))
    return csr_matrix((values, (heads, tails)), links.shape, dtype=np.float32)


class ReadsHistories:
    """A model that knows a user by their past items, so that a visitor's will do as well."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.histories, self.visited = graph, training_histories(graph), False

    def visited_by(self, items: Tensor) -> Self:
        """Return a view whose only user, row 0, has these distinct items."""
        view, shape = copy.copy(self), (1, self.graph.num_items)
        ones = torch.ones(len(items), device=items.device)
        view.histories = Links(torch.zeros_like(items), items.sort().values, ones, shape)
        view.visited = True
        return view


class PastItemExplainer(ReadsHistories):
    """Gives each of a pair's past items a weight. One that is 0 or less is no reason."""

    def weigh(self, users: Tensor, items: Tensor, past: Links) -> Tensor:
        """Return a weight for each edge of `past`, the [pairs, items] table of their histories."""
        raise NotImplementedError

    @torch.no_grad()
    def explain(self, users: Tensor, items: Tensor, k: int) -> ItemReasons:
        def part(users: Tensor, items: Tensor) -> ItemReasons:
            past = self.histories.take(users)
            weights = self.weigh(users, items, past) if len(past.heads) else past.values
            return ItemReasons.among(self.graph, past, weights, k)

        lengths = self.histories.degrees("head")[users]
        return ItemReasons.in_parts(part, users, items, int(lengths.sum()) // max(1, len(users)))


class Cooccurrence:
    """How many training users have both of two items. No items × items table is ever held."""

    def __init__(self, graph: Graph) -> None:
        histories = training_histories(graph)
        self.counts = histories.degrees("tail").clamp(min=1).float()
        by_user = as_matrix(histories)
        by_item = by_user.T.tocsr()

        @lru_cache(max(1, _CACHED_CELLS // graph.num_items))
        def row(item: int) -> np.ndarray:
            users = by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]
            return np.bincount(by_user[users].indices, minlength=graph.num_items).astype("float32")

        self._row = row

    def of(self, items: Tensor, past: Links) -> Tensor:
        """Return, for each edge of `past`, the users who have its item and its pair's item."""
        runs = np.split(past.tails.cpu().numpy(), past.degrees("head").cumsum(0)[:-1].tolist())
        found = list(runs)
        # Pairs of one item stand together, so that a row is still cached when it is needed again.
        for item, pair in zip(*(column.tolist() for column in items.sort()), strict=True):
            found[pair] = self._row(item)[runs[pair]]
        return torch.from_numpy(np.concatenate(found)).to(items.device)

    def cosine(self, items: Tensor, past: Links, both: Tensor) -> Tensor:
        """Turn the counts that `of` gives into cosines."""
        sizes = self.counts[items][past.heads] * self.counts[past.tails]
        return both * sizes.rsqrt()
