"""Which nouns an opinion can be about, and what their aspects are called."""

from typing import TYPE_CHECKING

from kgxai.text import lexicon
from kgxai.text.cleaning import word_set
from kgxai.text.scope import children, first_conjunct, has_child, is_verb, subject

if TYPE_CHECKING:
    from spacy.tokens import Token

# Words that point away from the product under review.
_ELSEWHERE = word_set(
    "my your his her our other another old previous former last some any most many every such those"
)
_STANDING_IN = word_set("it they this these both")
_HAVING = word_set("have give produce provide offer deliver make get add feature create include")
_CAUSING = word_set("have make produce add introduce hear notice cause generate get be experience")
_MEASURED = word_set("price value cost")


def name_of(target: "Token") -> tuple[str, str]:
    """Return the singular noun, and the compound that it ends. A generic noun is left empty."""
    if is_verb(target):
        return lexicon.IMPLIED_ASPECTS.get(target.lemma_.lower(), ""), ""
    lemma = _singular(target)
    if not _is_word(lemma) or not _is_common(target):
        return "", ""
    before = target.doc[max(0, target.i - 1)]
    joined = before.dep_ == "compound" and before.head == target and before.pos_ == "NOUN"
    # "Sound quality" is so often misread as an adjective and a noun that it needs its own rule.
    joined = joined or (lemma == "quality" and before.lower_ in ("sound", "build"))
    first = before.lower_ if joined and _is_word(before.lower_) else ""
    if first and lemma in lexicon.COMPOUND_ENDS:
        first = _singular(before)
    if lemma in lexicon.GENERIC:
        return "", f"{first} {lemma}" if first and lemma in lexicon.COMPOUND_ENDS else ""
    return lemma, f"{first} {lemma}" if first and first != "quality" else ""


def nouns_at(word: "Token") -> list["Token"]:
    """Return a noun and those listed after it, unless they belong to some other product."""
    if not _is_at_hand(word):
        return []
    listed = [word, *(other for other in word.conjuncts if other.i > word.i)]
    return [noun for noun in listed if _is_common(noun) and _is_at_hand(noun)]


def objects_of(word: "Token", *prepositions: str) -> list["Token"]:
    links = [link for link in children(word, "prep", "agent") if link.lower_ in prepositions]
    return [noun for link in links for child in children(link, "pobj") for noun in nouns_at(child)]


def subjects_of(verb: "Token", holder: "Token | None" = None) -> list["Token"]:
    """Return what a verb tells of. In "it sounds great" that is the verb itself: the sound.

    `holder` is the verb that has the subject, if that is another one: "is" in "is well built".
    """
    holder = verb if holder is None else holder
    doer = subject(holder)
    if doer is None:
        return [verb] if first_conjunct(holder).dep_ == "ROOT" and is_verb(verb) else []
    if doer.lower_ in _STANDING_IN or doer.lemma_.lower() in ("product", "item", "thing", "unit"):
        return [verb] if is_verb(verb) else []
    if doer.lower_ in ("none", "neither"):
        return objects_of(doer, "of")
    # "A good case is hard to find" is about cases at large.
    bare = doer.tag_ == "NNS" and children(doer, "amod") and not children(doer, "det", "poss")
    general = (bare or has_child(doer, "a", "an")) and doer != holder.head
    return [] if general else nouns_at(doer)


def modified_noun(adjective: "Token") -> "Token | None":
    """Return the noun that an adjective stands before."""
    first = first_conjunct(adjective)
    while first.dep_ == "amod" and first.head.dep_ == "amod" and first.head.pos_ == "ADJ":
        first = first.head
    if first.dep_ != "amod" or adjective.i > first.head.i:
        return None
    if adjective.doc[max(0, adjective.i - 2) : adjective.i].text.lower().endswith(("non", "non-")):
        return None
    following = adjective.doc[adjective.i + 1]
    if following.text == "-" and following != first.head:
        following = adjective.doc[adjective.i + 2]
        # "Easy-release clip" names a kind, where "high-quality clip" judges.
        if following.lower_ not in ("quality", "cost"):
            return None
    # "Good quality strings" is about quality.
    return following if following.lower_ in ("quality", "cost") else first.head


def is_described(noun: "Token", faults: bool = False) -> bool:
    """Return whether the sentence says that the product is, has or gives this noun.

    That holds in "a great case" and "it has a great case", and not in "it fits in a great case".
    """
    if noun.dep_ in ("compound", "nmod", "amod"):
        return noun.lower_ in ("quality", "cost") and is_described(noun.head)
    if not _is_at_hand(noun, allowed=("any", "some") if faults else ("such", "most")):
        return False
    first = first_conjunct(noun)
    head = first.head
    if first.dep_ in ("ROOT", "dep", "conj") or _opens_list(first):
        return True
    if has_child(noun, "this", "these") and not faults:
        return True
    if first.dep_ == "appos":
        return is_described(head)
    if first.dep_ == "attr":
        return faults or not children(head, "expl")
    if first.dep_ == "dobj":
        return head.lemma_.lower() in (_CAUSING if faults else _HAVING)
    if first.dep_ == "pobj":
        if head.lower_ in ("at", "for"):
            return noun.lemma_.lower() in _MEASURED
        if head.lower_ == "of":
            return noun.lower_ == "quality" or head.head.lemma_ in ("make", "build")
        owner = head.head
        return head.lower_ in ("with", "without") and (
            faults
            or owner.lemma_ in ("come", "make")
            or (owner.pos_ == "NOUN" and is_described(owner))
        )
    return False


def _singular(noun: "Token") -> str:
    return lexicon.SINGULARS.get(noun.lower_, noun.lemma_.lower())


def _is_at_hand(noun: "Token", allowed: tuple[str, ...] = ()) -> bool:
    return not any(word.lower_ in _ELSEWHERE and word.lower_ not in allowed for word in noun.lefts)


def _is_common(noun: "Token") -> bool:
    """The tagger takes many rare nouns for names. A name in a review mostly has its capital."""
    return noun.pos_ == "NOUN" or (noun.pos_ == "PROPN" and noun.is_lower)


def _opens_list(noun: "Token") -> bool:
    """The parser misreads the start of "Solid build, works well" as a subject."""
    following = noun.doc[noun.i + 1 : noun.i + 2].text
    opens = noun.left_edge.is_sent_start and not children(noun, "det", "poss")
    return bool(opens) and following in (",", "-", ";")


def _is_word(text: str) -> bool:
    return len(text) > 2 and text.isalpha()
