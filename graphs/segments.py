"""Reductions over runs of paths. They use torch-scatter (the extra `scatter`) if it is there."""

import importlib.util

import torch
from torch import Tensor

from kgxai.graphs.csr import expand, offsets

_HAS_SCATTER = importlib.util.find_spec("torch_scatter") is not None


def _reduce(values: Tensor, counts: Tensor, how: str) -> Tensor:
    if _HAS_SCATTER:
        from torch_scatter import segment_csr

        reduced = segment_csr(values, offsets(counts), reduce=how)
    else:
        reduced = torch.segment_reduce(values, how, offsets=offsets(counts), unsafe=True)
    return reduced.masked_fill(counts == 0, -torch.inf)


def segment_max(values: Tensor, counts: Tensor) -> Tensor:
    """Return the largest of each run of `counts[n]` values, and -inf for an empty run."""
    return _reduce(values, counts, "max")


def segment_mean(values: Tensor, counts: Tensor) -> Tensor:
    """Return the mean of each run, and -inf for an empty run."""
    return _reduce(values, counts, "sum") / counts.clamp(min=1)


def segment_logsumexp(values: Tensor, counts: Tensor) -> Tensor:
    """Return log Σ exp over each run, and -inf for an empty run."""
    peak = segment_max(values.detach(), counts)
    shifted = values - peak.repeat_interleave(counts, output_size=len(values))
    # A run's sum is at least exp(0), so the clamp changes empty runs only.
    return peak + _reduce(shifted.exp(), counts, "sum").clamp(min=1).log()


def segment_softmax(values: Tensor, counts: Tensor) -> Tensor:
    """Return each value's share of Σ exp over its run."""
    totals = segment_logsumexp(values, counts)
    return (values - totals.repeat_interleave(counts, output_size=len(values))).exp()


def segment_order(values: Tensor, owner: Tensor) -> Tensor:
    """Return the positions that sort each run by falling value; `owner` gives each one's run."""
    order = values.argsort(descending=True, stable=True)
    return order[owner[order].argsort(stable=True)]


def segment_top(values: Tensor, counts: Tensor, k: int) -> Tensor:
    """Return [runs, k] positions in `values` of each run's largest, best first, padded with -1."""
    owner, place = expand(counts)
    order = segment_order(values, owner)
    top = counts.new_full((len(counts), k), -1)
    top[owner[place < k], place[place < k]] = order[place < k]
    return top


def matches(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Return the positions in `keys` of each wanted key, as runs, and the length of each run.

    >>> [part.tolist() for part in matches(torch.tensor([7, 3, 7]), torch.tensor([7, 5, 3]))]
    [[0, 2, 1], [2, 0, 1]]
    """
    ordered, order = keys.sort(stable=True)
    first = torch.searchsorted(ordered, wanted.contiguous())
    counts = torch.searchsorted(ordered, wanted.contiguous(), right=True) - first
    owner, place = expand(counts)
    return order[first[owner] + place], counts
