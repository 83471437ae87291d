"""The mapping between people's IDs, which are text, and the row numbers that tensors hold."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from kgxai.errors import NotFoundError, unknown


class Vocabulary:
    """The IDs of one node type, in row order, each with a name to show."""

    def __init__(self, kind: str, ids: Sequence[str], names: Sequence[str] | None = None) -> None:
        self.kind = kind
        self.ids = pd.Index(ids, dtype="str")
        self.names = self.ids if names is None else pd.Index(names, dtype="str")

    def __len__(self) -> int:
        return len(self.ids)

    def at(self, row: int) -> tuple[str, str]:
        """Return one row's ID and name."""
        ids, names = self._columns
        return ids[row].as_py(), names[row].as_py()

    @cached_property
    def _columns(self) -> tuple[pa.Array, pa.Array]:
        """Arrow hands out one value several times faster than pandas, and a list would copy all."""
        return pa.array(self.ids), pa.array(self.names)

    def find(self, ids: Iterable[str]) -> Tensor:
        """Return the row of each ID, or -1 where it is unknown."""
        return torch.from_numpy(self.ids.get_indexer(pd.Index(ids, dtype="str")))

    def row(self, id_: str) -> int:
        """Return the row of one ID; an unknown ID is an error that names the closest ones."""
        if str(id_) in self.ids:
            return self.ids.get_loc(str(id_))
        named = self.ids[self.names == id_]
        if len(named):
            choices = " or ".join(map(repr, named[:3]))
            raise NotFoundError(
                f"{id_!r} is a name, not an ID; give that {self.kind}'s ID, {choices}"
            )
        raise NotFoundError(unknown(self.kind, str(id_), self.ids))
