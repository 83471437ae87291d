"""Some pairs' candidate paths, seen as the nodes that a mask can hide."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from kgxai.graphs import PathSet
from kgxai.graphs.csr import expand
from kgxai.students.credit import last_hop, total_by


@dataclass(frozen=True)
class Routes:
    """A stop is an inner node of one pair's paths."""

    users: Tensor  # [pairs]
    paths: PathSet

    @cached_property
    def pair(self) -> Tensor:
        return expand(self.paths.counts)[0]

    @cached_property
    def nodes(self) -> Tensor:
        """[2, paths]: the first and the last inner node, which are one in a path of two hops."""
        return torch.stack([self.paths.nodes[:, 1].long(), last_hop(self.paths)[1]])

    @cached_property
    def labels(self) -> Tensor:
        """[paths, 3]: the two nodes and the metapath, which tell a pair's paths apart."""
        return torch.stack([*self.nodes, self.paths.metapaths], 1)

    @cached_property
    def stops(self) -> tuple[Tensor, Tensor]:
        """Return the distinct `pair << 32 | node`, and the place of each of `nodes` among them."""
        return (self.pair << 32 | self.nodes).unique(return_inverse=True)

    @cached_property
    def _along(self) -> Tensor:
        """[paths]: a number for each pair and metapath."""
        return (self.pair << 32 | self.paths.metapaths).unique_consecutive(return_inverse=True)[1]

    def through(self, shares: Tensor) -> Tensor:
        """Return [2, stops]: the share that has each stop as its first inner node, and its last."""
        keys, places = self.stops
        return shares.new_zeros((2, len(keys))).scatter_add_(1, places, shares.expand(2, -1))

    def marginals(self, shares: Tensor) -> Tensor:
        """Return [3, paths]: the share with a path's first node, its last, and its metapath."""
        at_nodes = self.through(shares).gather(1, self.stops[1])
        return torch.cat([at_nodes, total_by(self._along, shares)[None]])
