"""Masks: nodes that may not serve as reasons. A mask is a value; the graph never changes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from kgxai.graphs.csr import padded_rows
from kgxai.graphs.segments import matches

ALL_ITEMS = -1


@dataclass(frozen=True)
class Mask:
    """Entry `n` hides `nodes[n]` from `users[n]`, for `items[n]` or for `ALL_ITEMS`."""

    users: Tensor
    items: Tensor
    nodes: Tensor

    @classmethod
    def of(cls, users: Tensor, items: Tensor, nodes: Tensor) -> "Mask":
        """Build a mask from one row of `nodes` for each pair, padded with -1."""
        pair, place = (nodes >= 0).nonzero(as_tuple=True)
        return cls(users[pair], items[pair], nodes[pair, place].long())

    def __len__(self) -> int:
        return len(self.nodes)

    def __or__(self, other: "Mask") -> "Mask":
        return Mask(
            torch.cat([self.users, other.users]),
            torch.cat([self.items, other.items]),
            torch.cat([self.nodes, other.nodes]),
        )

    def pairs(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """Return (position in `users`, item) for each item that has entries of its own."""
        owner, entry = self._entries(users)
        found = torch.stack([owner, self.items[entry]])[:, self.items[entry] != ALL_ITEMS]
        keys = (found[0] << 32 | found[1]).unique()
        return keys >> 32, keys & 0xFFFFFFFF

    def blocked(self, users: Tensor, items: Tensor | None = None) -> Tensor:
        """Return the nodes hidden from each pair (or from each user, for all items), padded."""
        owner, entry = self._entries(users)
        applies = self.items[entry] == ALL_ITEMS
        if items is not None:
            applies |= self.items[entry] == items[owner]
        return padded_rows(owner[applies], self.nodes[entry[applies]], len(users))

    def _entries(self, users: Tensor) -> tuple[Tensor, Tensor]:
        entries, counts = matches(self.users, users)
        return torch.repeat_interleave(counts), entries
