"""What training tells of a user and an item: the concepts of their reviews, and their biases.

A training pair's own record is always left out. It holds the very sentence and rating that are
to be predicted, and no new pair has one.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import pad

from kgxai.graphs.messages import Links
from kgxai.text.cleaning import clean
from kgxai.text.concepts.table import Concepts
from kgxai.text.corpus import Corpus
from kgxai.text.models.floors import BiasedMeanSettings, fit_biases
from kgxai.text.words import words

# As if everyone had so many more reviews, of the average kind.
_PRIOR_REVIEWS = 2.0


class Biases:
    """b_u + b_i of the biased mean, about the mean rating."""

    def __init__(self, corpus: Corpus) -> None:
        settings, train = BiasedMeanSettings(), corpus.train
        self._records = _records(corpus)
        self._users, self._items = (b.to(train.users.device) for b in fit_biases(corpus, settings))
        residuals = train.ratings - self._users[train.users] - self._items[train.items]
        # Without a record, ridge regression's fit of it moves by residual·h/(1 - h). Its leverage
        # h is near 1/(n_u + λ_u) + 1/(n_i + λ_i).
        ends = (train.users, settings.user_penalty), (train.items, settings.item_penalty)
        leverage = sum(1 / (rows.bincount()[rows] + penalty) for rows, penalty in ends)
        self._own = pad(residuals * leverage / (1 - leverage), (0, 1))
        self._users -= train.ratings.mean()

    def of(self, users: Tensor, items: Tensor) -> Tensor:
        return self._users[users] + self._items[items] - self._own[self._records.find(users, items)]


class Profiles(nn.Module):
    """A review is a unit vector over concepts: log(1 + count) times log(reviews / reviews with it).

    A profile is the shrunk mean of someone's reviews, less that of all reviews.
    """

    def __init__(self, corpus: Corpus, concepts: Concepts, dim: int, dropout: float) -> None:
        super().__init__()
        codes, names = concepts.table["concept"].factorize(sort=True)
        concept_of = dict(zip(concepts.table["word"], codes.tolist(), strict=True))
        found = [
            [concept_of[w] for w in words(clean(t)) if w in concept_of] for t in corpus.reviews
        ]
        rows = np.repeat(np.arange(len(found)), [len(own) for own in found])
        columns = np.array([concept for own in found for concept in own], dtype=int)
        table = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(found), len(names)))
        table = table.log1p() * np.log((1 + len(found)) / (1 + (table > 0).sum(0)))
        table = (table / np.sqrt(table.power(2).sum(1)).clip(min=1e-9)[:, None]).tocsr()

        graph, self._records = corpus.graph, _records(corpus)
        self.maps = nn.ModuleList(nn.Linear(len(names), dim) for _ in range(2))
        self.dropout = nn.Dropout(dropout)
        self._reviews = _links(table, graph.device)
        self._written = (self._reviews.degrees("head") > 0).float()
        self._mean = torch.tensor(table.sum(0), device=graph.device).float()
        self._mean /= self._written.sum().clamp(min=1)
        self._sums, self._counts = [], []
        train = corpus.train
        for owners, count in ((train.users, graph.num_users), (train.items, graph.num_items)):
            cells = owners.cpu().numpy(), np.arange(len(found))
            whose = sparse.csr_array((np.ones(len(found)), cells), (count, len(found)))
            self._sums.append(_links(whose @ table, graph.device))
            self._counts.append(self._written.new_zeros(count).index_add_(0, owners, self._written))

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        """Return [pairs, 2·dim], to add to [e_u ; e_v]."""
        both = zip(self.maps, self.of(users, items), strict=True)
        return torch.cat([linear(self.dropout(profile)) for linear, profile in both], 1)

    def of(self, users: Tensor, items: Tensor) -> list[Tensor]:
        """Return the users' and the items' [pairs, concepts] profiles."""
        record = self._records.find(users, items)
        fewer = self._written[record] * (record >= 0)
        own = self._reviews.take(record.clamp(min=0)).dense() * fewer[:, None]
        found = []
        for rows, sums, counts in zip((users, items), self._sums, self._counts, strict=True):
            count = (counts[rows] - fewer)[:, None]
            total = sums.take(rows).dense() - own - count * self._mean
            found.append(total / (count + _PRIOR_REVIEWS))
        return found


def _records(corpus: Corpus) -> Links:
    """The training records as a table, whose `find` gives a pair's place among them."""
    train, graph = corpus.train, corpus.graph
    return Links(train.users, train.items, train.ratings, (graph.num_users, graph.num_items))


def _links(table: sparse.csr_array, device: torch.device) -> Links:
    cells = table.sorted_indices().tocoo()
    heads, tails = (torch.tensor(end, device=device).long() for end in (cells.row, cells.col))
    return Links(heads, tails, torch.tensor(cells.data, device=device).float(), table.shape)
