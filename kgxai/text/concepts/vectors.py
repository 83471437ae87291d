"""The encoder's vectors of many reviews, kept on disk a shard at a time.

A shard is named after the encoder's weights and its own texts, so it is never out of date. It is
two files: the vectors of its reviews, and the far larger ones of their words.
"""

import hashlib
import json
import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from kgxai.core.progress import log, track
from kgxai.core.runtime import release_memory
from kgxai.text.cleaning import clean, has_words, is_english
from kgxai.text.concepts.encoder import Encoder
from kgxai.text.reading import EMPTY, FOREIGN

# The words of this many reviews take about 1.3 GB with BERT.
MOST_REVIEWS = 10_000
SHARD = 512
# Far more characters than the encoder reads, even where most are markup.
_LONGEST = 50_000
_LAYOUT = 1


class Sample(NamedTuple):
    """Clean texts and their `rows` among the reviews. `skipped` counts those passed over."""

    rows: list[int]
    texts: list[str]
    skipped: dict[str, int]


def usable(reviews: Sequence[str], most: int | None = None, seed: int = 0) -> Sample:
    """Return the English reviews, or a sample of `most` of them.

    They come in the order of their hashes: shuffled, and the same for any seed that takes them all.
    """
    found: list[tuple[int, str, int]] = []
    skipped: Counter[str] = Counter()
    for row in np.random.default_rng(seed).permutation(len(reviews)).tolist():
        if len(found) == most:
            break
        text = clean(reviews[row][:_LONGEST]) if reviews[row] else ""
        if has_words(text) and is_english(text):
            found.append((zlib.crc32(text.encode()), text, row))
        else:
            skipped[FOREIGN if has_words(text) else EMPTY] += 1
    found.sort()
    rows, texts = [row for *_, row in found], [text for _, text, _ in found]
    return Sample(rows, texts, dict(sorted(skipped.items())))


@dataclass(frozen=True)
class WordVectors:
    """A vector for each occurrence of a word. They stay on disk, mapped into memory.

    `reviews[r]` is [its words, d], in half precision. `numbers[r]` are those words' places in
    `words`. `cut` reviews were too long to be read to their end.
    """

    words: list[str]
    numbers: list[Tensor]
    reviews: list[Tensor]
    cut: int

    def batches(self, size: int = 128) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the numbers and the vectors of all occurrences, `size` reviews at a time."""
        for start in range(0, len(self.reviews), size):
            own = slice(start, start + size)
            yield torch.cat(self.numbers[own]), torch.cat(self.reviews[own]).float()

    def mean_by_word(self, measure: Callable[[Tensor], Tensor]) -> Tensor:
        """Return [words, n]: each word's mean of `measure`, which maps [rows, d] to [rows, n]."""
        total = None
        for numbers, vectors in self.batches():
            values = measure(vectors).cpu()
            total = torch.zeros(len(self.words), values.shape[1]) if total is None else total
            total.index_add_(0, numbers, values)
        assert total is not None, "there are no reviews"
        return total / torch.cat(self.numbers).bincount()[:, None]

    def review_counts(self) -> Tensor:
        """Return [words]: how many reviews have each."""
        return torch.cat([numbers.unique() for numbers in self.numbers]).bincount()


def word_vectors(encoder: Encoder, texts: Sequence[str], cache: Path) -> WordVectors:
    places: dict[str, int] = {}
    numbers: list[Tensor] = []
    reviews: list[Tensor] = []
    cut = 0
    for shard in _shards(encoder, texts, cache, ("words", "reviews")):
        words, lengths = (
            shard["words"].numpy().tobytes().decode().split(),
            shard["lengths"].tolist(),
        )
        found = [places.setdefault(word, len(places)) for word in words]
        numbers += torch.tensor(found, dtype=torch.long).split(lengths)
        reviews += shard["vectors"].split(lengths)
        cut += int(shard["cut"].sum())
    return WordVectors(list(places), numbers, reviews, cut)


def review_vectors(encoder: Encoder, texts: Sequence[str], cache: Path) -> Tensor:
    """Return [texts, d]. Where concepts would read the same texts, the pass serves them too."""
    kept = ("reviews", "words") if len(texts) <= MOST_REVIEWS else ("reviews",)
    return torch.cat([shard["means"] for shard in _shards(encoder, texts, cache, kept)])


def _shards(
    encoder: Encoder, texts: Sequence[str], cache: Path, kinds: Sequence[str]
) -> Iterator[dict[str, Tensor]]:
    """Yield each shard's file of the first kind. If that must be made, the others are kept too."""
    cache.mkdir(parents=True, exist_ok=True)
    told = False
    for start in track(range(0, len(texts), SHARD), "Encoding reviews"):
        own = list(texts[start : start + SHARD])
        content = json.dumps([_LAYOUT, encoder.fingerprint, encoder.most_pieces, own])
        key = hashlib.sha256(content.encode()).hexdigest()[:24]
        files = {kind: cache / f"{key}.{kind}.safetensors" for kind in kinds}
        if (shard := _load(files[kinds[0]])) is None:
            if not told:
                told, left = True, len(texts) - start
                log.info("Encoding %s reviews with %s, into %s.", f"{left:,}", encoder.name, cache)
            with FileLock(cache / "encoding.lock"):
                shard = _load(files[kinds[0]]) or _make(encoder, own, files)
            release_memory()
        yield shard


def _make(encoder: Encoder, texts: Sequence[str], files: dict[str, Path]) -> dict[str, Tensor]:
    found = encoder.encode(texts)
    words = " ".join(word for review in found for word in review.words)
    parts = {
        "reviews": {"means": torch.stack([review.mean for review in found])},
        "words": {
            "words": torch.tensor(np.frombuffer(words.encode(), np.uint8)),
            "lengths": torch.tensor([len(review.words) for review in found]),
            "vectors": torch.cat([review.vectors for review in found]),
            "cut": torch.tensor([review.cut for review in found]),
        },
    }
    for kind, file in files.items():
        # The caller holds the lock, so one staging name serves all.
        staged = file.with_name("incoming")
        staged.unlink(missing_ok=True)  # a leftover may be linked into another workspace
        staged.write_bytes(save({**parts[kind], "checksum": _checksum(parts[kind])}))
        os.replace(staged, file)
    return load_file(next(iter(files.values())))


def _load(file: Path) -> dict[str, Tensor] | None:
    """Return None for a file that is missing or damaged."""
    try:
        tensors = load_file(file)
        stored = tensors.pop("checksum")
    except (FileNotFoundError, SafetensorError, KeyError):
        return None
    return tensors if stored.equal(_checksum(tensors)) else None


def _checksum(tensors: dict[str, Tensor]) -> Tensor:
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(tensor.numpy().data, zlib.crc32(name.encode(), total))
    return torch.tensor(total)
