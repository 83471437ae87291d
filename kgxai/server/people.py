"""Finding a user, and what they have."""

from dataclasses import dataclass

import numpy as np
import torch

from kgxai.graphs import INTERACT, USER, Node
from kgxai.workflows.lookup import user_row
from kgxai.workflows.models import Models


@dataclass(frozen=True)
class Person:
    """`interactions` counts those in training."""

    id: str
    name: str
    interactions: int


@dataclass(frozen=True)
class History(Person):
    """`items` are training items, the most popular first. The graph does not keep their times."""

    items: list[Node]


class People:
    def __init__(self, models: Models) -> None:
        self._models, graph = models, models.graph
        self._users, edges = graph.ids[USER], graph.edges(INTERACT)
        self._counts = edges.head.bincount(minlength=graph.num_users)
        self._popularity = edges.tail.bincount(minlength=graph.num_items)
        self._spellings = self._users.ids.str.casefold(), self._users.names.str.casefold()

    def find(self, text: str, limit: int) -> list[Person]:
        """Return users whose ID or name holds the text, in any case: equal ones, then prefixes."""
        plain = text.strip().casefold()
        fit = 4 * (self._users.ids == text)
        for words in self._spellings:
            tests = (
                words == plain,
                words.str.startswith(plain),
                words.str.contains(plain, regex=False),
            )
            fit = np.maximum(fit, np.sum(tests, 0))
        rows = np.flatnonzero(fit)
        return [self._person(row) for row in rows[np.argsort(-fit[rows], kind="stable")[:limit]]]

    def history(self, user: str, limit: int) -> History:
        users = user_row(self._models.dataset, user)
        items = self._models.graph.history(users)[1].cpu().long()
        order = torch.argsort(self._popularity[items], descending=True, stable=True)
        nodes = list(map(self._models.wording.item, items[order[:limit]].tolist()))
        return History(**vars(self._person(int(users))), items=nodes)

    def _person(self, row: int) -> Person:
        return Person(self._users.ids[row], self._users.names[row], int(self._counts[row]))
