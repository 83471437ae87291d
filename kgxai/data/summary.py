"""The account of a build: what the graph holds, and what was left out of it and why."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsInt


@dataclass(frozen=True)
class Dropped:
    table: str
    rows: int
    reason: str


@dataclass
class Ledger:
    """Collects every row that is left out, so that none goes silently."""

    dropped: list[Dropped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def drop(self, table: str, rows: SupportsInt, reason: str) -> None:
        """Rows that two steps leave out for the same reason share one entry."""
        for place, entry in enumerate(self.dropped):
            if (entry.table, entry.reason) == (table, reason):
                self.dropped[place] = Dropped(table, entry.rows + int(rows), reason)
                return
        if rows:
            self.dropped.append(Dropped(table, int(rows), reason))

    def note(self, count: SupportsInt, what: str) -> None:
        if count:
            self.notes.append(f"{what}: {int(count):,}")


@dataclass(frozen=True)
class Summary:
    source: str
    users: int
    items: int
    aspects: int
    mentions: int
    triples: int
    entities: dict[str, int]
    interactions: dict[str, int]
    split: str
    metapaths: list[str]
    dropped: list[Dropped]
    notes: list[str]
    # Notes that must not be missed: the graph is probably not what was meant.
    warnings: list[str]
    fingerprint: str


def listed(things: Sequence[str | Path], most: int = 12) -> str:
    """Return the first few for a message. A path is shown by its name."""
    names = [t if isinstance(t, str) else t.name + "/" * t.is_dir() for t in things[:most]]
    return ", ".join(names) + (f" and {len(things) - most:,} more" if len(things) > most else "")
