"""What makes a result display in a notebook. Nothing that renders is imported until then."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar, overload

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


class Shown:
    """It has no state, so a dataclass keeps its fields, its equality and its JSON."""

    def to_frame(self) -> "pd.DataFrame":
        """Return a table whose columns do not depend on what the result holds."""
        from kgxai.workflows.display.frames import frame

        return frame(self)

    def _repr_html_(self) -> str:
        from kgxai.workflows.display.notebook import html

        return html(self)


class Rows(list[T], Shown):
    """A list that still displays after it is sliced, copied or added to."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: Any) -> Any:
        found: Any = super().__getitem__(index)
        return type(self)(found) if isinstance(index, slice) else found

    def __add__(self, other: list[Any]) -> list[Any]:
        joined = super().__add__(other)
        return type(self)(joined) if type(other) is type(self) else joined

    def copy(self) -> Self:
        return self[:]


class Stream(Iterator[T]):
    """Rows that are computed as they are read. Displaying it reads none."""

    def __init__(self, rows: Iterable[T], kind: type[Rows[T]]) -> None:
        self._rows, self._kind = iter(rows), kind

    def __next__(self) -> T:
        return next(self._rows)

    def __repr__(self) -> str:
        return f"<{self._kind.__name__}, computed as they are read: iterate, or call to_frame()>"

    def to_frame(self) -> "pd.DataFrame":
        """Read all the rows that are left into a table."""
        return self._kind(self).to_frame()
