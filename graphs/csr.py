"""The heterograph's adjacency as three flat tensors, which is all that the kernels read."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# Offsets and node numbers are 32-bit, which halves the memory that a walk has to cross.
MAX_SIZE = 2**31 - 1


class CSR(NamedTuple):
    """The CSR matrices of all relations, end to end, over graph-wide node numbers.

    The neighbours of node `n` under relation `r` are `indices[indptr[row]:indptr[row + 1]]` with
    `row = row_base[r] + n`, in rising order. The reverse of relation `r` is `r ^ 1`.
    """

    indptr: Tensor  # [rows + 1] int32
    indices: Tensor  # [edges] int32
    row_base: Tensor  # [relations] int64

    @property
    def device(self) -> torch.device:
        return self.indptr.device

    def degrees(self, nodes: Tensor, relation: Tensor | int) -> Tensor:
        rows = self.row_base[relation] + nodes
        return (self.indptr[rows + 1] - self.indptr[rows]).long()

    def neighbours(self, nodes: Tensor, relation: int) -> tuple[Tensor, Tensor]:
        """Return (position in `nodes`, neighbour) for every edge that leaves them."""
        owner, place = expand(self.degrees(nodes, relation))
        first = self.indptr[self.row_base[relation] + nodes]
        return owner, self.indices[first[owner] + place].long()


def offsets(counts: Tensor) -> Tensor:
    """Return where each of the runs of these lengths starts, and the total.

    >>> offsets(torch.tensor([2, 0, 1])).tolist()
    [0, 2, 2, 3]
    """
    # Padding would wake torch's threads, which then spin on the cores that the kernels need.
    bounds = counts.new_empty(len(counts) + 1)
    bounds[:1].zero_()  # assigning 0 would copy it from the host, and wait for a GPU
    torch.cumsum(counts, 0, out=bounds[1:])
    return bounds


def batch_cuts(bounds: Tensor, size: int) -> list[int]:
    """Cut the runs with these `offsets` into batches of `size` elements, or one run more.

    >>> batch_cuts(offsets(torch.tensor([2, 3, 1, 0])), 4)
    [0, 2, 4]
    """
    end = int(bounds[-1]) + size
    if bounds.device.type == "cpu":  # NumPy wakes no threads
        return np.unique(bounds.numpy()[:-1].searchsorted(np.arange(0, end, size))).tolist()
    targets = torch.arange(0, end, size, device=bounds.device)
    return torch.searchsorted(bounds[:-1], targets).unique().tolist()


def expand(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Return the run of each element and its place in that run.

    >>> [part.tolist() for part in expand(torch.tensor([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    owner = torch.repeat_interleave(counts)
    return owner, torch.arange(len(owner), device=counts.device) - offsets(counts)[owner]


def padded_rows(owner: Tensor, values: Tensor, rows: int) -> Tensor:
    """Return each owner's values, which stand together, as one of `rows` rows padded with -1."""
    counts = torch.bincount(owner, minlength=rows)
    table = values.new_full((rows, int(counts.max()) if rows else 0), -1)
    table[expand(counts)] = values
    return table
