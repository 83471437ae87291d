"""Checks on what callers pass to the kernels, which index memory without any checks.

On the CPU they use NumPy. A large torch operation leaves its threads spinning for milliseconds,
on the very cores that `paths_from` is about to need.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from kgxai.errors import UsageError, unknown
from kgxai.graphs.graph import Graph
from kgxai.graphs.schema import Relation


def node_numbers(graph: Graph, kind: str, rows: Tensor) -> Tensor:
    """Turn rows of one node type into int32 node numbers on the graph's device."""
    if rows.dim() != 1 or rows.is_floating_point():
        raise UsageError(f"{kind} rows must be a one-dimensional integer tensor")
    if len(rows) and not _all_below(rows, len(graph.ids[kind])):
        raise UsageError(
            f"{kind} row {int(rows.min() if rows.min() < 0 else rows.max())} is out of range; "
            f"the graph has rows 0 to {len(graph.ids[kind]) - 1}"
        )
    if rows.device.type == graph.device.type == "cpu":
        plain = np.ascontiguousarray(rows.numpy(), np.int32)
        return torch.from_numpy(plain + graph.start[kind] if graph.start[kind] else plain)
    numbers = rows.to(graph.device, torch.int32).contiguous()
    return numbers + graph.start[kind] if graph.start[kind] else numbers


def _all_below(rows: Tensor, size: int) -> bool:
    if rows.device.type == "cpu" and rows.itemsize >= 4:  # unsigned, a negative row is a huge one
        return int(rows.numpy().view(f"u{rows.itemsize}").max()) < size
    low, high = torch.stack(torch.aminmax(rows)).tolist()
    return low >= 0 and high < size


def relation_numbers(graph: Graph, metapath: Sequence[Relation]) -> list[int]:
    if not metapath or any(r.tail != s.head for r, s in pairwise(metapath)):
        raise UsageError("a metapath needs relations that each start at the previous one's tail")
    for relation in metapath:
        if relation not in graph.relations:
            raise unknown("relation", " ".join(relation), [" ".join(r) for r in graph.relations])
    return [graph.number(relation) for relation in metapath]


def blocked_rows(graph: Graph, blocked: Tensor | None, rows: int) -> Tensor:
    """Return [rows, width] int32 whose nodes rise within a row, without repeats; -1 is a gap."""
    if blocked is None:
        return torch.empty((rows, 0), dtype=torch.int32, device=graph.device)
    if blocked.dim() != 2 or len(blocked) != rows:
        raise UsageError(f"`blocked` needs one row for each of the {rows} queries")
    ordered = blocked.to(graph.device, torch.int32).sort(dim=1).values
    ordered[:, 1:].masked_fill_(ordered[:, 1:] == ordered[:, :-1], -1)
    return ordered.contiguous()
