"""A frozen language model, which gives a vector to each word of a review and to the review."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kgxai.errors import UsageError
from kgxai.text.pretrained import load_pretrained, quick_dtype
from kgxai.text.words import TOKEN

DEFAULT_ENCODER = "bert-base-uncased"
# A review is cut after this many word pieces, which are about 200 words.
MOST_PIECES = 256
_BATCH_PIECES = {"cpu": 2048, "cuda": 16384}


class Encoded(NamedTuple):
    """One review. `vectors` is [words, d], from the last layer; `mean` is [d], of the last two."""

    words: list[str]
    vectors: Tensor
    mean: Tensor
    cut: bool


class Encoder:
    def __init__(self, name: str, device: torch.device) -> None:
        # Layers that a checkpoint lacks, such as a pooler, start at random and enter the hash.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            self._tokeniser, self._model = load_pretrained("AutoModel", name, "encoder")
        config = self._model.config
        if (
            config.is_encoder_decoder
            or self._model.main_input_name != "input_ids"
            or not self._tokeniser.is_fast
            or len(self._tokeniser) <= len(self._tokeniser.all_special_ids)
        ):
            raise UsageError(
                f"{name!r} cannot be the encoder, which must be one stack of layers over text, "
                f"saved with its tokeniser; name a model like {DEFAULT_ENCODER} with --set encoder="
            )
        self.name, self._device, self.fingerprint = name, device, self._hashed()
        limits = self._tokeniser.model_max_length, getattr(config, "max_position_embeddings", 0)
        self.most_pieces = min(MOST_PIECES, *(limit for limit in limits if limit > 0))
        self.width: int = config.hidden_size
        self._model.to(device, quick_dtype(device))

    def _hashed(self) -> str:
        """Hash the content, so that a moved folder is the same and a changed one is not."""
        config = self._model.config.to_diff_dict()
        config.pop("transformers_version", None)
        config.pop("_name_or_path", None)
        described = config, self._tokeniser.get_vocab()
        digest = hashlib.sha256(json.dumps(described, sort_keys=True, default=str).encode())
        for _, weights in sorted(self._model.state_dict().items()):
            digest.update(weights.contiguous().numpy())
        return digest.hexdigest()[:16]

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        """Encode clean texts. The results are on the CPU."""
        # Lower case is longer for a few letters, and the places of words and pieces must agree.
        texts = [text if len(text.lower()) == len(text) else text.lower() for text in texts]
        pieces = self._tokeniser(
            texts, truncation=True, max_length=self.most_pieces, return_offsets_mapping=True
        )
        numbers, found = pieces["input_ids"], {}
        for batch in _batches(list(map(len, numbers)), _BATCH_PIECES[self._device.type]):
            rows = [torch.tensor(numbers[n] or [0]) for n in batch]
            padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            real = torch.arange(padded.shape[1]) < torch.tensor([[len(row)] for row in rows])
            layers = self._model(
                input_ids=padded.to(self._device),
                attention_mask=real.long().to(self._device),
                output_hidden_states=True,
            ).hidden_states
            before, last = (layer.float().cpu() for layer in layers[-2:])
            for place, n in enumerate(batch):
                spans = torch.tensor(pieces["offset_mapping"][n] or [(0, 0)])
                own = place, slice(len(spans))
                found[n] = _by_word(texts[n], spans, last[own], (before[own] + last[own]) / 2)
        return [found[n] for n in range(len(texts))]


def _batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Put texts of like length together, so that little of a batch is padding."""
    batch: list[int] = []
    for number in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[number] > budget:
            yield batch
            batch = []
        batch.append(number)
    if batch:
        yield batch


def _by_word(text: str, spans: Tensor, last: Tensor, both: Tensor) -> Encoded:
    """Average the pieces that overlap each word. `spans` is [pieces, 2], in characters."""
    every = [match for match in TOKEN.finditer(text.lower()) if match[0] != ","]
    end = int(spans.max())
    read = [match for match in every if match.end() <= end]
    places = torch.tensor([match.span() for match in read]).view(-1, 2)
    overlap = ((spans[:, 0] < places[:, 1:]) & (spans[:, 1] > places[:, :1])).float()
    vectors = overlap @ last / overlap.sum(1, keepdim=True).clamp(min=1)
    words = [match[0] for match in read]
    return Encoded(words, vectors.half(), both.mean(0), cut=len(read) < len(every))
