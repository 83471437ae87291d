"""Whether a sentence states an opinion, denies it, or only supposes it.

Labels are those of spaCy's English parsers; `spacy.explain("acomp")` describes one.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kgxai.text.cleaning import word_set

if TYPE_CHECKING:
    from spacy.tokens import Token

_NEGATIONS = word_set("not n't nt never no neither hardly barely scarcely zero")
_CONDITIONS = word_set("if unless whether until in once")
_MODALS = word_set("would 'd could should might may must")
# What is wanted, feared or heard of is not reported as so.
_SUPPOSING = word_set(
    """want need wish hope expect look search seek require prefer try suppose imagine wonder doubt
    claim say state read hear mention complain worry fear afraid worried concerned ensure assume
    advertise promise sure pretend"""
)
# "I don't think it is good" denies "good".
_BELIEVING = word_set("think believe find consider feel seem call")
_CLAUSES = word_set("ROOT ccomp advcl relcl parataxis csubj")


def children(word: "Token", *labels: str) -> list["Token"]:
    return [child for child in word.children if child.dep_ in labels]


def has_child(word: "Token", *texts: str) -> bool:
    return any(child.lower_ in texts for child in word.children)


def is_verb(word: "Token") -> bool:
    return word.pos_ in ("VERB", "AUX")


def first_conjunct(word: "Token") -> "Token":
    """Return the word that holds the role of a list: "light" in "is light and sturdy"."""
    while word.dep_ == "conj" and is_verb(word) == is_verb(word.head):
        word = word.head
    return word


def subject(verb: "Token") -> "Token | None":
    """Return a verb's subject, which it may share with another verb."""
    while not (own := children(verb, "nsubj", "nsubjpass")):
        shares = verb.dep_ == "conj" or (verb.dep_ == "xcomp" and verb.head.lemma_ == "seem")
        if not shares:
            return None
        verb = verb.head
    if own[-1].lower_ in ("that", "which") and verb.dep_ == "relcl":
        return verb.head
    return own[-1]


def is_stated(word: "Token") -> bool:
    """Return False inside a question, a condition, a wish, an order or hearsay."""
    if "?" in word.sent[-2:].text:
        return False
    for below, above in _links(word):
        wanted = below.dep_ not in ("conj", "advcl", "nsubj") and above.lemma_.lower() in _SUPPOSING
        if wanted and not _only_seems(above, below):
            return False
    for step in _up_to_clause(word):
        if not is_verb(step):
            continue
        if any(mark.lower_ in _CONDITIONS for mark in children(step, "mark")):
            return False
        if is_modal(step) and step.lemma_ not in ("say", "think"):
            return False
        if step.tag_ == "VB" and step.dep_ in ("advcl", "relcl", "acl") and has_child(step, "to"):
            return False
    return True


def is_modal(verb: "Token") -> bool:
    """Return whether a modal such as "would" governs the verb, or the verb that it is joined to."""
    while verb.dep_ == "conj" and verb.tag_ == "VB" and not children(verb, "aux", "nsubj"):
        verb = verb.head
    return any(aux.lower_ in _MODALS for aux in children(verb, "aux"))


def is_negated(word: "Token") -> bool:
    """Return whether an odd number of negations reach the word from within its clause."""
    count = 0
    for step in _up_to_clause(word):
        count += denies(step) and _reaches(step, word)
        # "No trouble with this great case" takes the praise for granted.
        if step != word and word.dep_ == "amod" and has_child(step, "this", "these"):
            break
        if step.dep_ == "conj" and not _shares_negation(step):
            break
        if step.dep_ == "ccomp" and step.head.lemma_ in _BELIEVING and step.head.i < step.i:
            count += denies(step.head)
        if step.dep_ == "xcomp" and step.head.lemma_ not in _BELIEVING | {"make", "get"}:
            break
        if step.dep_ == "prep" and step.lower_ not in ("with", "of", "like"):
            break
    return count % 2 == 1


def denies(word: "Token") -> bool:
    """Return whether the word carries a negation of its own."""
    if word.lower_ == "without":
        return True
    for child in word.children:
        if child.lower_ in _NEGATIONS and child.dep_ not in ("intj", "cc"):
            following = word.doc[child.i + 1 : child.i + 2].text.lower()
            if following not in ("only", "just", "further"):
                return True
        if child.lower_ == "longer" and has_child(child, "no"):
            return True
        if child.dep_ == "advmod" and child.i < word.i and children(child, "neg"):
            return child.lower_ not in ("only", "just", "further")
    return False


def _reaches(head: "Token", word: "Token") -> bool:
    """Reviews join clauses with commas, and the parser then hangs one on the other's verb."""
    if word.dep_ == "amod" and head == word.head:
        # Not in "a good but not perfect case".
        return any(child.lower_ in _NEGATIONS and child.i < word.i for child in head.lefts)
    if head in (word, word.head):
        return True
    return head.i < word.i and not any(t.text in (",", ";") for t in word.doc[head.i : word.i])


def _only_seems(verb: "Token", below: "Token") -> bool:
    """Tell "looks good" from "looking for", and "I must say" from "they say"."""
    if verb.lemma_.lower() == "look":
        return below.lower_ != "for"
    if verb.lemma_ == "say":
        speaker = subject(verb)
        return speaker is None or speaker.lower_ in ("i", "me")
    return verb.pos_ == "NOUN"


def _shares_negation(conjunct: "Token") -> bool:
    """In "not A or B" the negation reaches B. In "not A but B" and "not A and B" it does not."""
    joins = [cc.lower_ for cc in children(conjunct.head, "cc") if cc.i < conjunct.i]
    own_clause = children(conjunct, "nsubj", "nsubjpass", "aux")
    return bool(joins) and joins[-1] in ("or", "nor") and not own_clause


def _up_to_clause(word: "Token") -> Iterator["Token"]:
    """Yield the word and its heads, as far as the verb of its clause."""
    for step in (word, *word.ancestors):
        yield step
        if step.dep_ in _CLAUSES or (is_verb(step) and children(step, "nsubj", "nsubjpass")):
            return


def _links(word: "Token") -> Iterator[tuple["Token", "Token"]]:
    """Yield each word and its head on the way to the root, while the head can govern the word."""
    for above in word.ancestors:
        # The parser hangs the first of two clauses joined by a comma on the second, as a `ccomp`.
        spliced = word.dep_ == "ccomp" and word.i < above.i
        if spliced or (word.dep_ == "conj" and children(word, "nsubj", "nsubjpass")):
            return
        yield word, above
        word = above
