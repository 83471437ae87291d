"""From whatever a language model wrote to the concept of each word that it was given."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from pydantic_core import from_json

LONGEST_NAME = 40

_MOST_STARTS, _DEEPEST = 500, 8
_NAME_KEYS = ("concept", "category", "group", "name", "label", "topic", "title")
# Names that say nothing of their words. Merged over batches, they would be the largest concept.
_NO_NAME = re.compile(
    r"(other|misc|miscellaneous|none|null|n/a|unknown|uncategori[sz]ed|unclassified|ungrouped"
    r"|concept|category|group|name|word)s?( ?\d+| name| words)?"
)
_OPENING = re.compile(r"[{\[]")


class _Object(list[tuple[str, object]]):
    """A JSON object that keeps repeated keys."""


def read_reply(text: str, words: Collection[str]) -> dict[str, str]:
    """Return word -> concept. A word keeps its first concept, and invented words are ignored.

    >>> read_reply('Sure! {"Price": ["cheap", "gold"], "Sound": ["Loud", "cheap", "to',
    ...            ["cheap", "loud", "tone"])
    {'cheap': 'price', 'loud': 'sound'}
    """
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    given = {word.casefold(): word for word in words}
    as_json = (pair for value in _values(text) for pair in _pairs(value, "", given, 0))
    return max(_placed(as_json, given), _placed(_lines(text), given), key=len)


def _placed(pairs: Iterable[tuple[str, str]], given: dict[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for word, label in pairs:
        if (known := given.get(word.strip().casefold())) and known not in found:
            if name := _name(label):
                found[known] = name
    return found


def _name(label: str) -> str:
    """Return a name in lower case that is fit for a table and a terminal, or "".

    >>> _name("**Sound_Quality**"), _name("=1+1"), _name("Group 2")
    ('sound quality', '', '')
    """
    if len(label) > 4 * LONGEST_NAME:
        return ""
    name = " ".join(re.sub(r"[^\w&/'-]|_", " ", label.lower()).split()).strip("&/'- ")
    fit = len(name) <= LONGEST_NAME and any(map(str.isalpha, name))
    return name if fit and not _NO_NAME.fullmatch(name) else ""


def _values(text: str) -> Iterator[object]:
    """Yield the JSON values among the prose. The last may break off."""
    decoder, place = json.JSONDecoder(object_pairs_hook=_Object, strict=False), 0
    for _ in range(_MOST_STARTS):
        if not (opening := _OPENING.search(text, place)):
            return
        try:
            value, place = decoder.raw_decode(text, opening.start())
            yield value
        except (ValueError, RecursionError):
            place = opening.end()
            with suppress(ValueError):
                yield from_json(
                    text[opening.start() :].encode(errors="replace"), allow_partial=True
                )


def _pairs(
    value: object, name: str, given: Collection[str], depth: int
) -> Iterator[tuple[str, str]]:
    """Yield (word, concept) from a value that stands under the key `name`."""
    if isinstance(value, dict):
        value = _Object(value.items())
    if depth > _DEEPEST:
        return
    if isinstance(value, str):
        yield from ((word, name) for word in value.split(","))
    elif isinstance(value, _Object):
        labels = {key.lower(): inner for key, inner in value if isinstance(inner, str)}
        fields = {key.lower() for key, _ in value}
        label = next((key for key in _NAME_KEYS if key in labels), None)
        if label and len(fields) <= 4:  # {"concept": "price", "words": [...]}
            if len(fields) == 1:  # {"cheap": {"concept": "price"}}
                yield name, labels[label]
            for key, inner in value:
                if key.lower() != label:
                    yield from _pairs(inner, labels[label], given, depth + 1)
            return
        by_word = 2 * sum(key.casefold() in given for key in labels) > len(labels)
        for key, inner in value:
            if by_word and isinstance(inner, str) and "," not in inner:  # {"cheap": "price"}
                yield key, inner
            else:  # {"price": [...]} or {"price": {"words": [...]}}
                yield from _pairs(inner, name if key == "words" else key, given, depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from _pairs(inner, name, given, depth + 1)


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Yield (word, concept) from broken JSON, "Price: cheap, cost", or lists under headings."""
    name = ""
    for line in re.split(r"[\n{\]]", text):
        line = re.sub(r"^\s*\d+[.)]", "-", line).strip()
        if ":" in line or line.startswith("#"):
            name, _, line = line.partition(":")
        elif line and not line.startswith(("-", "*", "•", '"', "'", "[")):
            name = ""
        yield from ((word.strip(" \t\"'`*•-.[}"), name) for word in line.split(","))
