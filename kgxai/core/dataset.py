"""A training graph together with the interactions that were kept out of it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import pandas as pd
import torch
from torch import Tensor

from kgxai.graphs import ITEM, USER, Graph
from kgxai.graphs.csr import expand, offsets

Split = Literal["valid", "test"]
REVIEWS, SENTENCES, GROUPING, ASPECT_TRIPLES = TEXTS = (
    "reviews",
    "sentences",
    "grouping",
    "aspect_triples",
)


class HeldOut:
    """Each user's held-out items. An item that the graph does not know counts, and is never hit."""

    def __init__(self, graph: Graph, table: pd.DataFrame) -> None:
        users = graph.ids[USER].find(table[USER]).to(graph.device)
        items = graph.ids[ITEM].find(table[ITEM]).to(graph.device)
        self.counts = torch.bincount(users[users >= 0], minlength=graph.num_users)
        known = (users >= 0) & (items >= 0)
        self._keys = (users[known] << 32 | items[known]).sort().values
        self._bounds = offsets(torch.bincount(users[known], minlength=graph.num_users))

    def of(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """Return (position in `users`, item) for each of their held-out items in the graph."""
        owner, place = expand(self._bounds[users + 1] - self._bounds[users])
        return owner, self._keys[self._bounds[users][owner] + place] & 0xFFFFFFFF

    def contains(self, users: Tensor, items: Tensor) -> Tensor:
        """Tell for [users, k] items, padded with -1, which are held out."""
        keys = users[:, None] << 32 | items
        return torch.searchsorted(self._keys, keys, right=True) > torch.searchsorted(
            self._keys, keys
        )


@dataclass(frozen=True)
class Dataset:
    """`tables` holds the validation and test interactions, by people's own IDs.

    `texts` holds, where the data has them, the training `reviews` (user, item, text) and the
    `sentences` that judge an aspect (part, user, item, place, aspect, sentiment, sentence).
    A graph of concepts also keeps there the `grouping` of its original aspects, and their triples.
    """

    graph: Graph
    tables: dict[Split, pd.DataFrame]
    # How sentences name an interaction: "Because you <verb> …".
    verb: str = "chose"
    texts: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def held_out(self) -> dict[Split, HeldOut]:
        return {split: HeldOut(self.graph, table) for split, table in self.tables.items()}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what shapes a model: the graph, and the validation part that stops training."""
        valid = self.tables["valid"][[USER, ITEM]].to_csv(index=False, lineterminator="\n")
        return hashlib.sha256((self.graph.fingerprint + valid).encode()).hexdigest()[:16]

    def to(self, device: torch.device) -> "Dataset":
        return replace(self, graph=self.graph.to(device))

    def seen(self, users: Tensor, split: Split = "test") -> Tensor:
        """Return [users, items]: what a ranking leaves out, as the user has it already."""
        seen = in_history(self.graph, users)
        if split == "test":
            seen[self.held_out["valid"].of(users)] = True
        return seen


def in_history(graph: Graph, users: Tensor) -> Tensor:
    """Return [users, items]: which items each user has in training."""
    seen = torch.zeros((len(users), graph.num_items), dtype=torch.bool, device=graph.device)
    seen[graph.history(users)] = True
    return seen
