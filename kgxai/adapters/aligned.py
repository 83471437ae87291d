"""Any Python model as a teacher, with its own IDs matched to the graph's.

It has `score(users)`, `score_histories(histories)` or both. With `user_ids` and `item_ids` it keeps
its own numbering, and without them it uses the graph's. What it does not know is left unscored.
"""

import inspect
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix, diags, issparse
from torch import Tensor

from kgxai.adapters.bpr import BPRFoldIn
from kgxai.adapters.calling import their_code
from kgxai.adapters.numbering import Numbering
from kgxai.core.folding import Folded
from kgxai.core.histories import as_matrix
from kgxai.core.masking import MaskedView, changes_by_scoring
from kgxai.core.protocols import Maskable, Recommender
from kgxai.errors import UsageError
from kgxai.graphs import ALL_ITEMS, Graph, Mask
from kgxai.graphs.csr import expand
from kgxai.graphs.messages import Links


def aligned(graph: Graph, model: Any, name: str) -> tuple[Recommender, list[str]]:
    """Return the model as a teacher over the graph's rows, and notes on what did not match."""
    numbering = Numbering(graph, model, name)
    if hasattr(model, "score_histories"):
        if isinstance(model.score_histories, BPRFoldIn):
            numbering.notes.append(
                "BPR cannot fold a user in, so kgxai refits the user by BPR's loss. The effects of "
                "masks are measured on that refit, and estimate what training again would give."
            )
        return _FoldedModel(graph, model, numbering), numbering.notes
    if not hasattr(model, "score"):
        raise UsageError(
            f"the teacher {name} is a {type(model).__name__}, which has no method `score(users)` "
            "or `score_histories(histories)`; add one"
        )
    if hasattr(model, "masked"):
        if numbering.translates:
            raise UsageError(
                f"the teacher {name} has `masked`, whose masks hold the graph's rows, so it cannot "
                "also have `user_ids` or `item_ids`; use the graph's, or `score_histories`"
            )
        return model if isinstance(model, Maskable) else _MaskingModel(model, numbering), []
    return _ScoringModel(model, numbering), numbering.notes


def _device_of(model: Any) -> torch.device:
    """Return where a model wants its arguments, which need not be where the graph is."""
    weights = model.parameters() if isinstance(model, torch.nn.Module) else ()
    return next((tensor.device for tensor in weights), torch.device("cpu"))


class _ScoringModel:
    def __init__(
        self, model: Any, numbering: Numbering, device: torch.device | None = None
    ) -> None:
        self._model, self._numbering, self._device = model, numbering, device or _device_of(model)

    def score(self, users: Tensor) -> Tensor:
        numbering, graph = self._numbering, self._numbering.graph
        places = numbering.users[users.cpu()]
        scores = torch.full((len(users), graph.num_items), -torch.inf, device=graph.device)
        if (known := places >= 0).any():
            scores[known] = numbering.ask(self._model.score, places[known].to(self._device))
        return scores


class _MaskingModel:
    """Has `score` and `masked(mask)`, and is only ever given masks for all of a user's items."""

    def __init__(self, model: Any, numbering: Numbering) -> None:
        self._model, self._numbering = model, numbering

    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        if blocked is None or not len(users):
            return _ScoringModel(self._model, self._numbering).score(users)
        # One mask cannot hold two sets of nodes for one user, so repeats take further turns.
        ordered, order = users.sort(stable=True)
        turns = expand(ordered.unique_consecutive(return_counts=True)[1])[1]
        scores = torch.empty(len(users), self._numbering.num_items, device=users.device)
        device = _device_of(self._model)
        for turn in range(int(turns.max()) + 1):
            rows = order[turns == turn]
            own = users[rows].to(device)
            mask = Mask.of(own, torch.full_like(own, ALL_ITEMS), blocked[rows].to(device))
            with their_code(self._numbering.name):
                view = self._model.masked(mask)
            scores[rows] = _ScoringModel(view, self._numbering, device).score(users[rows])
        return scores

    def masked(self, mask: Mask) -> Recommender:
        return MaskedView(self, mask)

    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        def ask(users: Tensor, blocked: Tensor) -> tuple[Tensor, Tensor]:
            return self.score(users, blocked), (blocked >= 0).sum(1)

        return changes_by_scoring(ask, self._numbering.num_items, users, items, hidden)


class _FoldedModel(Folded):
    """If it has `score` too, that stands, and a mask adds the change that folding in shows.

    If it has `interactions`, a user's history is their row of those, weights and all.
    """

    def __init__(self, graph: Graph, model: Any, numbering: Numbering) -> None:
        super().__init__(graph)
        self._model, self._numbering = model, numbering
        self._own = _ScoringModel(model, numbering) if hasattr(model, "score") else None
        self._to_items = _selection(numbering.items, numbering.num_items)
        self._given: csr_matrix | None = None
        if (given := getattr(model, "interactions", None)) is None:
            return
        if not issparse(given) or given.shape != (numbering.num_users, numbering.num_items):
            raise UsageError(
                f"`interactions` of the teacher {numbering.name} must be a sparse matrix with a "
                "row for each of its `user_ids` and a column for each of its `item_ids`"
            )
        ours, unknown = as_matrix(self.histories), (numbering.users < 0).float().numpy()
        self._given = _selection(numbering.users, numbering.num_users) @ csr_matrix(given)
        self._given += diags(unknown) @ ours @ self._to_items
        # The user has these, though the graph does not say so.
        self._had = ((self._given @ self._to_items.T) != 0) > (ours != 0)
        if self._had.nnz:
            numbering.notes.append(
                f"It was trained on {self._had.nnz:,} interactions that are held out or missing "
                "here. They are neither recommended nor named as reasons, so its HR and nDCG mean "
                "little; to have them as reasons, build with --set test=0 --set valid=0."
            )

    def fold(self, users: Tensor, past: Links) -> Tensor:
        histories = as_matrix(past) @ self._to_items
        if self._given is not None and not self.visited:
            whole = self._given[users.cpu().numpy()]
            removed = as_matrix(self.histories.take(users)) @ self._to_items - histories
            histories = whole - whole.multiply(removed)
        histories = csr_matrix(histories, dtype=np.float32)
        histories.eliminate_zeros(), histories.sort_indices()
        return self._numbering.ask(self._model.score_histories, histories)

    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        if self.visited:
            return super().score(users, blocked)
        if self._own is None:
            scores = super().score(users, blocked)
        else:
            scores, new = self._own.score(users), self._numbering.users[users.cpu()] < 0
            if new.any():
                scores[new] = super().score(users[new])
            if blocked is not None:
                scores += (super().score(users, blocked) - super().score(users)).nan_to_num(nan=0)
        if self._given is not None:
            scores[self._had[users.cpu().numpy()].nonzero()] = -torch.inf
        return scores


def _selection(places: Tensor, size: int) -> csr_matrix:
    """Return the [len(places), size] matrix with a 1 at each place that is not -1."""
    rows = (places >= 0).nonzero()[:, 0].numpy()
    cells = np.ones(len(rows), np.float32), (rows, places.numpy()[rows])
    return csr_matrix(cells, (len(places), size))


def is_factory(given: Any) -> bool:
    return inspect.isclass(given) or inspect.isroutine(given) or isinstance(given, partial)
