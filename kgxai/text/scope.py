"""Whether a sentence states an opinion, denies it, or only supposes it.

Labels are those of spaCy's English parsers; `spacy.explain("acomp")` describes one.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kgxai.text.cleaning import word_set
from kgxai.text.lexicon import LIKING

if TYPE_CHECKING:
    from spacy.tokens import Span, Token

_NEGATIONS = word_set("not n't nt never no neither hardly barely scarcely rarely seldom zero")
# After a negation these undo it: "not only", "no doubt".
_UNDOING = word_set("only just further doubt")
# Whether each phrase denies what follows. The parser has no steady reading of them, so they are
# found by their words. "No less than" must come before "less than".
_IDIOMS = dict.fromkeys(
    ("no less than", "nothing less than", "nothing short of", "nothing but", "more than"), False
) | dict.fromkeys(
    ("far from", "anything but", "less than", "nowhere near", "by no means", "in no way"), True
)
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
# These lend their subject to the next verb: "the app keeps crashing".
_RAISING = word_set("seem fail keep")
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
        lent = verb.head.lemma_ in _RAISING and not children(verb.head, "dobj")
        if verb.dep_ == "conj" or (verb.dep_ == "xcomp" and lent):
            verb = verb.head
        else:
            # In "the book is well written" the parser may give the subject to "is".
            return next(
                (w for aux in children(verb, "auxpass") for w in children(aux, "nsubj")), None
            )
    if own[-1].lower_ in ("that", "which") and verb.dep_ == "relcl":
        return verb.head
    return own[-1]


def is_stated(word: "Token") -> bool:
    """Return False in a question, a condition, a wish, an order, hearsay or an unclear denial."""
    if "?" in word.sent[-2:].text or _is_half_denied(word):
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
        if is_modal(step) and step.lemma_ not in ("say", "think", "call"):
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
    if idiom := idiom_before(word):
        return _IDIOMS[idiom.text.lower()]
    count = 0
    for step in _up_to_clause(word):
        count += denies(step) and _reaches(step, word)
        # "No trouble with this great case" takes the praise for granted.
        if step != word and word.dep_ == "amod" and has_child(step, "this", "these"):
            break
        if step.dep_ == "conj" and not _shares_negation(step):
            break
        count += _denial_from_above(step) == 1
        if step.dep_ == "xcomp" and step.head.lemma_ == "fail":
            count += 1
        elif step.dep_ == "xcomp" and step.head.lemma_ not in _BELIEVING | {"make", "get"}:
            break
        if step.dep_ == "prep" and step.lower_ not in ("with", "of", "like"):
            break
    return count % 2 == 1


def denies(word: "Token") -> bool:
    """Return whether the word carries a negation of its own."""
    if word.lower_ == "without":
        return _before(word) not in _NEGATIONS
    if is_verb(word) and _denies_by_noun(word):
        return True
    for child in word.children:
        if child.lower_ in _NEGATIONS and child.dep_ not in ("intj", "cc"):
            following = word.doc[child.i + 1 : child.i + 2].text.lower()
            if following not in _UNDOING:
                return True
        if child.lower_ == "longer" and has_child(child, "no"):
            return True
        if child.dep_ == "advmod" and child.i < word.i and children(child, "neg"):
            return child.lower_ not in _UNDOING
    return False


def idiom_before(word: "Token") -> "Span | None":
    """Return the phrase, such as "far from", that leads up to the word."""
    end = word.i
    while end and word.doc[end - 1].lower_ in ("a", "an", "the", "being"):
        end -= 1
    spans = (word.doc[max(0, end - length) : end] for length in (3, 2))
    return next((span for span in spans if span.text.lower() in _IDIOMS), None)


def _denies_by_noun(verb: "Token") -> bool:
    """As in "Neither strap is good", "none of them broke", "nor is the case sturdy"."""
    nouns = children(verb, "nsubj", "nsubjpass")
    if nouns and "nor" in (verb.left_edge.lower_, _before(verb.left_edge)):
        return True
    nouns += children(verb, "dobj") if verb.lemma_ in LIKING else []
    return any(
        noun.lower_ in ("none", "neither", "nobody") or has_child(noun, "neither") for noun in nouns
    )


def _denial_from_above(clause: "Token") -> int | None:
    """Return 1 if the verb that reports a clause denies it, 0 if not, and None if it is unclear."""
    verb = clause.head
    reported = clause.dep_ == "ccomp" and verb.i < clause.i
    if not (reported and denies(verb) and _reaches(verb, clause.left_edge)):
        return 0
    unable = has_child(verb, "ca", "can", "could")
    # "I can't believe it is so good" and "I didn't realise it was" take it for true.
    if verb.lemma_ in ("realize", "realise", "deny") or (verb.lemma_ == "believe" and unable):
        return 0
    declines = verb.lemma_ == "say" and (unable or is_modal(verb)) and not children(verb, "dobj")
    if (verb.lemma_ in _BELIEVING or declines) and clause.left_edge.lower_ != "how":
        return 1
    return None


def _is_half_denied(word: "Token") -> bool:
    """Return whether a negation is at work that does not simply turn the sign."""
    idiom = idiom_before(word)
    if idiom and _before(idiom[0]) in _NEGATIONS:  # "Not far from perfect"
        return True
    # In "anything but clean and quiet" the denial may or may not reach "quiet".
    shared = word.dep_ == "conj" and not idiom and idiom_before(first_conjunct(word))
    if shared and _IDIOMS[shared.text.lower()] and not has_child(word.head, "but"):
        return True
    for step in _up_to_clause(word):
        if _denial_from_above(step) is None:  # "That doesn't mean it is bad"
            return True
        # "Never had such a good meal" praises, and "was never so good as they say" blames.
        if has_child(step, "never") and (_before(word) == "so" or has_child(word.head, "such")):
            return True
        # "Not all strings are good" is mixed, and "no strap is perfect" is about straps at large.
        doer = subject(step) if is_verb(step) else None
        if doer is not None and doer not in (word, word.head) and doer.i < word.i:
            opening = doer.doc[doer.left_edge.i :][:2]
            if opening[0].lower_ in ("no", "not", "few") and opening[-1].lower_ not in _UNDOING:
                return True
    return False


def _before(word: "Token") -> str:
    return word.doc[word.i - 1].lower_ if word.i else ""


def _reaches(head: "Token", word: "Token") -> bool:
    """Reviews join clauses with commas, and the parser then hangs one on the other's verb."""
    if word.dep_ == "amod" and head == word.head:
        # Not in "a good but not perfect case".
        return any(child.lower_ in _NEGATIONS and child.i < word.i for child in head.lefts)
    if head in (word, word.head):
        return True
    return head.i < word.i and not any(t.text in (",", ";", ":") for t in word.doc[head.i : word.i])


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
