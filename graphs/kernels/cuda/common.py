"""Searches that the Triton kernels share, and their launcher."""

from contextlib import nullcontext
from typing import Any

import torch
import triton
import triton.language as tl


def launch(
    kernel: Any, programs: int, device: torch.device, *arguments: object, **sizes: int
) -> None:
    """Run a kernel on the tensors' own GPU, which need not be the current one."""
    if programs:
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            kernel[(programs,)](*arguments, **sizes)


@triton.jit
def span(indptr: tl.tensor, row: tl.tensor, active: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the first edge of each row and its degree, which is 0 for idle lanes."""
    low = tl.load(indptr + row, mask=active, other=0).to(tl.int64)
    return low, tl.load(indptr + row + 1, mask=active, other=0).to(tl.int64) - low


@triton.jit
def find(values: tl.tensor, low: tl.tensor, size: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """For each lane, return where `wanted` stands in the rising run of `size` at `low`, or -1."""
    searching = size > 0
    while tl.max(size) > 1:
        half = size // 2
        middle = tl.load(values + low + half, mask=searching, other=0)
        low += tl.where(middle <= wanted, half, 0)
        size -= half
    return tl.where(searching & (tl.load(values + low, mask=searching, other=0) == wanted), low, -1)


@triton.jit
def among(row: tl.tensor, width: tl.tensor, stride: tl.tensor, nodes: tl.tensor) -> tl.tensor:
    """Tell which `nodes` are among the `width` entries of one row."""
    found = nodes != nodes
    column = tl.full([], 0, tl.int64)
    while column < width:
        found |= nodes == tl.load(row + column * stride)
        column += 1
    return found
