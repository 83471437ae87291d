"""The feature words in the training sentences of each user and item, and NETE's choice."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from kgxai.text.corpus import UNK, Corpus

_PAIRS_AT_ONCE = 2048


class Features:
    """`of_users` and `of_items` count records. Their columns are the features, as in `words`."""

    def __init__(self, corpus: Corpus) -> None:
        train, graph, number = corpus.train, corpus.graph, corpus.vocabulary.number
        named = [(row, number(word)) for row, own in enumerate(train.features) for word in own]
        rows, numbers = np.array([n for n in named if n[1] != UNK], "int64").reshape(-1, 2).T
        # UNK stands for "no feature", so that there is always a column. No record counts for it.
        words = np.unique(np.r_[UNK, numbers])
        self.words = torch.from_numpy(words).to(graph.device)

        def counts(owners: Tensor, size: int) -> sparse.csr_array:
            cells = owners.cpu().numpy()[rows], words.searchsorted(numbers)
            return sparse.coo_array((np.ones(len(rows)), cells), (size, len(words))).tocsr()

        self.of_users = counts(train.users, graph.num_users)
        self.of_items = counts(train.items, graph.num_items)
        self.of_records = counts(torch.arange(len(train)), len(train))

    def held_by(self, items: Tensor, without: Tensor | None = None) -> Tensor:
        """Return [items, features]: whether a training sentence on the item names the feature.

        `without` gives for each item a training record of its own that does not count.
        """
        counts = self.of_items[items.cpu().numpy()]
        if without is not None:
            counts = counts - self.of_records[without.cpu().numpy()]
        return torch.from_numpy((counts > 0).toarray()).to(items.device)

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        """Return [pairs] word numbers: the item's feature f with the largest Σ PMI(f', f).

        f' runs over the user's features. Ties, as for a user with none, go to the feature that the
        item has most often. An item with none gets the commonest of all.
        """
        parts = zip(*(t.cpu().split(_PAIRS_AT_ONCE) for t in (users, items)), strict=True)
        columns = np.concatenate([self._best(u.numpy(), i.numpy()) for u, i in parts])
        return self.words[torch.from_numpy(columns).to(self.words.device)]

    def pmi_sums(self, users: np.ndarray) -> np.ndarray:
        """Return [users, features]: Σ log(p(f', f) / (p(f')·p(f))) over each user's features f'.

        p(f', f) is in proportion to 1 + the users who have both, and p(f) is its margin.
        """
        has = self.of_users[users].sign()
        log_counts, log_margins, log_total = self._table
        own = has @ (log_total - log_margins)
        return (has @ log_counts).toarray() + own[:, None] - np.outer(has.sum(1), log_margins)

    def _best(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        counts = self.of_items[items].toarray()
        sums = np.where(counts > 0, self.pmi_sums(users), -np.inf)
        best = np.where(np.isclose(sums, sums.max(1, keepdims=True)), counts, 0).argmax(1)
        return np.where(counts.any(1), best, self.of_items.sum(0).argmax())

    @cached_property
    def _table(self) -> tuple[sparse.csr_array, np.ndarray, float]:
        has = self.of_users.sign()
        both = (has.T @ has).tocsr()
        margins = both.sum(1) + max(1, len(self.words) - 1)
        return both.log1p(), np.log(margins), np.log(max(1, margins[1:].sum()))
