"""A fold-in for BPR (Rendle et al. 2009), which neither library has."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit

_NEGATIVES, _MOST_STEPS, _CONVERGED, _LEAST_PENALTY = 512, 30, 1e-3, 1e-4
_CACHED, _SCALED_USERS = 2**16, 64


class BPRFoldIn:
    """With the items fixed, a user's vector u minimises, by Newton's method,

        mean over past j of Σ_n q_n·softplus(s_n − s_j) + λ/2·|u|²,        s = u·y + bias,

    where q is how often training draws each other item as a negative.
    """

    def __init__(self, items: np.ndarray, biases: np.ndarray, draws: np.ndarray, l2: float) -> None:
        self._items, self._biases = np.asarray(items, np.float32), np.asarray(biases, np.float32)
        self._l2, self._scale = max(l2, _LEAST_PENALTY), 1.0
        # Evenly spaced draws stand for a catalogue that has more items than this.
        self._negatives, self._draws = np.arange(len(draws)), draws.astype(np.float32)
        if len(draws) > _NEGATIVES:
            marks = (np.arange(_NEGATIVES) + 0.5) / _NEGATIVES * draws.sum()
            drawn, counts = np.unique(np.searchsorted(draws.cumsum(), marks), return_counts=True)
            self._negatives, self._draws = drawn, counts.astype(np.float32)
        self._solved = lru_cache(_CACHED)(self._solve)

    def scale_to(self, interactions: csr_matrix, users: np.ndarray) -> None:
        """Training stops short of that minimum, so bring u to the size of the model's own users."""
        rows = slice(0, None, max(1, len(users) // _SCALED_USERS))
        ours, own = (v @ self._items.T for v in (self._vectors(interactions[rows]), users[rows]))
        self._scale = float(np.linalg.norm(own) / (np.linalg.norm(ours) + 1e-30))

    def __call__(self, histories: csr_matrix) -> np.ndarray:
        return self._scale * self._vectors(histories) @ self._items.T + self._biases

    def _vectors(self, histories: csr_matrix) -> np.ndarray:
        rows = np.split(histories.indices.astype(np.int32), histories.indptr[1:-1])
        return np.stack([self._solved(row.tobytes()) for row in rows])

    def _solve(self, history: bytes) -> np.ndarray:
        past, user = np.frombuffer(history, np.int32), np.zeros(self._items.shape[1], np.float32)
        draws = self._draws * ~np.isin(self._negatives, past)
        if not len(past) or not draws.any():
            return user
        weights = draws / (draws.sum() * len(past))
        liked, others = self._items[past], self._items[self._negatives]
        gaps = self._biases[self._negatives] - self._biases[past, None]
        for _ in range(_MOST_STEPS):
            wrong = expit(gaps + others @ user - (liked @ user)[:, None])  # [past, negatives]
            pull = wrong * weights
            slope = pull.sum(0) @ others - pull.sum(1) @ liked + self._l2 * user
            bend = pull * (1 - wrong)
            cross = liked.T @ (bend @ others)
            curve = (liked.T * bend.sum(1)) @ liked + (others.T * bend.sum(0)) @ others
            step = np.linalg.solve(curve - cross - cross.T + self._l2 * np.eye(len(user)), slope)
            # A step that moves a score by more than 2 leaves the range where the curve holds.
            reach = max(np.abs(liked @ step).max(), np.abs(others @ step).max())
            user = (user - step * 2 / max(2, reach)).astype(np.float32)
            if np.linalg.norm(step) <= _CONVERGED * np.linalg.norm(user):
                break
        return user
