"""Review text as shops store it, made fit for a parser."""

import re
import unicodedata
from collections.abc import Iterator

from kgxai.core.markup import without_entities, without_tags

# The parser's memory grows with the length of a text, so long reviews go to it in pieces.
LONGEST_PIECE = 5000

_CODE = re.compile(r"<(script|style)\b.{0,5000}?</\1>|\[\[[A-Z]+ID:\w+\]\]", re.DOTALL | re.I)
# Links and other long runs hold no opinion, and spaCy's tokeniser is quadratic in them.
_NOT_A_WORD = re.compile(r"\b(?:https?://|www\.)\S+|\S{80,}")
# Control characters, and halves of a character that an export cut in two.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff\ud800-\udfff]")
_REPEATED_MARK = re.compile(r"([^\w\s])\1{3,}")
_RUN_TOGETHER = re.compile(r"(?<=[a-z0-9)\"'][.!?])(?=[A-Z])|(?<=[!?.]{2})(?=[A-Za-z])")
_NO_SPACE = re.compile(r"(?<=[a-z][,;:!?)])(?=[A-Za-z])|(?<=[a-z])(?=\([A-Za-z]{2})")
_OPEN_LINE = re.compile(r"(?<=[\w)]) ?\n(?=[^a-z])")
_QUOTES = str.maketrans("‘’`“”", "'''\"\"")
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ENGLISH = word_set(
    """the and it it's this that these they with for you your my of to is are were have has had not
    but very be at from or if just what when would will can don't works great good well an one
    so as than without only all out up was been"""
)
# Common words of Spanish, Portuguese, French, Italian, German and Dutch that English lacks.
_FOREIGN = word_set(
    """el la los las que y en un una es por para con muy pero del lo se su muito não uma com é os
    bom bueno buena buen excelente producto produto le les et est une pas pour très je des du ce
    avec il di che molto sono ottimo der das und ist nicht ein eine ich sehr mit für auch aber het
    een niet ik voor zeer goed"""
)


def clean(text: str) -> str:
    """Remove markup and links, and part sentences that have run together.

    >>> clean("It&#39;s <b>good</b>.The end<br />Buy it")
    "It's good. The end. Buy it"
    """
    text = unicodedata.normalize("NFKC", without_entities(text)).translate(_QUOTES)
    text = _REPEATED_MARK.sub(r"\1\1\1", _UNPRINTABLE.sub("", text))
    text = without_tags(_CODE.sub(" ", text))
    text = "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())
    text = _OPEN_LINE.sub(". ", _NOT_A_WORD.sub("", text))
    text = " ".join(_NO_SPACE.sub(" ", _RUN_TOGETHER.sub(" ", text)).split())
    # The tagger takes words in capitals for names.
    return text.lower() if text.isupper() or text.istitle() else text


def has_words(text: str) -> bool:
    return _WORD.search(text) is not None


def is_english(text: str) -> bool:
    """Judge by script and common words. A text that gives no sign either way counts as English.

    >>> is_english("Sturdy case"), is_english("La funda es muy buena")
    (True, False)
    """
    words = _WORD.findall(text.lower())
    if 2 * sum(len(word) for word in words if word.isascii()) < sum(map(len, words)):
        return False
    english = sum(word in _ENGLISH for word in words)
    if len(words) >= 25 and english < 0.04 * len(words):
        return False
    return sum(word in _FOREIGN for word in words) <= english


def pieces(text: str) -> Iterator[str]:
    """Cut a text into parts of at most `LONGEST_PIECE` characters, between sentences if it can."""
    start = 0
    while len(text) - start > LONGEST_PIECE:
        window = text[start : start + LONGEST_PIECE]
        end = max(window.rfind(mark) for mark in (". ", "! ", "? ")) + 2
        if end == 1:
            end = window.rfind(" ") + 1 or LONGEST_PIECE
        yield window[:end].strip()
        start += end
    yield text[start:]
