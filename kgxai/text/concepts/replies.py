"""From whatever a language model wrote to the concept of each word that it was given."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

LONGEST_NAME = 40

_MOST_FALSE_STARTS, _DEEPEST = 50, 8
_NAME_KEYS = ("concept", "category", "group", "name", "label", "topic", "title")
# Names that say nothing of their words. Merged over batches, they would be the largest concept.
_NO_NAME = re.compile(
    r"(other|misc|miscellaneous|none|null|n/a|unknown|uncategori[sz]ed|unclassified|ungrouped"
    r"|concept|category|group|name|word)s?( ?\d+| name| words)?"
)
_OPENING = re.compile(r"[{\[]")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\],"]')
# Outside JSON, an entry ends with its line, at a bracket, or before the next key in quotes.
_BREAK = re.compile(r"""[\n{}\]]|,(?= ?["'][^"']{1,80}["'] ?:)""")
_MARKS = " \t\"'`*•-.[#"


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
    found, loosely = _placed(as_json, given), _placed(_loose_pairs(text, given), given)
    return loosely if len(loosely) > 2 * len(found) else found


def _placed(pairs: Iterable[tuple[str, str]], given: dict[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for word, label in pairs:
        if (known := given.get(word.strip().casefold())) and (name := _name(label)):
            found.setdefault(known, name)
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
    decoder, place, failures = json.JSONDecoder(object_pairs_hook=_Object, strict=False), 0, 0
    while failures < _MOST_FALSE_STARTS and (opening := _OPENING.search(text, place)):
        try:
            value, place = decoder.raw_decode(text, opening.start())
            yield value
        except (ValueError, RecursionError):
            place, failures = opening.end(), failures + 1
            for whole in _completions(text[opening.start() :]):
                with suppress(ValueError, RecursionError):
                    yield decoder.decode(whole)


def _completions(text: str) -> list[str]:
    """Close JSON that breaks off: after its last token, and at its last comma.

    Parsers of partial JSON keep the last of two equal keys, and a model that rambles errs last.

    >>> _completions('{"a": ["b", "c')
    ['{"a": ["b",]}', '{"a": ["b"]}']
    """
    closing, at_end, at_comma = "", (0, ""), (0, "")
    for token in _TOKEN.finditer(text):
        if token[0] == ",":
            at_comma = token.start(), closing
        elif token[0] in "{[":
            closing = ("}" if token[0] == "{" else "]") + closing
        elif token[0] in "}]":
            closing = closing[1:]
        if token[0] == '"' or not 0 < len(closing) <= _DEEPEST:
            break
        at_end = token.end(), closing
    return [text[:end] + closing for end, closing in (at_end, at_comma)]


def _pairs(
    value: object, name: str, given: Collection[str], depth: int
) -> Iterator[tuple[str, str]]:
    """Yield (word, concept) from a value that stands under the key `name`."""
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
        listings = [(key, _listed(inner)) for key, inner in value]
        by_word = _is_by_word(listings, given)
        for (key, inner), (_, listed) in zip(value, listings, strict=True):
            if by_word and listed:  # {"cheap": "price"}
                yield key, listed[0]
            else:  # {"price": [...]} or {"price": {"words": [...]}}
                yield from _pairs(inner, name if key == "words" else key, given, depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from _pairs(inner, name, given, depth + 1)


def _listed(value: object) -> list[str]:
    if isinstance(value, str):
        return value.split(",")
    return [inner for inner in value if isinstance(inner, str)] if isinstance(value, list) else []


def _is_by_word(listings: list[tuple[str, list[str]]], given: Collection[str]) -> bool:
    """Tell "cheap: price" from "price: cheap, cost" by what most entries look like."""
    singles = [(key, listed[0]) for key, listed in listings if len(listed) == 1]
    keys, values = (sum(pair[n].strip().casefold() in given for pair in singles) for n in (0, 1))
    return 2 * len(singles) > len(listings) and keys >= max(values, 1)


def _loose_pairs(text: str, given: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield (word, concept) from broken JSON, from "name: word" lines, or from bullet lists."""
    listings: list[tuple[str, list[str]]] = []
    for line in _BREAK.split(re.sub("->|=>|→", ":", text)):
        line = re.sub(r"^\s*\d+[.)]", "-", line).strip()
        if ":" in line or line.startswith("#"):
            name, _, line = line.partition(":")
            listings.append((name.strip(_MARKS), []))
        elif not listings or not line.startswith(tuple("-*•\"'[")):
            continue
        if not re.fullmatch(r'"[^"]*', line.strip()):  # or the reply broke off in it
            listings[-1][1].extend(filter(None, (part.strip(_MARKS) for part in line.split(","))))
    listings = [(key, listed) for key, listed in listings if listed]
    by_word = _is_by_word(listings, given)
    for key, listed in listings:
        yield from [(key, listed[0])] if by_word else ((word, key) for word in listed)
