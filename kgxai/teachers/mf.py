"""Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky 2008).

Only the items' vectors are kept. A user's vector is solved from their past items on each call.
"""

from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from kgxai.core.folding import Folded
from kgxai.core.protocols import Validation
from kgxai.core.settings import Width
from kgxai.core.solving import conjugate_gradient
from kgxai.core.training import EpochSettings, Training, run_epochs
from kgxai.graphs import Graph
from kgxai.graphs.messages import End, Links


class MFSettings(EpochSettings):
    search: ClassVar = {"confidence": (1.0, 15.0), "l2": (10.0, 80.0), "dim": (128,)}

    dim: Width = Field(64, description="size of a user's or an item's vector")
    confidence: PositiveFloat = Field(4.0, description="extra weight of an interaction (α)")
    l2: PositiveFloat = Field(30.0, description="penalty on the vectors (λ)")
    epochs: PositiveInt = 15


class MF(Folded, nn.Module):
    vectors: Tensor

    def __init__(self, graph: Graph, settings: MFSettings) -> None:
        super().__init__(graph)
        self.settings = settings
        self.register_buffer("vectors", torch.randn(graph.num_items, settings.dim) * 0.1)

    def fold(self, users: Tensor, past: Links) -> Tensor:
        return self._solve(past, self.vectors, "head") @ self.vectors.T

    def _solve(self, links: Links, others: Tensor, end: End) -> Tensor:
        """Solve (YᵀY + λI + α·Σ_past y·yᵀ) x = (1 + α)·Σ_past y for each row at this `end`."""
        extra, eye = self.settings.confidence, torch.eye(others.shape[1], device=others.device)
        # In this basis YᵀY + λI is I, so the system's eigenvalues lie between 1 and 1 + α.
        basis = torch.linalg.cholesky(others.T @ others + self.settings.l2 * eye).inverse()
        white = others @ basis.T

        def times(x: Tensor) -> Tensor:
            fits = links.dot(x, white) if end == "head" else links.dot(white, x)
            return x + extra * links.send(white, fits, end)

        wanted = (1 + extra) * links.send(white, links.values, end)
        steps = min(others.shape[1], 2 + int(3 * (1 + extra) ** 0.5))
        return conjugate_gradient(times, wanted, steps, 1) @ basis

    def fit(self, validation: Validation) -> Training:
        links = replace(self.histories)  # its kernels' copies of the edges go when training ends

        def epoch() -> None:
            self.vectors = self._solve(links, self._solve(links, self.vectors, "head"), "tail")

        return run_epochs(
            "mf", self, self.settings, epoch, lambda: validation(self), "validation nDCG@20"
        )
