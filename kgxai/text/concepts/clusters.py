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

from kgxai.text.words import forms

_WORDS_PER_CONCEPT, _WORDS_PER_BATCH = 10, 100
# The fewer the words, the less each has in common with its nearest ten.
_FEWEST_CONCEPTS = 200
METHOD = "ward"


def stems(words: Sequence[str]) -> list[str]:
    """Return each word, or its singular if that is among them.

    >>> stems(["batteries", "battery", "strings", "is", "i"])
    ['battery', 'battery', 'strings', 'is', 'i']
    """
    singular: dict[str, str] = {}
    for word in sorted(words, key=lambda word: (len(word), word)):
        stem = singular.setdefault(word, word)
        if len(word) > 1:
            for form in forms(word):
                singular.setdefault(form, stem)
    return [singular[word] for word in words]


def cluster(table: pd.DataFrame, vectors: Tensor, count: int, likeness: float) -> list[str]:
    """Return each word's concept: its cluster's commonest aspect, or else its most central word.

    `table` has word, reviews and aspect_mentions, which is NA unless the word names an aspect.
    `vectors` are [words, d] and centred; a row of zeros is a word that the encoder never read.
    There are about `count` clusters, and aspects share one if their mean cosine is `likeness`.
    """
    count = count or max(len(table) // _WORDS_PER_CONCEPT, min(len(table) // 2, _FEWEST_CONCEPTS), 1)
    # The mean of few occurrences is noisy, so such a word counts for less in its group.
    weights = torch.tensor(table["reviews"].fillna(1).to_numpy("float32")).sqrt()
    weighted = F.normalize(vectors) * weights[:, None]
    is_aspect = table["aspect_mentions"].notna().to_numpy()

    units = _numbered(stems(table["word"].tolist()))
    aspects = np.unique(units[is_aspect])
    if len(aspects) > 1:
        tree = _tree(_centres(weighted, units)[aspects], "average")
        merged = np.arange(len(table))
        merged[aspects] = len(table) + hierarchy.fcluster(tree, 1 - likeness, "distance")
        units = _numbered(merged[units])

    points = _centres(weighted, units)
    labels, read = -1 - np.arange(len(points)), points.any(1).numpy()
    if read.sum() > count:
        labels[read] = hierarchy.fcluster(_tree(points[read], METHOD), count, "maxclust")
    labels = _numbered(_aspects_apart(labels, points, np.unique(units[is_aspect]))[units])

    central = (F.normalize(vectors) * _centres(weighted, labels)[labels]).sum(1).numpy()
    ranks = table.assign(label=labels, central=central)
    ranks = ranks.sort_values(["aspect_mentions", "central", "word"], ascending=[False, False, True])
    return ranks.groupby("label")["word"].transform("first")[table.index].tolist()


def batches(table: pd.DataFrame, vectors: Tensor) -> list[list[str]]:
    """Return the words about 100 at a time: whole concepts, and related ones together."""
    labels, words = _numbered(table["concept"].tolist()), table["word"].to_numpy()
    centres = _centres(F.normalize(vectors), labels)
    found: list[list[str]] = []
    for label in hierarchy.leaves_list(_tree(centres, "ward")) if len(centres) > 1 else [0]:
        own = words[labels == label].tolist()
        if found and len(found[-1]) + len(own) <= _WORDS_PER_BATCH:
            found[-1] += own
        else:  # a reply has a limit, so a very large concept is parted
            parts = np.array_split(np.array(own, object), -(-len(own) // (2 * _WORDS_PER_BATCH)))
            found += [part.tolist() for part in parts]
    return found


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


def _tree(points: Tensor, method: str) -> np.ndarray:
    """Link points of length 1 by cosine distance, of which Ward's method needs the root."""
    distances = squareform((points @ points.T).neg_().add_(1).clamp_(min=0).numpy(), checks=False)
    return hierarchy.linkage(np.sqrt(distances) if method == "ward" else distances, method)
