"""Reasons as plain tensors, which metrics, masks and sentences all read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Literal, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.runtime import fixed_order
from kgxai.graphs import ASPECT, ITEM, Graph, PathSet
from kgxai.graphs.messages import Links
from kgxai.graphs.ordering import top_columns
from kgxai.graphs.segments import segment_top

# Cells of a [pairs, aspects] table, and paths, that an explainer holds at once.
_CELLS = {"cpu": 2**20, "cuda": 2**26}
_NOTABLE = 0.02


@dataclass(frozen=True)
class _PerPair:
    """Tensors that each have one row for each user-item pair."""

    def _columns(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    @classmethod
    def cat(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(part._columns() for part in parts), strict=True)))

    @classmethod
    def in_parts(
        cls, explain: Callable[[Tensor, Tensor], Self], users: Tensor, items: Tensor, width: int
    ) -> Self:
        """Explain a few pairs at a time, given that each needs `width` aspects or paths."""
        size = max(1, _CELLS[users.device.type] // max(1, width))
        with fixed_order(users.device):
            return cls.cat(map(explain, users.split(size), items.split(size)))

    def __len__(self) -> int:
        return len(self._columns()[0])

    def __getitem__(self, pairs: Tensor | slice) -> Self:
        return type(self)(*(column[pairs] for column in self._columns()))

    @property
    def interior(self) -> Tensor:
        """[pairs, k, n]: the nodes that masking each reason hides, padded with -1."""
        raise NotImplementedError

    def using(self, blocked: Tensor) -> Tensor:
        """Tell for each reason whether it has a node of its pair's row of `blocked`."""
        pair = torch.arange(len(self), device=blocked.device)[:, None] << 32
        return torch.isin(pair[..., None] | self.interior, (pair | blocked)[blocked >= 0]).any(2)

    def where(self, kept: Tensor) -> Self:
        """Keep the reasons that are true in [pairs, k], in their order, and pad the rest."""
        order = (~kept).byte().argsort(dim=1, stable=True)
        cells = torch.arange(len(self), device=kept.device)[:, None], order

        def packed(column: Tensor) -> Tensor:
            column = column[cells]
            column[~kept[cells]] = 0 if column.is_floating_point() else -1
            return column

        return type(self)(*(packed(c) if c.dim() > 1 else c for c in self._columns()))

    def avoiding(self, blocked: Tensor, k: int) -> Self:
        """Keep each pair's best `k` reasons among those that have no `blocked` node."""
        columns = self.where(~self.using(blocked))._columns()
        return type(self)(*(c[:, :k].clone() if c.dim() > 1 else c for c in columns))


@dataclass(frozen=True)
class NodeReasons(_PerPair):
    """Up to k single nodes for each user-item pair, best first."""

    nodes: Tensor  # [pairs, k] node numbers; -1 where absent
    weights: Tensor  # [pairs, k] on the explainer's own scale; 0 where absent
    totals: Tensor  # [pairs] the weight of all the pair's reasons, listed or not

    def notable(self) -> Self:
        """Leave out reasons that weigh next to nothing beside the pair's heaviest."""
        return self.where(self.weights > _NOTABLE * self.weights.amax(1, True))

    @property
    def present(self) -> Tensor:
        """[pairs, k]: whether there is such a reason."""
        return self.nodes >= 0

    @property
    def shares(self) -> Tensor:
        """[pairs, k]: each reason's share of the pair's explanation."""
        return torch.where(self.present, self.weights / self.totals[:, None], 0)

    @property
    def interior(self) -> Tensor:
        """[pairs, k, 1]: the nodes that a mask hides."""
        return self.nodes[..., None]


@dataclass(frozen=True)
class AspectReasons(NodeReasons):
    """The nodes are review aspects."""

    @classmethod
    def strongest(
        cls, graph: Graph, weights: Tensor, k: int, order: Tensor | None = None
    ) -> "AspectReasons":
        """Keep `k` of each row of [pairs, aspects] weights. One that is 0 or less is no reason.

        They are the heaviest or, given `order`, the largest in that.
        """
        weights = weights.clamp(min=0)
        order = weights if order is None else order.masked_fill(weights == 0, -torch.inf)
        columns = top_columns(order, min(k, weights.shape[1]))
        top, more = weights.gather(1, columns), (0, k - columns.shape[1])
        nodes = (columns + graph.start[ASPECT]).masked_fill(top == 0, -1)
        return cls(pad(nodes, more, value=-1), pad(top, more), weights.sum(1))


@dataclass(frozen=True)
class ItemReasons(NodeReasons):
    """The nodes are the user's past items."""

    @classmethod
    def among(cls, graph: Graph, past: Links, weights: Tensor, k: int) -> "ItemReasons":
        """Keep the `k` heaviest of each pair's `past` items, if their weights are above 0."""
        weights = weights.float().clamp(min=0)
        top = segment_top(weights, past.degrees("head"), k)  # -1 picks the padding
        nodes, best = pad(past.tails + graph.start[ITEM], (0, 1))[top], pad(weights, (0, 1))[top]
        with fixed_order(weights.device):
            totals = weights.new_zeros(past.shape[0]).index_add_(0, past.heads, weights)
        return cls(nodes.masked_fill(best == 0, -1), best, totals)


@dataclass(frozen=True)
class PathReasons(_PerPair):
    """Up to k paths for each user-item pair, best first. Absent hops and paths hold -1."""

    nodes: Tensor  # [pairs, k, MAX_HOPS + 1] node numbers, from the user to the item
    relations: Tensor  # [pairs, k, MAX_HOPS] relation numbers
    weights: Tensor  # [pairs, k] each path's share of the pair's explanation; 0 where absent

    @classmethod
    def strongest(
        cls,
        nodes: Tensor,
        relations: Tensor,
        weights: Tensor,
        counts: Tensor,
        k: int,
        order: Tensor | None = None,
    ) -> "PathReasons":
        """Keep `k` of each pair's `counts[pair]` consecutive paths.

        They are the heaviest or, given `order`, the largest in that.
        """
        # -1 picks the row of padding added below.
        top = segment_top(weights if order is None else order, counts, k)
        return cls(
            pad(nodes.long(), (0, 0, 0, 1), value=-1)[top],
            pad(relations.long(), (0, 0, 0, 1), value=-1)[top],
            pad(weights, (0, 1))[top],
        )

    @classmethod
    def among(
        cls, paths: PathSet, weights: Tensor, k: int, order: Tensor | None = None
    ) -> "PathReasons":
        return cls.strongest(paths.nodes, paths.relations, weights, paths.counts, k, order)

    @property
    def present(self) -> Tensor:
        """[pairs, k]: whether there is such a path."""
        return self.nodes[..., 0] >= 0

    @property
    def interior(self) -> Tensor:
        """[pairs, k, MAX_HOPS - 1]: the nodes between user and item, which a mask hides."""
        return self.nodes[..., 1:-1].masked_fill(self.nodes[..., 2:] < 0, -1)


Reasons = AspectReasons | ItemReasons | PathReasons


def kind_of(reasons: Reasons) -> Literal["aspects", "paths", "items"]:
    if isinstance(reasons, PathReasons):
        return "paths"
    return "items" if isinstance(reasons, ItemReasons) else "aspects"
