"""Figures and tables as plain text, before the terminal or a page lays them out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Role = Literal["explainer", "reference", "ceiling"]


@dataclass(frozen=True)
class Section:
    """A table whose first `left` columns name the row. Any part may be missing.

    `key` is one paragraph, broken into lines for the terminal. Each of the `lines` stands alone.
    """

    title: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    key: Sequence[str] = ()
    lines: Sequence[str] = ()
    left: int = 1


def figure(value: float | None, style: str = ".3f") -> str:
    return "n/a" if value is None else format(value, style)


def share(part: float) -> str:
    """One of a thousand paths has a small share, but not none.

    >>> share(0.004), share(0), share(0.25)
    ('<1%', '0%', '25%')
    """
    return "<1%" if 0 < part <= 0.005 else f"{part:.0%}"


def labelled(name: str, id_: str) -> str:
    return id_ if name == id_ else f"{name} [{id_}]"
