"""Words in groups of like meaning, from their vectors alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from kgxai.text.words import forms


def meanings(in_context: Tensor, alone: Tensor) -> Tensor:
    """Return [words, 2d] of length 1, from mean vectors in context and input embeddings."""
    parts = [F.normalize(part - part.mean(0)) for part in (in_context, alone)]
    return F.normalize(torch.cat(parts, 1))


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


def cluster(words: Sequence[str], vectors: Tensor, count: int) -> np.ndarray:
    from sklearn.cluster import AgglomerativeClustering

    codes, distinct = pd.factorize(np.array(stems(words), object))
    points = torch.zeros(len(distinct), vectors.shape[1]).index_add_(
        0, torch.tensor(codes), vectors
    )
    if len(points) <= count:
        return codes
    return AgglomerativeClustering(count).fit_predict(F.normalize(points).numpy())[codes]


def named(table: pd.DataFrame, vectors: Tensor, count: int) -> pd.Series:
    """Return each word's concept: its cluster's commonest aspect, or else its most central word."""
    count = count or max(len(table) // 10, min(len(table) // 2, 200), 1)
    labels = torch.tensor(cluster(table["word"].tolist(), vectors, count))
    centres = torch.zeros(int(labels.max()) + 1, vectors.shape[1]).index_add_(0, labels, vectors)
    ranks = table.assign(label=labels.numpy(), central=(vectors * centres[labels]).sum(1).numpy())
    ranks = ranks.sort_values(["aspect_mentions", "central"], ascending=False, kind="stable")
    return ranks.groupby("label")["word"].transform("first")


def batches(table: pd.DataFrame) -> list[list[str]]:
    found: list[list[str]] = [[]]
    for _, words in table.groupby("concept")["word"]:
        if len(found[-1]) + len(words) > 100:
            found.append([])
        found[-1] += words.tolist()
    return found
