"""Reasons as plain tensors, which metrics, masks and sentences all read."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.graphs import PathSet
from kgxai.graphs.segments import segment_top


@dataclass(frozen=True)
class PathReasons:
    """Up to k paths for each user-item pair, best first. Absent hops and paths hold -1."""

    nodes: Tensor  # [pairs, k, MAX_HOPS + 1] node numbers, from the user to the item
    relations: Tensor  # [pairs, k, MAX_HOPS] relation numbers
    weights: Tensor  # [pairs, k] each path's share of the pair's explanation; 0 where absent

    @classmethod
    def strongest(
        cls, nodes: Tensor, relations: Tensor, weights: Tensor, counts: Tensor, k: int
    ) -> "PathReasons":
        """Keep the `k` heaviest of each pair's `counts[pair]` consecutive paths."""
        top = segment_top(weights, counts, k)  # -1 picks the row of padding added below
        return cls(
            pad(nodes.long(), (0, 0, 0, 1), value=-1)[top],
            pad(relations.long(), (0, 0, 0, 1), value=-1)[top],
            pad(weights, (0, 1))[top],
        )

    @classmethod
    def among(cls, paths: PathSet, weights: Tensor, k: int) -> "PathReasons":
        return cls.strongest(paths.nodes, paths.relations, weights, paths.counts, k)

    @classmethod
    def cat(cls, parts: Iterable["PathReasons"]) -> "PathReasons":
        columns = zip(*((p.nodes, p.relations, p.weights) for p in parts), strict=True)
        return cls(*(torch.cat(column) for column in columns))

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, pairs: Tensor | slice) -> "PathReasons":
        return PathReasons(self.nodes[pairs], self.relations[pairs], self.weights[pairs])

    @property
    def present(self) -> Tensor:
        """[pairs, k]: whether there is such a path."""
        return self.nodes[..., 0] >= 0

    @property
    def interior(self) -> Tensor:
        """[pairs, k, MAX_HOPS - 1]: the nodes between user and item, which a mask hides."""
        return self.nodes[..., 1:-1].masked_fill(self.nodes[..., 2:] < 0, -1)
