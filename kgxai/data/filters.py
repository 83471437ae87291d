"""Leaving out low ratings, and then users and items with few interactions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kgxai.data.pairs import FILTERED, Pairs
from kgxai.data.settings import BuildSettings
from kgxai.data.summary import Ledger
from kgxai.errors import UsageError
from kgxai.graphs import ITEM, USER


def filter_pairs(pairs: Pairs, settings: BuildSettings, ledger: Ledger) -> Pairs:
    """Return the pairs with those that a filter leaves out marked FILTERED."""
    kept = np.ones(len(pairs.part), bool)
    if settings.min_rating is not None:
        kept = _well_rated(pairs.column("rating"), settings.min_rating, ledger)
    if fewest := _fewest(settings):
        kept = _core(pairs, kept, fewest, ledger)
    if kept.all():
        return pairs
    for kind in (USER, ITEM):
        gone = (pairs.degrees(kind, kept) == 0).sum()
        ledger.note(gone, f"{kind}s that the filters left with no interaction")
    return replace(pairs, part=np.where(kept, pairs.part, np.int8(FILTERED)))


def core_members(pairs: Pairs, settings: BuildSettings) -> dict[str, pd.Index]:
    """Return the IDs that are in the k-core, for each of the types that it restricts."""
    return {
        kind: pairs.ids[kind][pairs.degrees(kind, pairs.part != FILTERED) > 0]
        for kind in _fewest(settings)
    }


def _fewest(settings: BuildSettings) -> dict[str, int]:
    return {kind: k for kind, k in ((USER, settings.core[0]), (ITEM, settings.core[-1])) if k > 1}


def _well_rated(ratings: np.ndarray, least: float, ledger: Ledger) -> np.ndarray:
    kept, unrated = ratings >= least, np.isnan(ratings)
    if not kept.any():
        raise UsageError(
            f"min_rating={least:g} leaves no interaction, as the highest rating is "
            f"{np.fmax.reduce(ratings):g}; lower it"
        )
    ledger.drop("interactions", (ratings < least).sum(), f"are rated below {least:g}")
    ledger.drop("interactions", unrated.sum(), "have no rating to compare with min_rating")
    return kept


def _core(pairs: Pairs, given: np.ndarray, fewest: dict[str, int], ledger: Ledger) -> np.ndarray:
    """Removing a user can leave an item short, and the reverse, so repeat until none is."""
    alive, before = np.flatnonzero(given), -1
    removed = dict.fromkeys(fewest, 0)
    while len(alive) != before:
        before = len(alive)
        for kind, k in fewest.items():
            codes = pairs.codes[kind][alive]
            alive = alive[(np.bincount(codes) >= k)[codes]]
            removed[kind] += len(codes) - len(alive)
    if not len(alive):
        wanted = " and ".join(f"every {kind} has {k:,}" for kind, k in fewest.items())
        medians = " and ".join(
            f"the median {kind} has {np.median(degrees[degrees > 0]):g}"
            for kind in fewest
            for degrees in [pairs.degrees(kind, given)]
        )
        raise UsageError(
            f"the setting `core` leaves no interaction, as there is no part of the data in which "
            f"{wanted} or more ({medians}); lower it"
        )
    for kind, k in fewest.items():
        reason = f"belong to {kind}s left with fewer than {k} interactions"
        ledger.drop("interactions", removed[kind], reason)
    kept = np.zeros_like(given)
    kept[alive] = True
    return kept
