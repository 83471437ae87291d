"""Finding kgxai's columns among the names that a file gives to its own."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kgxai.data.summary import listed
from kgxai.errors import DataError


def _ids(nouns: str) -> list[str]:
    # A bare `product` or `movie` holds a name as often as an ID, so it is not taken.
    return [f"{noun}_id" for noun in nouns.split()]


_ITEMS = "item product movie film book article track song game business video anime"
USUAL_NAMES: dict[str, Sequence[str]] = {
    "user": ["uid", *_ids("user customer reviewer client member visitor shopper buyer")],
    "item": [
        *("iid", "asin", "parent_asin", "sku", "isbn"),
        *_ids(f"{_ITEMS} artist"),
    ],
    "rating": ["ratings", "stars", "star_rating", "overall", "score"],
    "timestamp": [
        *("time", "date", "datetime", "ts", "unix_time", "unix_timestamp", "unix_review_time"),
        *("created_at", "rated_at", "event_time", "review_date", "order_date", "purchase_date"),
    ],
    "text": ["review", "review_text", "review_body"],
    "name": ["title", *(f"{n}_{e}" for n in _ITEMS.split() for e in ("name", "title"))],
    "aspect": ["feature"],
    "sentiment": ["polarity"],
    "head": ["head_id"],
    "relation": ["relation_id"],
    "tail": ["tail_id"],
}
_DECLARED = re.compile(r"(.+?)\s*:\s*(token|token_seq|float|float_seq)", re.IGNORECASE)


def name_and_type(cell: str) -> tuple[str, str]:
    """Return a header cell as a name, and the type that it declares in RecBole's way.

    >>> name_and_type(" Release Year:token"), name_and_type("head-type")
    (('release_year', 'token'), ('head_type', ''))
    """
    name = cell.strip().lstrip("#\ufeff").strip().lower()
    name, kind = found.groups() if (found := _DECLARED.fullmatch(name)) else (name, "")
    return re.sub(r"[\s-]+", "_", name), kind


def spelling(cell: str) -> str:
    """Return what `userId`, `User ID` and `user_id:token` have in common."""
    return re.sub(r"[_.]", "", name_and_type(cell)[0])


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader asks for, by kgxai's names."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    # The file's own name for a column, as the user gave it; "" leaves an optional column unread.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Usual names in this kind of table, in place of those in USUAL_NAMES.
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    others: bool = False
    # How messages begin the option that fills `columns`; "" if the command has none.
    option: str = "--column "
    # The column that may hold a list, for a row that stands for one row for each member.
    spread: str = ""

    def candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Return the positions that could hold each column.

        A name that the user gave comes first, then kgxai's own, then the usual ones.
        """
        spelt = [spelling(cell) for cell in header]
        names = [*self.required, *(n for n in self.optional if self.columns.get(n) != "")]
        found: dict[str, list[int]] = {}
        for called in (
            {name: [self.columns[name]] for name in names if self.columns.get(name)},
            {name: [name] for name in names},
            {name: self.aliases.get(name, USUAL_NAMES.get(name, ())) for name in names},
        ):
            taken = {at for places in found.values() for at in places}
            for name, cells in called.items():
                fitting = set(map(spelling, cells))
                places = [at for at, s in enumerate(spelt) if s in fitting and at not in taken]
                # Of `userId` and `user_id`, --column takes the one that it spells out.
                exact = [at for at in places if header[at].strip() == self.columns.get(name)]
                if places:
                    found.setdefault(name, exact or places)
        return {name: found[name] for name in names if name in found}

    def count(self, header: Sequence[str]) -> int:
        """Return how many of the required columns `header` has."""
        return len(set(self.required) & set(self.candidates(header)))

    def positions(self, header: Sequence[str], where: str) -> dict[str, int]:
        """Return the position of each column to read. `where` is the header's place."""
        found = self.candidates(header)
        if missing := [name for name in self.required if name not in found]:
            sought = " or ".join(repr(self.columns.get(name) or name) for name in missing)
            option = f", or {self.option}{missing[0]}=NAME must say which one it is"
            raise DataError(
                f"{where}: no column is called {sought} (found {quoted(header)}); the header must "
                f"name the columns {', '.join(self.required)}{option if self.option else ''}"
            )
        for name, (first, *rest) in found.items():
            if rest and len({name_and_type(header[at])[0] for at in (first, *rest)}) == 1:
                twice = name_and_type(header[first])[0]
                raise DataError(f"{where}: two columns are called {twice!r}; rename one")
            if rest:
                one, other = header[first].strip(), header[rest[0]].strip()
                fix = self.choice(name, one, other)
                raise DataError(f"{where}: both {one!r} and {other!r} could be the {name}; {fix}")
        positions = {name: places[0] for name, places in found.items()}
        for at, cell in enumerate(header if self.others else ()):
            if (name := name_and_type(cell)[0]) and at not in positions.values():
                while name in positions or name in self.optional:
                    name += "_"
                positions[name] = at
        return positions

    def choice(self, name: str, one: str, other: str) -> str:
        """Return how to say which of two columns is `name`."""
        options = (self.option + shlex.quote(f"{name}={own}") for own in (one, other))
        return f"choose with {' or '.join(options)}" if self.option else f"call only one {name!r}"

    def rivals(self, header: Sequence[str]) -> list[tuple[str, str]]:
        """Return each column, such as `item_id`, that lost to one called just `user` or `item`."""
        spelt = set(map(spelling, header))
        return [
            (name, cell.strip())
            for name in ("user", "item")
            if name in self.required and name in spelt - self.mapped(header) and not self.others
            for cell in header
            if spelling(cell) in map(spelling, USUAL_NAMES[name])
        ]

    def mapped(self, header: Sequence[str]) -> frozenset[str]:
        """Return the names in `columns` that apply to this header."""
        spelt = {"", *map(spelling, header)}
        given = (name for name in (*self.required, *self.optional) if name in self.columns)
        return frozenset(name for name in given if spelling(self.columns[name]) in spelt)


def quoted(header: Sequence[str]) -> str:
    return listed([repr(cell.strip()[:40]) for cell in header if cell.strip()])
