"""Node types, relations and metapaths."""

from typing import NamedTuple

USER, ITEM, ASPECT = "user", "item", "aspect"
REVERSE_PREFIX = "rev_"

# The longest metapath that the pair search and PGPR follow.
MAX_HOPS = 3


class Relation(NamedTuple):
    """A typed, directed relation: DGL's canonical edge type."""

    head: str
    name: str
    tail: str

    @property
    def is_reverse(self) -> bool:
        return self.name.startswith(REVERSE_PREFIX)

    @property
    def reverse(self) -> "Relation":
        if self.is_reverse:
            return Relation(self.tail, self.name.removeprefix(REVERSE_PREFIX), self.head)
        return Relation(self.tail, REVERSE_PREFIX + self.name, self.head)


INTERACT = Relation(USER, "interact", ITEM)
MENTIONS = Relation(USER, "mentions", ASPECT)
DESCRIBED_BY = Relation(ITEM, "described_by", ASPECT)
BUILT_IN = (INTERACT, MENTIONS, DESCRIBED_BY)

Metapath = tuple[Relation, ...]
