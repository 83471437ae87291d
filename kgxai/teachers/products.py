"""Matrix products for searching, where no gradient is needed."""

import torch
from torch import Tensor, nn

# torch's float32 products go to MKL, which on AMD's processors leaves AVX-512 unused.
_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
# oneDNN compiles code for each shape, so it only gets large products, with rows in whole blocks.
_FEWEST_ROWS, _BLOCK = 192, 64


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return rows · weightᵀ + bias, for [n, dim] rows."""
    plain = torch.is_grad_enabled() or rows.device.type != "cpu" or len(rows) < _FEWEST_ROWS
    if plain or not _HAS_ONEDNN:
        return nn.functional.linear(rows, weight, bias)
    spare = -len(rows) % _BLOCK
    padded = nn.functional.pad(rows, (0, 0, 0, spare)) if spare else rows
    product = torch.ops.mkldnn._linear_pointwise(padded, weight.contiguous(), bias, "none", [], "")
    return product[: len(rows)]
