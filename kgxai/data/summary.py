"""The account of a build: what the graph holds, and what was left out of it and why."""

from dataclasses import dataclass, field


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

    def drop(self, table: str, rows: int, reason: str) -> None:
        if rows:
            self.dropped.append(Dropped(table, int(rows), reason))

    def note(self, count: int, what: str) -> None:
        if count:
            self.notes.append(f"{what}: {count:,}")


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
    fingerprint: str
