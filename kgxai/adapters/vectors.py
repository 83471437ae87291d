"""A fold-in for dot-product models that have none of their own, such as BPR."""

import numpy as np
from scipy.sparse import csr_matrix

_PENALTY = 1e-3


class EstimatedFoldIn:
    """A user's vector is taken as u = [Σ y / n^½, Σ y / n, 1]·W over their n past items' vectors.

    W is fitted by least squares to the model's own users, so this estimates what retraining the
    user would give. Only the changes under a mask come from it, and a visitor's scores.
    """

    def __init__(self, interactions: csr_matrix, users: np.ndarray, items: np.ndarray) -> None:
        self._items = np.asarray(items, np.float32)
        inputs = self._inputs(interactions).astype(np.float64)
        gram = inputs.T @ inputs
        gram += np.diag(_PENALTY * gram.diagonal() + 1e-12)
        self._map = np.linalg.solve(gram, inputs.T @ users).astype(np.float32)

    def _inputs(self, histories: csr_matrix) -> np.ndarray:
        has = (histories != 0).astype(np.float32)
        sums, counts = has @ self._items, np.maximum(has.getnnz(1), 1).astype(np.float32)[:, None]
        return np.hstack([sums / counts**0.5, sums / counts, np.ones_like(counts)])

    def __call__(self, histories: csr_matrix) -> np.ndarray:
        return self._inputs(histories) @ self._map @ self._items.T
