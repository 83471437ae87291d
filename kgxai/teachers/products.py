"""The path teachers' matrix products, which on the CPU go to oneDNN."""

from typing import Any

import torch
from torch import Tensor, nn

# torch's float32 products go to MKL, which on AMD's processors leaves AVX-512 unused.
_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
# oneDNN compiles code for each shape, so it only gets large products, with rows in whole blocks.
_FEWEST_ROWS, _BLOCK = 192, 64
_LARGE_TABLE, _SMALL_BLOCK = 2**14, 8  # with a weight of that many rows, a few rows are enough
# Queries and rows whose products are held at once. On the CPU they stay in the cache.
_TILE = {"cpu": (512, 2048), "cuda": (2**13, 2**14)}


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return rows · weightᵀ + bias, for [n, dim] rows."""
    fewest, block = (_FEWEST_ROWS, _BLOCK) if len(weight) < _LARGE_TABLE else (_SMALL_BLOCK,) * 2
    usual = rows.device.type == "cpu" and rows.dtype == weight.dtype == torch.float32
    if not (usual and _HAS_ONEDNN) or len(rows) < fewest:
        return nn.functional.linear(rows, weight, bias)
    spare = -len(rows) % block
    if not spare:
        return _Product.apply(rows, weight, bias)
    return _Product.apply(nn.functional.pad(rows, (0, 0, 0, spare)), weight, bias)[:-spare]


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows, weight = rows.contiguous(), weight.contiguous()
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _product(gradient, weight.T) if needs[0] else None,
            _product(gradient.T, rows.T) if needs[1] else None,
            gradient.sum(0) if needs[2] else None,
        )


class Linear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight, self.bias)


def log_partition(queries: Tensor, table: Tensor) -> Tensor:
    """Return log Σ exp(query · row) over the table's rows, a block of products at a time."""
    height, width = _TILE[queries.device.type]
    totals = []
    for some in queries.split(height):
        parts = []
        for rows in table.split(width):
            products = linear(some, rows)
            peak = products.amax(1, keepdim=True)
            parts.append(products.sub_(peak).exp_().sum(1).log_() + peak[:, 0])
        totals.append(torch.stack(parts).logsumexp(0))
    return torch.cat(totals)
