"""Ranking rows of scores in one pass, where torch would make several copies of them."""

import numpy as np
from torch import Tensor

from kgxai.graphs.kernels.cpu.common import Array, empty, kernel
from kgxai.graphs.kernels.cpu.threads import run

_BLOCK = 64


def best_open(scores: Tensor, closed: Tensor, k: int, floor: float) -> Tensor:
    """Return [rows, k] columns, best first, that are open and above `floor`; then -1."""
    out = empty((len(scores), k), np.int64)
    run(_best, len(scores), 1, scores.detach().contiguous(), closed.contiguous(), floor, out)
    return out


def count_ahead(scores: Tensor, closed: Tensor, columns: Tensor, own: Tensor) -> Tensor:
    """Count the other columns that rank before each of [rows, k] `columns`, if it scored `own`."""
    out = empty(tuple(columns.shape), np.int64)
    given = (t.detach().contiguous() for t in (scores, closed, columns.long(), own))
    run(_ahead, len(scores), 1, *given, out)
    return out


@kernel
def _best(first: int, last: int, scores: Array, closed: Array, floor: float, out: Array) -> None:
    width, k = scores.shape[1], out.shape[1]
    values = np.empty(k, np.float32)
    for row in range(first, last):
        line, best = scores[row], out[row]
        values[:], best[:] = floor, -1
        for low in range(0, width, _BLOCK):
            # Most blocks hold nothing above the bar, which a loop without branches shows.
            block, bar, found = line[low : low + _BLOCK], values[k - 1], False
            for n in range(len(block)):
                found |= block[n] > bar
            if not found:
                continue
            for n in range(len(block)):
                if block[n] > values[k - 1] and not closed[row, low + n]:
                    place = k - 1
                    while place and values[place - 1] < block[n]:
                        values[place], best[place] = values[place - 1], best[place - 1]
                        place -= 1
                    values[place], best[place] = block[n], low + n


@kernel
def _ahead(
    first: int, last: int, scores: Array, closed: Array, columns: Array, own: Array, out: Array
) -> None:
    line = np.empty(scores.shape[1], np.float32)
    for row in range(first, last):
        given, shut = scores[row], closed[row]
        for n in range(len(line)):
            value = given[n]
            line[n] = np.float32(-np.inf) if shut[n] else value
        for place in range(columns.shape[1]):
            score, count = own[row, place], np.int32(0)
            before, after = line[: columns[row, place]], line[columns[row, place] + 1 :]
            for n in range(len(before)):
                count = np.int32(count + (before[n] >= score))
            for n in range(len(after)):
                count = np.int32(count + (after[n] > score))
            out[row, place] = count
