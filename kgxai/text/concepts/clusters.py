"""Words in groups of like meaning, from the mean of their vectors in context.

Aspects become the nodes that people see and mask, and a plain clustering would put `pedal`, `amp`
and `mic` in one. So aspects share a concept only if they are near synonyms.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn import functional as F

from kgxai.text.lexicon import COMPOUND_ENDS, KEEPS_S
from kgxai.text.words import forms

_WORDS_PER_CONCEPT, _WORDS_PER_BATCH = 10, 100
# The fewer the words, the less each has in common with its nearest ten.
_FEWEST_CONCEPTS = 200


def stems(words: Sequence[str]) -> list[str]:
    """Return each word, or its singular if that is among them.

    >>> stems(["batteries", "battery", "strings", "is", "i"])
    ['battery', 'battery', 'strings', 'is', 'i']
    """
    singular: dict[str, str] = {}
    for word in sorted(words, key=lambda word: (len(word), word)):
        stem = singular.setdefault(word, word)
        if len(word) > 1:
            for form in forms(word) - KEEPS_S:
                singular.setdefault(form, stem)
    return [singular[word] for word in words]


def cluster(table: pd.DataFrame, vectors: Tensor, count: int, likeness: float) -> list[str]:
    """Return each word's concept: its cluster's commonest aspect, or else its most central word.

    `table` has word, reviews and aspect_mentions, which is NA unless the word names an aspect.
    `vectors` are [words, d] and centred; a row of zeros is a word that the encoder never read.
    There are about `count` clusters, and two aspects share one from the cosine `likeness` on.
    """
    vectors, size = F.normalize(vectors), len(table)
    reviews = torch.tensor(table["reviews"].fillna(1).to_numpy("float32"))
    count = count or max(size // _WORDS_PER_CONCEPT, min(size // 2, _FEWEST_CONCEPTS), 1)
    # The mean of few occurrences is noisy, so such a word counts for less in its group.
    weighted = vectors * reviews.sqrt()[:, None]
    units = _inseparable(table, vectors, likeness)
    aspects = np.unique(units[table["aspect_mentions"].notna().to_numpy()])

    points = _centres(weighted, units)
    labels, read = -1 - np.arange(len(points)), points.any(1).numpy()
    if read.sum() > count:
        labels[read] = hierarchy.fcluster(_tree(points[read]), count, "maxclust")
    labels = _numbered(_aspects_apart(labels, points, aspects)[units])

    central = (vectors * _centres(weighted, labels)[labels]).sum(1).numpy()
    ranks = table.assign(label=labels, central=central)
    ranks = ranks.sort_values(["aspect_mentions", "central"], ascending=False, kind="stable")
    return ranks.groupby("label")["word"].transform("first")[table.index].tolist()


def batches(table: pd.DataFrame, vectors: Tensor) -> list[list[str]]:
    """Return the words about 100 at a time: whole concepts, and related ones together."""
    labels, words = _numbered(table["concept"].tolist()), table["word"].to_numpy()
    centres = _centres(F.normalize(vectors), labels)
    found: list[list[str]] = []
    for label in hierarchy.leaves_list(_tree(centres)) if len(centres) > 1 else [0]:
        own = words[labels == label].tolist()
        if found and len(found[-1]) + len(own) <= _WORDS_PER_BATCH:
            found[-1] += own
        else:  # a reply has a limit, so a very large concept is parted
            parts = np.array_split(np.array(own, object), -(-len(own) // (2 * _WORDS_PER_BATCH)))
            found += [part.tolist() for part in parts]
    return found


def _inseparable(table: pd.DataFrame, vectors: Tensor, likeness: float) -> np.ndarray:
    """Number the words so that the forms of one word, and aspects that are alike, are equal."""
    words = table["word"].tolist()
    stem = dict(zip(words, stems(words), strict=True))
    for word in words:
        owner, _, end = stem[word].rpartition(" ")
        if end in COMPOUND_ENDS and owner in stem:  # "sound quality" is about the sound
            stem[word] = stem[owner]
    units = _numbered(list(stem.values()))
    # An aspect speaks for its forms, of which `sounds` and `tunes` are often verbs. A compound's
    # vector is only its words' mean, and would draw it to them.
    judged = table.assign(unit=units, row=range(len(table)))[~table["word"].str.contains(" ")]
    judged = judged[judged["aspect_mentions"].fillna(0) > 0].sort_values(["aspect_mentions", "row"])
    judged = judged.drop_duplicates("unit", keep="last")
    merged = np.arange(len(table))
    if len(judged) > 1:
        tree, height = _tree(vectors[judged["row"].tolist()]), (1 - likeness) ** 0.5
        merged[judged["unit"]] = len(table) + hierarchy.fcluster(tree, height, "distance")
    return _numbered(merged[units])


def _aspects_apart(labels: np.ndarray, points: Tensor, aspects: np.ndarray) -> np.ndarray:
    """Share out each cluster among its aspects: every point goes to the nearest."""
    parted = labels.copy()
    for label in np.unique(labels[aspects]):
        members, own = np.flatnonzero(labels == label), aspects[labels[aspects] == label]
        nearest = (points[members] @ points[own].T).argmax(1).numpy()
        parted[members] = len(points) + 1 + own[nearest]
    parted[aspects] = len(points) + 1 + aspects
    return parted


def _numbered(keys: Sequence[str] | np.ndarray) -> np.ndarray:
    return pd.Series(keys).factorize()[0]


def _centres(vectors: Tensor, labels: np.ndarray) -> Tensor:
    totals = torch.zeros(labels.max() + 1, vectors.shape[1])
    return F.normalize(totals.index_add_(0, torch.tensor(labels), vectors))


def _tree(points: Tensor) -> np.ndarray:
    """Link points of length 1 by Ward's method. Two of them meet at the height √(1 - cosine)."""
    distances = (points @ points.T).neg_().add_(1).clamp_(min=0).sqrt_()
    return hierarchy.ward(squareform(distances.numpy(), checks=False))
