"""Choosing the aspects from the nouns that reviews judge."""

import re
from collections.abc import Collection

import pandas as pd

from kgxai.text.lexicon import COMPOUND_ENDS, KEEPS_S

# "Power supply" is an aspect of its own, as few supplies are anything else; "guitar string" is not.
_LEAST_SHARE = 1 / 3
# The last that fits wins, so that "bases" is "base" where "bas" is a word too.
_PLURAL_ENDINGS = (("ies$", "y"), ("ves$", "fe"), ("(s|x|ch|sh|o)es$", r"\1"), ("(?<!s)s$", ""))


def least_reviews(reviews: int) -> int:
    """Return how many of so many reviews must judge an aspect.

    >>> [least_reviews(n) for n in (10, 100, 10_000, 1_000_000)]
    [1, 2, 9, 31]
    """
    return max(1, round(reviews**0.25 - 1))


def name_aspects(found: pd.DataFrame, least: int) -> pd.Series:
    """Return the aspect of each mention (review, noun, compound), or "" where it has none."""
    noun, compound = (_fold_plurals(found[k], set(found[k])) for k in ("noun", "compound"))
    together = found["review"].groupby(compound).transform("nunique")
    alone = found["review"].groupby(noun).transform("nunique")
    needs_modifier = compound.str.split().str[-1].isin(COMPOUND_ENDS)
    # One review is no evidence that two nouns belong together.
    usual = (together > 1) & (together >= _LEAST_SHARE * alone)
    keep = (compound != "") & (together >= least) & (needs_modifier | usual)
    return compound.where(keep, noun)


def known_aspects(found: pd.DataFrame, aspects: Collection[str]) -> pd.Series:
    """Return each mention's compound or else its noun, if that is among `aspects`; or ""."""
    noun, compound = (_fold_plurals(found[kind], aspects) for kind in ("noun", "compound"))
    return compound.where(compound.isin(aspects), noun.where(noun.isin(aspects), ""))


def count_reviews(found: pd.DataFrame) -> pd.Series:
    """Return the number of reviews of each aspect: the commonest first, and ties by name."""
    counts = found[found["aspect"] != ""].groupby("aspect")["review"].nunique()
    return counts.sort_values(ascending=False, kind="stable")


def _fold_plurals(names: pd.Series, known: Collection[str]) -> pd.Series:
    """Fold the plurals that the lemmatiser missed, where the singular is known."""
    singular = {
        name: stem
        for name in names.unique()
        for ending, replacement in _PLURAL_ENDINGS
        if (stem := re.sub(ending, replacement, name)) != name
        and stem in known
        and name.split()[-1] not in KEEPS_S
    }
    return names.map(lambda name: singular.get(name, name))
