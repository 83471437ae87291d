"""Finding an aspect in a table of words, however either is spelt."""

from collections.abc import Iterable

from kgxai.text.words import forms


def plain(term: str) -> str:
    """Return a word or a compound in lower case, with spaces between its parts.

    >>> plain("Sound_Quality"), plain(" set-up")
    ('sound quality', 'set up')
    """
    return " ".join(term.casefold().replace("_", " ").replace("-", " ").split())


class Matcher:
    """Gives a term's concept. The spelling that is listed wins over a singular or a plural.

    >>> find = Matcher([("glass", "material"), ("glasses", "eyewear"), ("bucks", "price")]).find
    >>> find("Glasses"), find("glass"), find("buck"), find("strap")
    ('eyewear', 'material', 'price', None)
    """

    def __init__(self, listed: Iterable[tuple[str, str]]) -> None:
        """`listed` holds (word, concept)."""
        pairs = sorted(listed)
        self._exact = dict(pairs)
        self._plain = {plain(word): concept for word, concept in pairs}
        self._plural = {form: c for word, c in self._plain.items() for form in forms(word)}

    def find(self, term: str) -> str | None:
        key = plain(term)
        if found := self._exact.get(term.lower()) or self._plain.get(key) or self._plural.get(key):
            return found
        return next((self._plain[f] for f in sorted(forms(key)) if f in self._plain), None)
