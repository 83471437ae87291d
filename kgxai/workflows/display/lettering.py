"""Fitting text into a drawing. SVG wraps nothing, and the reader's font is not known."""

import unicodedata

_NARROW, _BROAD = set(" .,:;'!|()-fijlrtI"), set("mwMW@%&…")


def length(text: str) -> float:
    """Return a generous estimate of the width of sans-serif text, in ems."""
    return sum(map(_advance, text))


def wrap(text: str, ems: float, most: int) -> list[str]:
    """Break text into at most `most` lines of that width, and cut what is left over.

    >>> wrap("The Good, the Bad and the Ugly", 8, 2)
    ['The Good, the', 'Bad and the…']
    >>> wrap("B00ABCDEFG", 4.5, 3)
    ['B00AB', 'CDEFG']
    """
    rest, lines = " ".join(text.split()), list[str]()
    while rest and len(lines) < most:
        end = _fitting(rest, ems)
        if end < len(rest) and len(lines) == most - 1:
            return [*lines, rest[: _fitting(rest, ems - length("…"))].rstrip() + "…"]
        if end < len(rest) and (space := rest.rfind(" ", 0, end + 1)) > 0:
            end = space
        elif end < len(rest) and (word := len(rest.split(" ", 1)[0])) < 2 * end:
            end = (word + 1) // 2  # halves of an ID read better than a stray letter
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    return lines


def _fitting(text: str, ems: float) -> int:
    """Return how many characters fit, and at least one."""
    for count, character in enumerate(text):
        if (ems := ems - _advance(character)) < 0:
            return max(count, 1)
    return len(text)


def _advance(character: str) -> float:
    if unicodedata.combining(character):
        return 0
    if character in _BROAD or unicodedata.east_asian_width(character) in "WF":
        return 1.05
    if character in _NARROW:
        return 0.37
    return 0.62 if character.islower() else 0.72
