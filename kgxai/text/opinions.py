"""Finding what a parsed review praises and blames."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from spacy.tokens import Doc


class Mention(NamedTuple):
    noun: str
    compound: str
    sentiment: int
    opinion: str
    sentence: str


@cache
def _lexicon() -> dict[str, float]:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer().lexicon


def find_mentions(review: "Doc") -> Iterator[Mention]:
    for word in review:
        value = _lexicon().get(word.lower_, 0)
        if not value or word.dep_ not in ("amod", "acomp"):
            continue
        subjects = [child for child in word.head.children if child.dep_ == "nsubj"]
        negated = any(child.dep_ == "neg" for child in word.head.children)
        for noun in [word.head] if word.dep_ == "amod" else subjects:
            if noun.pos_ == "NOUN":
                sign = 1 if (value > 0) != negated else -1
                yield Mention(noun.lemma_.lower(), "", sign, word.lower_, word.sent.text)
