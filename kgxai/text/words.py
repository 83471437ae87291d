"""The one tokeniser of all text models, references and metrics."""

import re
from collections.abc import Iterable, Sequence

Words = tuple[str, ...]

# A sentence is cut after this many tokens, as in Zhou et al. 2024.
MAX_WORDS = 20

# Of all punctuation only commas are tokens: a full stop would be a free match in BLEU.
TOKEN = re.compile(r"\$?[^\W_]+(?:(?:['’-]|(?<=\d)[./,](?=\d))[^\W_]+)*%?|,")


def words(text: str) -> Words:
    """Split a text into lower-case tokens.

    >>> words("It's well-made, for $9.50!")
    ("it's", 'well-made', ',', 'for', '$9.50')
    """
    return tuple(TOKEN.findall(text.lower().replace("’", "'")))


def spelled(tokens: Iterable[str]) -> str:
    """Write tokens as a sentence for people.

    >>> spelled(["i'm", "happy", ",", "and", "i", "play", ","])
    "I'm happy, and I play."
    """
    text = re.sub(r"\bi\b(?!-)", "I", " ".join(tokens).replace(" ,", ",").strip(", "))
    return f"{text[0].upper()}{text[1:]}." if text else ""


def forms(noun: str) -> set[str]:
    """Return a noun with its possessive and what may be its regular plural."""
    stems = re.sub("y$", "ie", noun), re.sub("fe?$", "ve", noun), noun
    endings = ["es"] * noun.endswith(("s", "x", "z", "ch", "sh", "o"))
    return {noun, f"{noun}'s", *(f"{stem}s" for stem in stems), *(noun + e for e in endings)}


def naming(aspect: str, tokens: Sequence[str]) -> str:
    """Return the token that names an aspect, or "". That of a compound is its last word.

    >>> naming("battery", words("Both batteries last")), naming("sound quality", words("Quality"))
    ('batteries', '')
    """
    *first, last = words(aspect) or ("",)
    wanted = forms(last)
    for place in range(len(first), len(tokens)):
        if tokens[place] in wanted and list(tokens[place - len(first) : place]) == first:
            return tokens[place]
    return ""
