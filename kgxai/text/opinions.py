"""Patterns in a dependency parse that join an opinion to what it is about.

The rules prefer missing an opinion to reporting a false one.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from kgxai.text import lexicon
from kgxai.text.cleaning import word_set
from kgxai.text.scope import (
    children,
    denies,
    first_conjunct,
    has_child,
    idiom_before,
    is_modal,
    is_negated,
    is_stated,
    is_verb,
    subject,
)
from kgxai.text.targets import (
    is_described,
    modified_noun,
    name_of,
    nouns_at,
    objects_of,
    subjects_of,
)

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token


class Mention(NamedTuple):
    """`noun` is "life" and `compound` "battery life". Either is empty where it names no aspect."""

    noun: str
    compound: str
    sentiment: int
    opinion: str
    sentence: str


class _Opinion(NamedTuple):
    target: "Token"
    sign: int
    words: str


_LINKING = word_set("be seem appear sound look feel taste smell remain stay become get")
# In tokens. A longer sentence is a list or lacks its stops, and its parse is noise.
_LONGEST_SENTENCE = 200
_SIZES = ("small", "large", "big")
_LITTLE = ("less", "little", "reduced")


def find_mentions(review: "Doc") -> Iterator[Mention]:
    for sentence in review.sents:
        found: dict[Mention, None] = {}
        for word in sentence if len(sentence) <= _LONGEST_SENTENCE else ():
            for target, sign, words in _opinions(word):
                noun, compound = name_of(target)
                if sign and (noun or compound):
                    found[Mention(noun, compound, sign, words, sentence.text)] = None
        yield from found


def _opinions(word: "Token") -> Iterator[_Opinion]:
    describes = word.pos_ == "ADJ" or word.dep_ in ("acomp", "amod")
    if describes or _is_enough(word) or _is_participle(word):
        yield from _modifier(word)
        yield from _predicate(word)
    if word.lower_ in lexicon.MANNER:
        yield from _manner(word)
    if word.lower_ in lexicon.MOODS:
        yield from _mood(word)
    if word.pos_ == "VERB":
        yield from _verb(word)
    if word.pos_ == "NOUN":
        yield from _fault(word)


def _stated(word: "Token", target: "Token", sign: int, words: str) -> Iterator[_Opinion]:
    """Yield the opinion that `word` carries, turned round if it is denied."""
    if sign and is_stated(word):
        negated = is_negated(word)
        yield _Opinion(target, -sign if negated else sign, f"not {words}" if negated else words)


def _modifier(adjective: "Token") -> Iterator[_Opinion]:
    """As in "It has a great sound"."""
    noun = modified_noun(adjective)
    # "A better case" is nearly always some other product.
    compares = _is_comparative(adjective) or has_child(adjective, "least")
    if noun is None or compares or not is_described(noun):
        return
    text, name = adjective.lower_, noun.lemma_.lower()
    if text in lexicon.SPEEDS and name not in lexicon.SERVICES:
        return
    if text in lexicon.ONLY_AS_PREDICATE and not children(adjective, "advmod"):
        return
    # "The tin is a nice touch" is about the tin.
    stands_in = name in lexicon.GENERIC and noun.dep_ == "attr" and not any(name_of(noun))
    for target in subjects_of(noun.head) if stands_in else [noun]:
        yield from _stated(adjective, target, _polarity(adjective, noun), text)


def _predicate(adjective: "Token") -> Iterator[_Opinion]:
    """As in "The strap is light and sturdy", "it sounds great", "I find the lid too tight"."""
    first = first_conjunct(adjective)
    # In "is long enough" the parser may hang either word on the other.
    first = first.head if first.head.lower_ == "enough" else first
    verb = first.head
    idiom = idiom_before(first)
    if idiom and idiom.start and modified_noun(first) is None:
        verb = first.doc[idiom.start - 1]
        targets = subjects_of(verb) if verb.lemma_ in _LINKING else []
    elif _is_participle(first) and children(first, "aux", "auxpass"):
        verb, targets = first, subjects_of(first)
    elif first.dep_ == "conj" and _is_participle(verb):
        targets = [] if children(first, "nsubj") else subjects_of(verb)
    elif first.dep_ in ("ccomp", "oprd") and verb.lemma_ in ("find", "call", "consider"):
        holders = children(first, "nsubj") or children(verb, "dobj")
        targets = [noun for holder in holders for noun in nouns_at(holder)]
    elif _is_complement(first) and verb.lemma_.lower() in _LINKING:
        targets = [] if children(first, "nsubj") else subjects_of(verb)
    else:
        return
    beside = [adjective.head] if adjective.dep_ == "conj" else children(adjective, "conj")
    denied = [word for word in (adjective, *beside) if is_negated(word)]
    for target in targets:
        # "Neither good nor bad" gives no verdict.
        if not {1, -1} <= {_polarity(word, target) for word in denied}:
            yield from _judge(adjective, verb, target)


def _judge(adjective: "Token", verb: "Token", target: "Token") -> Iterator[_Opinion]:
    text = adjective.lower_
    comparative = _is_comparative(adjective)
    sign = _polarity(adjective, target)
    if idiom_before(adjective):
        yield from _stated(adjective, target, sign, text)
        return
    if has_child(adjective, "less", "least"):
        sign, text = -sign, f"less {text}"
    elif has_child(adjective, "more"):
        text = f"more {text}"

    if comparative and verb.dep_ == "ccomp" and verb.head.lemma_.lower() == "wish":
        yield _Opinion(target, -1, f"could be {text}")
    elif comparative and is_modal(verb):
        if denies(verb) and has_child(verb, "could"):
            yield _Opinion(target, sign, f"could not be {text}")
        elif has_child(verb, "could", "should") and not denies(verb) and sign >= 0:
            yield _Opinion(target, -1, f"could be {text}")
    elif comparative and is_negated(adjective):
        # "Never sounded better" praises, and "is no better" gives no verdict.
        if has_child(verb, "never"):
            yield _Opinion(target, sign, f"never {text}")
    elif any(child.lower_ == "too" for child in adjective.lefts):
        # "Not too good" is an understatement, where "not too big" denies an excess.
        understated = sign > 0 and is_negated(adjective)
        yield from _stated(adjective, target, 1 if understated else -1, f"too {text}")
    elif _is_enough(adjective):
        yield from _stated(adjective, target, sign or 1, f"{text} enough")
    elif adjective.lemma_ == "cheap" and verb.lemma_.lower() in ("look", "feel", "seem", "sound"):
        yield from _stated(adjective, target, -1, text)
    elif not sign and not comparative and _is_understated(adjective):
        yield from _stated(adjective, target, -1, f"a bit {text}")
    else:
        yield from _stated(adjective, target, sign, text)


def _manner(adverb: "Token") -> Iterator[_Opinion]:
    """As in "The lid fits well", "the case is poorly made"."""
    verb = adverb.head
    lemma = verb.lemma_.lower()
    if adverb.dep_ not in ("advmod", "acomp", "oprd") or lemma not in lexicon.PERFORMING:
        return
    if (adverb.dep_ == "acomp" and lemma in _LINKING) or has_child(adverb, "as"):
        return
    words = " ".join(word.lower_ for word in sorted((verb, adverb)))
    if verb.dep_ == "amod":
        targets = [verb.head] if is_described(verb.head) else []
    else:
        first = first_conjunct(verb)
        targets = subjects_of(verb, first.head if first.dep_ == "acomp" else verb)
    for target in targets:
        yield from _stated(adverb, target, lexicon.MANNER[adverb.lower_], words)


def _mood(adjective: "Token") -> Iterator[_Opinion]:
    """As in "I am pleased with the finish"."""
    text, sign = adjective.lower_, lexicon.MOODS[adjective.lower_]
    verb = adjective if is_verb(adjective) else adjective.head
    for target in objects_of(adjective, "with", "by", "in"):
        if idiom_before(adjective) or not _is_comparative(adjective):
            yield from _stated(adjective, target, sign, text)
        elif denies(verb) and has_child(verb, "could") and not has_child(adjective, "less"):
            more = "more " if has_child(adjective, "more") else ""
            yield _Opinion(target, sign, f"could not be {more}{text}")


def _verb(verb: "Token") -> Iterator[_Opinion]:
    """As in "I love the colour", "the zip broke", "you can't beat the price"."""
    lemma, doer = verb.lemma_.lower(), subject(verb)
    objects = [noun for child in children(verb, "dobj") for noun in nouns_at(child)]
    if lemma in lexicon.LIKING:
        by_reviewer = verb.dep_ == "ROOT" if doer is None else doer.lower_ in ("i", "we")
        for target in objects if by_reviewer else []:
            # "I like my coffee strong" and "I love good coffee" tell of a taste.
            if has_child(target, "the", "this", "these", "its"):
                yield from _stated(verb, target, lexicon.LIKING[lemma], lemma)
    elif lemma == "beat" and denies(verb):
        for target in objects or subjects_of(verb):
            yield _Opinion(target, 1, "unbeatable")
    elif lemma == "lack":
        for target in objects:
            yield from _stated(verb, target, -1, "lacking")
    elif lemma in lexicon.FAILING and not children(verb, "dobj") and not _is_phrasal(verb):
        for target in subjects_of(verb) if verb.tag_ != "VBG" or verb.head.lemma_ == "keep" else []:
            if verb.dep_ != "advcl":
                yield from _stated(verb, target, -1, verb.lower_)
    elif lemma == "work" and verb.dep_ == "xcomp" and verb.head.lemma_ in ("stop", "quit"):
        for target in subjects_of(verb.head):
            yield from _stated(verb.head, target, -1, "stopped working")
    elif lemma == "work" and is_negated(verb):
        # "Does not work well" is a manner, and "does not work with my amp" is no verdict.
        limits = children(verb, "advmod", "acomp", "prep")
        if all(
            word.lower_ in ("hardly", "barely", "rarely", "longer", "anymore") for word in limits
        ):
            for target in subjects_of(verb):
                yield from _stated(verb, target, 1, "working")
    elif lemma == "run" and (sizes := [w for w in verb.rights if w.lower_ in _SIZES]):
        for target in subjects_of(verb):
            yield from _stated(verb, target, -1, f"runs {sizes[0].lower_}")


def _fault(noun: "Token") -> Iterator[_Opinion]:
    """As in "There is no noise", "I never had a problem with the zip"."""
    lemma = noun.lemma_.lower()
    if lemma not in lexicon.TROUBLES | lexicon.FAULTS or not is_stated(noun):
        return
    absent = is_negated(noun)
    if lemma in lexicon.TROUBLES:
        targets = objects_of(noun, "with", "about") or objects_of(noun.head, "with")
        if absent or noun.head.lemma_ == "have":
            for target in targets:
                yield _Opinion(target, 1 if absent else -1, f"no {lemma}" if absent else lemma)
    elif is_described(noun, faults=True):
        amounts = [word.lower_ for word in noun.lefts if word.lower_ in _LITTLE]
        if absent or (amounts and not has_child(noun, "a")):
            yield _Opinion(noun, 1, "no" if absent else amounts[0])
        elif noun.dep_ in ("dobj", "attr") and not has_child(noun, "the", "low", "minimal"):
            yield _Opinion(noun, -1, "some")


def _polarity(adjective: "Token", target: "Token") -> int:
    graded = adjective.tag_ in ("JJR", "JJS")
    plain = adjective.lemma_.lower() if graded else adjective.lower_
    # "An expensive guitar" and "is more expensive" state a fact more often than they complain.
    if plain == "expensive" and (adjective.dep_ == "amod" or _is_comparative(adjective)):
        return 0
    noun, compound = name_of(target)
    # A high noise level is high noise.
    measure = compound.split()[0] if compound.endswith(" level") else noun or target.lemma_.lower()
    # The lemmatiser takes "better" for a form of "well".
    return lexicon.polarity("good" if plain == "well" else plain, measure)


def _is_comparative(adjective: "Token") -> bool:
    return adjective.tag_ in ("JJR", "RBR") or has_child(adjective, "more", "less")


def _is_complement(adjective: "Token") -> bool:
    # The parser takes "the best" and "no good" for nouns.
    as_noun = adjective.dep_ == "attr" and (adjective.tag_ == "JJS" or has_child(adjective, "no"))
    return as_noun or adjective.dep_ in ("acomp", "oprd", "conj")


def _is_participle(word: "Token") -> bool:
    """As in "The plot is boring", and not "the plot is boring me"."""
    return word.lower_ in lexicon.PARTICIPLES and not children(word, "dobj", "agent")


def _is_enough(adjective: "Token") -> bool:
    followed = adjective.doc[adjective.i + 1 : adjective.i + 2].text.lower() == "enough"
    return followed and adjective.pos_ in ("ADJ", "ADV")


def _is_understated(adjective: "Token") -> bool:
    """As in "A bit" and "a little" before a plain description make it a complaint."""
    before = adjective.doc[max(0, adjective.i - 2) : adjective.i].text.lower()
    return (
        before in ("a bit", "a little", "a tad", "little bit") and adjective.lower_ != "different"
    )


def _is_phrasal(verb: "Token") -> bool:
    """As in "Break in", "break up" and "fail to" are not failures of a product."""
    return verb.doc[verb.i + 1 : verb.i + 2].text.lower() in ("in", "up", "down", "to", "into")
