"""Between a model's own users and items and the graph's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from torch import Tensor

from kgxai.adapters.calling import their_code
from kgxai.adapters.precision import single_rows
from kgxai.errors import UsageError
from kgxai.graphs import ITEM, USER, Graph


class Numbering:
    """Each of the graph's users and items as a place in the model's lists, or -1."""

    def __init__(self, graph: Graph, model: Any, name: str) -> None:
        self.graph, self.name, self.notes = graph, name, list[str]()
        self.translates = False
        self.users, self.num_users = self._places(USER, getattr(model, "user_ids", None))
        self.items, self.num_items = self._places(ITEM, getattr(model, "item_ids", None))

    def _places(self, kind: str, given: Any) -> tuple[Tensor, int]:
        ours = self.graph.ids[kind].ids
        if given is None:
            return torch.arange(len(ours)), len(ours)
        self.translates, theirs = True, pd.Index(list(given)).astype("str")
        if theirs.has_duplicates:
            twice = theirs[theirs.duplicated()][0]
            raise UsageError(f"{kind}_ids of the teacher {self.name} holds {twice!r} twice")
        places = torch.from_numpy(theirs.get_indexer(ours))
        if not (known := int((places >= 0).sum())):
            raise UsageError(
                f"no {kind} of the teacher {self.name} (such as {[*theirs[:1], None][0]!r}) is in "
                f"the graph (such as {ours[0]!r}); IDs are compared as text, so check their "
                "leading zeros and letter case"
            )
        if known < len(theirs):
            self.notes.append(f"{len(theirs) - known:,} of its {kind}s are not in the graph.")
        if known < len(ours):
            self.notes.append(f"It does not know {len(ours) - known:,} of the graph's {kind}s.")
        return places, len(theirs)

    def ask(self, method: Callable[[Any], Any], argument: Any) -> Tensor:
        """Call the model, and return its answer as [rows, the graph's items]."""
        with their_code(self.name), torch.no_grad(), np.errstate(divide="ignore", invalid="ignore"):
            found = method(argument)
            if not isinstance(found, Tensor):
                found = torch.from_numpy(np.array(found.toarray() if issparse(found) else found))
        shape = argument.shape[0], self.num_items
        # NumPy takes a tensor of one user for a number, and drops that axis.
        if found.shape != shape and (1, *found.shape) != shape:
            raise UsageError(
                f"the teacher {self.name} gave scores of shape {tuple(found.shape)}, not {shape}; "
                "it must score every item, and list them in `item_ids` unless they are the graph's"
            )
        scores = single_rows(found.detach().reshape(shape)).to(self.graph.device)
        if issparse(argument):  # a model that averages over the history has no answer for none
            empty = torch.from_numpy(argument.getnnz(1) == 0).to(scores.device)[:, None]
            scores = scores.masked_fill(empty & ~scores.isfinite(), 0)
        if not (scores < torch.inf).all():
            raise UsageError(
                f"the teacher {self.name} gave a score that is NaN or infinite; "
                "give -inf for an item that it does not score"
            )
        items = self.items.to(scores.device)
        return scores[:, items].masked_fill_(items < 0, -torch.inf)
