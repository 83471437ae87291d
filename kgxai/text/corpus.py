"""All that a text model may learn from: the training records, and validation to stop on."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import pandas as pd
import torch
from torch import Tensor

from kgxai.core.dataset import REVIEWS, SENTENCES, Dataset
from kgxai.errors import UsageError
from kgxai.graphs import ITEM, USER
from kgxai.text.records import Part, judgements, records_of
from kgxai.text.words import MAX_WORDS, Words

PAD, BOS, EOS, UNK = range(4)
SPECIAL = ("<pad>", "<bos>", "<eos>", "<unk>")
MOST_WORDS = 20_000
_LEAST_TO_SPARE = 50


class WordList:
    """The words that models read and write. A word's number is its place in `words`."""

    def __init__(self, sentences: Iterable[Words], features: Iterable[str] = ()) -> None:
        """Keep the features, and then the commonest words that occur twice."""
        counts, wanted = Counter(w for sentence in sentences for w in sentence), set(features)
        kept = (word for word, count in counts.items() if count > 1 or word in wanted)
        ranked = sorted(kept, key=lambda word: (word not in wanted, -counts[word], word))
        self.words = [*SPECIAL, *ranked[:MOST_WORDS]]
        self._numbers = {word: number for number, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def number(self, word: str) -> int:
        return self._numbers.get(word, UNK)

    def encode(self, sentences: Sequence[Words]) -> Tensor:
        """Return [sentences, MAX_WORDS + 2]: BOS, the words, EOS, PAD. An empty one is all PAD."""
        rows = [[BOS, *map(self.number, s[:MAX_WORDS]), EOS] if s else [] for s in sentences]
        padded = [row + [PAD] * (MAX_WORDS + 2 - len(row)) for row in rows]
        return torch.tensor(padded, dtype=torch.long).view(-1, MAX_WORDS + 2)

    def decode(self, tokens: Tensor) -> list[Words]:
        """Return the words of each row, without the special tokens."""
        return [tuple(self.words[n] for n in row if n > UNK) for row in tokens.tolist()]


class Corpus:
    """It offers no test record, so that none can shape a vocabulary, a concept or a model."""

    def __init__(self, dataset: Dataset) -> None:
        self.graph, self._dataset = dataset.graph, dataset
        self.train, self.valid = records_of(dataset, "train"), records_of(dataset, "valid")
        if not len(self.train):
            raise UsageError(
                "text models and concepts learn from ratings, and this graph has none; build it "
                "again from data with a `rating` column (--column rating=NAME names yours)"
            )
        self._spared = self._spare()
        # Predictions are clipped to the range of the training ratings.
        self.scale = self.train.ratings.min().item(), self.train.ratings.max().item()
        # What one of five stars is on this scale. Losses count in it, to weigh the same on any.
        self.star = (self.scale[1] - self.scale[0]) / 4 or 1.0

    def _spare(self) -> pd.MultiIndex | None:
        """Where validation has no rating, or no sentence, move a tenth of training there.

        Unstopped, every text model overfits. Each user and item keeps its first record.
        """
        train, valid = self.train, self.valid
        usable = len(valid) and (any(valid.sentences) or not any(train.sentences))
        if usable or len(train) < _LEAST_TO_SPARE:
            return None
        pairs = pd.DataFrame({USER: train.users.cpu(), ITEM: train.items.cpu()})
        drawn = pd.util.hash_pandas_object(pairs, index=False) % 10 == 0
        spared = drawn & pairs[USER].duplicated() & pairs[ITEM].duplicated()
        self.train, self.valid = train.where(~spared), train.where(spared)
        return pd.MultiIndex.from_frame(pairs[spared])

    def _judgements(self, part: Part) -> pd.DataFrame:
        if self._spared is None:
            return judgements(self._dataset, part)
        table = judgements(self._dataset, "train")
        spared = pd.MultiIndex.from_frame(table[[USER, ITEM]]).isin(self._spared)
        return table[spared == (part == "valid")]

    def require_sentences(self, name: str) -> None:
        if not any(self.train.sentences):
            raise UsageError(
                f"{name} learns from the sentences of reviews, and this graph has none; build it "
                "again from data with review text, or whose aspects have a `sentence` column"
            )

    @cached_property
    def judgements(self) -> pd.DataFrame:
        """Every opinion in a training review; see `records.judgements`."""
        return self._judgements("train")

    @cached_property
    def valid_judgements(self) -> pd.DataFrame:
        return self._judgements("valid")

    @cached_property
    def vocabulary(self) -> WordList:
        said = self.judgements.drop_duplicates([USER, ITEM, "place", "sentence"])
        return WordList(said["sentence"], self.judgements["feature"])

    @cached_property
    def reviews(self) -> list[str]:
        """The raw review of each training record, or "". Without reviews, its sentences."""
        texts, ids = self._dataset.texts, self.graph.ids
        if REVIEWS in texts:
            table = texts[REVIEWS]
        elif SENTENCES in texts:
            table = texts[SENTENCES].query("part == 'train'").rename(columns={"sentence": "text"})
        else:
            return [""] * len(self.train)
        table = table[[USER, ITEM, "text"]].drop_duplicates()
        rows = (ids[kind].find(table[kind]).tolist() for kind in (USER, ITEM))
        found: dict[tuple[int, int], list[str]] = {}
        for user, item, text in zip(*rows, table["text"], strict=True):
            found.setdefault((user, item), []).append(text)
        pairs = zip(self.train.users.tolist(), self.train.items.tolist(), strict=True)
        return ["\n".join(found.get(pair, ())) for pair in pairs]

    @cached_property
    def reviews_fingerprint(self) -> str:
        """A hash of all that concepts come from: the training reviews and their ratings."""
        return _hashed(self.reviews, self.train.ratings.tolist())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what shapes a text model, and the graph's fingerprint leaves out."""
        said = (table.to_numpy().tolist() for table in (self.judgements, self.valid_judgements))
        return _hashed([self.reviews_fingerprint], self.valid.ratings.tolist(), *said)


def _hashed(*parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for value in part:
            digest.update(f"{value!a}\n".encode())
    return digest.hexdigest()[:16]
