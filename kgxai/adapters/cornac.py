"""Models of the library Cornac. They know their own IDs."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from torch import Tensor

from kgxai.adapters.bpr import BPRFoldIn
from kgxai.errors import UsageError


def from_cornac(model: Any) -> object:
    """Wrap a fitted model. Its EASE and BPR can also be masked."""
    if not getattr(model, "is_fitted", False):
        raise UsageError("kgxai needs a fitted Cornac model; call its `fit` first")
    lineage = {cls.__name__ for cls in type(model).__mro__}
    if "EASE" in lineage:
        return _Ease(model)
    # A model that was saved and loaded has lost its training set.
    if type(model).__name__ in ("BPR", "WBPR") and getattr(model, "train_set", None) is not None:
        return _Bpr(model)
    return _Ranker(model)


class _Ranker:
    """Asks `rank`, as some models, EFM among them, do not order their lists by `score`."""

    def __init__(self, model: Any) -> None:
        self.model, self.__name__ = model, type(model).__name__
        # The maps also hold IDs that only Cornac's own test part has.
        self.user_ids = sorted(model.uid_map, key=model.uid_map.get)[: model.num_users]
        self.item_ids = sorted(model.iid_map, key=model.iid_map.get)[: model.num_items]

    def score(self, users: Tensor) -> np.ndarray:
        items = np.arange(self.model.num_items)
        return np.stack([self.model.rank(user, items)[1] for user in users.tolist()])


class _Ease(_Ranker):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.interactions = model.U

    def score_histories(self, histories: csr_matrix) -> np.ndarray:
        return histories @ self.model.B


class _Bpr(_Ranker):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.interactions = model.train_set.matrix
        users, items = model.num_users, model.num_items
        draws = self.interactions.getnnz(0) if type(model).__name__ == "WBPR" else np.ones(items)
        fold_in = BPRFoldIn(
            model.i_factors[:items], model.i_biases[:items], draws, model.lambda_reg
        )
        fold_in.scale_to(self.interactions, model.u_factors[:users])
        self.score_histories = fold_in
