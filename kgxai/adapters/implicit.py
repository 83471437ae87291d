"""Models of the library implicit: ALS, BPR and the item-item recommenders. Others only score."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from torch import Tensor

from kgxai.adapters.bpr import BPRFoldIn
from kgxai.errors import UsageError


def from_implicit(
    model: Any, interactions: Any, user_ids: Iterable[object], item_ids: Iterable[object]
) -> object:
    """Wrap a fitted model.

    `interactions` is the [users, items] matrix that it was fitted on, and the IDs name its rows
    and columns in their order.
    """
    if not is_fitted(model):
        raise UsageError("from_implicit needs a fitted model; call its `fit` first")
    on_host = model.to_cpu() if hasattr(model, "to_cpu") else model
    lineage = (cls.__name__ for cls in type(on_host).__mro__)
    wrapper = next(filter(None, map(_WRAPPERS.get, lineage)), _Factors)
    return wrapper(on_host, csr_matrix(interactions), list(user_ids), list(item_ids))


def is_fitted(model: Any) -> bool:
    return any(getattr(model, name, None) is not None for name in ("similarity", "item_factors"))


class _Wrapped:
    def __init__(
        self, model: Any, interactions: csr_matrix, user_ids: list[object], item_ids: list[object]
    ) -> None:
        self.model, self.interactions = model, interactions
        self.user_ids, self.item_ids, self.__name__ = user_ids, item_ids, type(model).__name__
        sizes = {"IDs": (len(user_ids), len(item_ids)), "matrix": interactions.shape}
        if hasattr(model, "user_factors"):
            sizes["model"] = len(model.user_factors), len(model.item_factors)
        if len(set(sizes.values())) > 1:
            found = "; ".join(f"{what}: {u:,} and {i:,}" for what, (u, i) in sizes.items())
            raise UsageError(
                f"from_implicit was given different numbers of users and items ({found}); pass "
                "the users × items matrix that the model was fitted on, and its IDs in order"
            )


class _Neighbours(_Wrapped):
    def score_histories(self, histories: csr_matrix) -> csr_matrix:
        return histories @ self.model.similarity


class _Factors(_Wrapped):
    def score(self, users: Tensor) -> np.ndarray:
        return self.model.user_factors[users.numpy()] @ self.model.item_factors.T


class _Als(_Factors):
    def score_histories(self, histories: csr_matrix) -> np.ndarray:
        users = self.model.recalculate_user(np.arange(histories.shape[0]), histories)
        return users @ self.model.item_factors.T


class _Bpr(_Factors):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # The last factor is the item's bias, and negatives are drawn from the interactions.
        items, draws = self.model.item_factors, self.interactions.getnnz(0)
        fold_in = BPRFoldIn(items[:, :-1], items[:, -1], draws, self.model.regularization)
        fold_in.scale_to(self.interactions, self.model.user_factors[:, :-1])
        self.score_histories = fold_in


_WRAPPERS: dict[str, type[_Wrapped]] = {
    "ItemItemRecommender": _Neighbours,
    "AlternatingLeastSquares": _Als,
    "BayesianPersonalizedRanking": _Bpr,
}
