"""Giving each distinct user-item pair to exactly one of train, valid and test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kgxai.data.pairs import FILTERED, TEST, TRAIN, VALID, Pairs
from kgxai.data.settings import BuildSettings
from kgxai.data.source import PARTS
from kgxai.errors import DataError, UsageError
from kgxai.graphs import ITEM, USER

# Users are sorted in blocks of about this many pairs, which stay in the processor's cache.
_BLOCK = 2**15
# Times from 1973 to 5138 are shown as dates. Smaller ones are more likely positions.
_DATES = (1e8, 1e11)


def split_pairs(pairs: Pairs, settings: BuildSettings, seed: int) -> tuple[Pairs, str]:
    """Hold out the parts that the data does not give, and return a phrase on how it was done."""
    free = np.flatnonzero(pairs.part == TRAIN)
    if not len(free):
        filtered = bool((pairs.part == FILTERED).any())
        raise DataError(
            f"no interaction has the split 'train'{' after filtering' * filtered}; mark some, "
            "remove the column, or add --set resplit=true"
        )
    given = "split" in pairs.table
    if given and (pairs.table.split == "valid").any():
        return pairs, "as given"
    amounts = {VALID: settings.valid} if given else {TEST: settings.test, VALID: settings.valid}

    # The last pairs by these keys are held out.
    if settings.order == "rows":
        keys, order, clock = [pairs.row[free]], "by row order", "row"
    elif settings.split == "random" or settings.order == "random" or "timestamp" not in pairs.table:
        keys, order, clock = [_chance(pairs, free, seed)], f"at random (seed {seed})", ""
    else:
        keys, order, clock = [pairs.column("timestamp", free)], "by time", "timestamp"

    part = pairs.part.copy()
    if settings.split == "user":
        if order == "by time":
            keys.append(_chance(pairs, free, seed))
        part[free] = _for_each_user(pairs.codes[USER][free], keys, amounts)
        how = f"{'as given; validation taken from training ' * given}per user, {order}"
    else:
        part[free] = _across_users(keys[0], amounts)
        how = f"across all users, {order}"
        if order == "by time":
            how += "".join(
                f"; {PARTS[held]} from {_moment(keys[0][part[free] == held].min())}"
                for held in (VALID, TEST)
                if amounts[held]
            )
    out, held_from = part[free] != TRAIN, np.full(len(pairs.ids[USER]), np.inf)
    np.fmin.at(held_from, pairs.codes[USER][free[out]], keys[0][out].astype(float))
    if settings.split != "user":
        held_from[:] = held_from.min()
    return replace(pairs, part=part, clock=clock, held_from=held_from), how


def _chance(pairs: Pairs, chosen: np.ndarray, seed: int) -> np.ndarray:
    """A hash of the two IDs stands in for a shuffle.

    So no pair's fate depends on the file's order or on anyone's held-out rows.
    """
    # pandas hashes each category once, to the value that it gives the text itself.
    ids = {
        kind: pd.Categorical.from_codes(pairs.codes[kind][chosen], pairs.ids[kind])
        for kind in (USER, ITEM)
    }
    hashed = pd.util.hash_pandas_object(pd.DataFrame(ids), index=False, hash_key=f"{seed:016x}")
    return hashed.to_numpy()


def _wanted(amount: float, size: np.ndarray | int) -> np.ndarray:
    """An amount below 1 is a share, which gives at least one pair unless it is 0."""
    wanted = amount if amount >= 1 else np.maximum(np.round(size * amount), amount > 0)
    return np.minimum(wanted, size).astype(np.int64)


def _for_each_user(
    users: np.ndarray, keys: list[np.ndarray], amounts: dict[int, float]
) -> np.ndarray:
    """Return the part of each pair. `users` is sorted."""
    sizes = np.bincount(users)
    ends = sizes.cumsum()
    later = np.empty(len(users), np.int32)  # how many pairs of the same user come after it
    bounds = np.unique(np.r_[0, ends[users[::_BLOCK]], len(users)])
    for block in map(slice, bounds[:-1], bounds[1:]):
        order = np.lexsort([key[block] for key in reversed([users, *keys])])
        later[block][order] = ends[users[block]] - 1 - np.arange(block.start, block.stop)

    part, taken = np.full(len(users), TRAIN, np.int8), np.zeros_like(sizes)
    for held, amount in amounts.items():
        # Every user keeps at least one item to learn from.
        taken = np.minimum(taken + _wanted(amount, sizes), sizes - 1)
        part[(part == TRAIN) & (later < taken[users])] = held
    return part


def _across_users(key: np.ndarray, amounts: dict[int, float]) -> np.ndarray:
    """Return the part of each pair. Equal keys share a part, so no part overlaps another's time."""
    values, counts = np.unique(key, return_counts=True)
    earlier = counts.cumsum() - counts
    part, end = np.full(len(key), TRAIN, np.int8), len(key)
    for held, amount in amounts.items():
        if not amount:
            continue
        aim = end - _wanted(amount, len(key))
        cuts = np.flatnonzero((earlier > 0) & (earlier < end))
        if aim <= 0 or not len(cuts):
            ties = f", which have {len(values):,} different times" if aim > 0 else ""
            raise UsageError(
                f"{PARTS[held]}={amount:g} leaves nothing to train on of the {len(key):,} "
                f"interactions{ties}; hold out less, or use --set split=user"
            )
        cut = cuts[np.abs(earlier[cuts] - aim).argmin()]
        part[(part == TRAIN) & (key >= values[cut])] = held
        end = earlier[cut]
    return part


def _moment(time: float) -> str:
    if _DATES[0] <= time < _DATES[1]:
        return f"{np.datetime64(int(time), 's')} UTC".replace("T", " ", 1)
    return f"time {time:.15g}"
