"""PEPLER (Li et al. 2023): a pretrained language model, prompted by two ID vectors."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear
from torch.nn.utils.rnn import pad_sequence

from kgxai.core.settings import Width
from kgxai.core.training import Training, run_epochs, take_step
from kgxai.errors import UsageError
from kgxai.text.corpus import PAD, Corpus
from kgxai.text.models.base import Batch, RatingModel, TextSettings, validation_loss
from kgxai.text.models.parts import Depth, PairEmbedding, SigmoidRater, two_speeds, whole
from kgxai.text.pretrained import load_pretrained, quick_dtype
from kgxai.text.records import Records
from kgxai.text.words import MAX_WORDS, Words, spelled, words

# A piece is a token of the language model's own tokeniser.
MAX_PIECES = 3 * MAX_WORDS
_NO_PIECE = -1
# Pieces in one pass and sentences written at once. They bound the memory and change no result.
_PIECES_AT_ONCE = {"cpu": 1024, "cuda": 4096}
_WRITTEN_AT_ONCE = {"cpu": 128, "cuda": 512}


class PEPLERSettings(TextSettings):
    search: ClassVar = {
        "base_learning_rate": (5e-5, 3e-4),
        "learning_rate": (3e-3, 3e-4),
        "l2": (10.0, 0.0),
        "rating_weight": (0.1,),
        "sequential": (True,),
    }

    base: str = Field(
        "openai-community/gpt2", description="a causal language model: Hugging Face name or folder"
    )
    base_learning_rate: PositiveFloat = Field(
        1e-4, description="step size for the language model's own weights"
    )
    sequential: bool = Field(False, description="first train with the language model frozen")
    rating_weight: PositiveFloat = Field(1.0, description="weight of the rating's squared error")
    rating_hidden: Width = Field(400, description="size of the rating network's layers")
    rating_layers: Depth = Field(3, description="sigmoid layers of the rating network")
    l2: NonNegativeFloat = Field(1.0, description="L2 penalty on the embeddings of IDs")
    batch: PositiveInt = Field(128, description="records in a step")
    epochs: PositiveInt = 5
    patience: PositiveInt = 1


class PEPLER(RatingModel):
    """The language model reads [e_u, e_v, <bos>, text] and an MLP rates [e_u ; e_v].

    This is the paper's "recommendation as regularisation", NLL + λ·MSE, with these departures:

    - The pretrained weights take smaller steps than the new ones, so as not to be overwritten.
    - No token is added. <bos> is a learned vector, and text ends with the model's own end token.
    - A sentence is cut at MAX_WORDS words, like every other model's, and not at 20 pieces. The NLL
      is per word, so that it can be compared between tokenisers.
    - The IDs have an L2 penalty, which holds back overfitting of the ratings.
    """

    def __init__(self, corpus: Corpus, settings: PEPLERSettings) -> None:
        super().__init__(corpus)
        corpus.require_sentences("pepler")
        self.settings = settings
        self.tokeniser, model = load_pretrained("AutoModelForCausalLM", settings.base, "base")
        self.end = self.tokeniser.eos_token_id
        if self.end is None:
            raise UsageError(
                f"pepler needs a causal language model, and {settings.base!r} has no token that "
                "ends a text; name one such as GPT-2 with --set base=NAME"
            )
        table, head = model.get_input_embeddings(), model.get_output_embeddings()
        self.body = model.base_model
        # An output layer that is the input table is stored once.
        self.head = None if head.weight is table.weight and head.bias is None else head
        dim = table.weight.shape[1]
        self.bos = nn.Parameter(table(torch.tensor(self.end)).detach().clone())
        self.pairs = PairEmbedding(corpus, dim)
        self.rater = SigmoidRater(corpus, 2 * dim, settings.rating_hidden, settings.rating_layers)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        return self.rater(self.pairs(users, items))

    @torch.no_grad()
    def write(self, users: Tensor, items: Tensor) -> list[Words]:
        size, found = _WRITTEN_AT_ONCE[users.device.type], []
        for start in range(0, len(users), size):
            found += self._decode(self.prompt(*(t[start : start + size] for t in (users, items))))
        return found

    def prompt(self, users: Tensor, items: Tensor) -> Tensor:
        """Return [pairs, 3, dim]: e_u, e_v and <bos>."""
        parts = self.pairs.users(users), self.pairs.items(items), self.bos.expand(len(users), -1)
        return torch.stack(parts, 1)

    def pieces(self, records: Records) -> Tensor:
        """Return [records, length]: each sentence's pieces and the end token, then padding."""
        # Spelled as the language model has seen text, less the full stop, which is not a word.
        texts = [f" {spelled(sentence)[:-1]}" for sentence in records.sentences] or [""]
        found = self.tokeniser(texts, add_special_tokens=False)["input_ids"]
        rows = [torch.tensor([*row[:MAX_PIECES], self.end]) for row in found]
        return pad_sequence(rows, True, _NO_PIECE)[: len(records)].to(self.graph.device)

    def nll(self, batch: Batch, pieces: Tensor) -> Tensor:
        return torch.stack(list(self._nll_parts(batch, pieces))).sum()

    def fit(self) -> Training:
        corpus, settings = self.corpus, self.settings
        train, valid = Batch.of(corpus.train, corpus), Batch.of(corpus.valid, corpus)
        pieces, nll = self.pieces(corpus.train), partial(self.nll, pieces=self.pieces(corpus.valid))
        pretrained = [*self.body.parameters(), *(self.head.parameters() if self.head else ())]
        optimiser = two_speeds(self, settings, pretrained, settings.base_learning_rate)

        def epoch() -> None:
            for batch in train.split(settings.batch, shuffled=True):
                error = self.mse(batch)
                (settings.rating_weight * error + settings.l2 * self.pairs.penalty()).backward()
                for part in self._nll_parts(batch.written(), pieces):
                    part.backward()
                take_step("pepler", optimiser)

        def stage(name: str, frozen: bool) -> Training:
            for weight in pretrained:
                weight.requires_grad_(not frozen)
            return run_epochs(
                name,
                self,
                settings,
                epoch,
                lambda: -validation_loss(valid, nll, self.mse),
                "validation -(NLL + MSE)",
            )

        stages = [stage("pepler's prompts", frozen=True)] if settings.sequential else []
        return whole([*stages, stage("pepler", frozen=False)])

    def _nll_parts(self, batch: Batch, pieces: Tensor) -> Iterator[Tensor]:
        """Yield terms that add up to the NLL per word, each for sentences of about one length."""
        device, count = self.graph.device, (batch.tokens[:, 1:] != PAD).sum()
        dtype = quick_dtype(device)
        lengths, order = (pieces[batch.rows] != _NO_PIECE).sum(1).sort(descending=True, stable=True)
        start = 0
        while start < len(order):
            length = int(lengths[start])
            bucket = batch.take(order[start : start + _PIECES_AT_ONCE[device.type] // length])
            start += len(bucket.rows)
            targets = pieces[bucket.rows, :length]
            # Padding comes last, where causal attention hides it without a mask.
            text = self.body.get_input_embeddings()(targets[:, :-1].clamp(min=0))
            inputs = torch.cat([self.prompt(bucket.users, bucket.items), text], 1)
            real = targets != _NO_PIECE
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                states = self.body(inputs_embeds=inputs, use_cache=False).last_hidden_state
                # GPT-2's logits lie near -100, where bfloat16 counts in halves. Taking the mean
                # row from the output layer brings them near 0, and leaves the softmax as it is.
                weight, bias = self._output()
                logits = linear(states[:, 2:][real], weight - weight.detach().mean(0), bias)
            yield cross_entropy(logits.float(), targets[real], reduction="sum") / count

    def _output(self) -> tuple[Tensor, Tensor | None]:
        if self.head is None:
            return self.body.get_input_embeddings().weight, None
        return self.head.weight, self.head.bias

    def _decode(self, inputs: Tensor) -> list[Words]:
        """Decode greedily with the key-value cache. Finished sentences leave the batch."""
        written: list[list[int]] = [[] for _ in inputs]
        found: list[Words] = [()] * len(inputs)
        open_rows, cache = list(range(len(inputs))), None
        # transformers renamed this argument, and the result's field, between 5.17 and 5.27.
        renamed = "cache" in inspect.signature(self.body.forward).parameters
        name = "cache" if renamed else "past_key_values"
        for _ in range(MAX_PIECES):
            result = self.body(inputs_embeds=inputs, use_cache=True, **{name: cache})
            logits = linear(result.last_hidden_state[:, -1], *self._output())
            logits[[not found[row] for row in open_rows], self.end] = -torch.inf
            chosen, going = logits[:, : len(self.tokeniser)].argmax(1), []
            for place, (row, piece) in enumerate(zip(open_rows, chosen.tolist(), strict=True)):
                written[row].append(piece)
                found[row] = words(self.tokeniser.decode(written[row], skip_special_tokens=True))
                # The last word is whole only once another has begun.
                if piece != self.end and len(found[row]) <= MAX_WORDS:
                    going.append(place)
            if not going:
                break
            kept, cache = torch.tensor(going, device=chosen.device), getattr(result, name)
            if len(going) < len(open_rows):
                cache.reorder_cache(kept)
            open_rows = [open_rows[place] for place in going]
            inputs = self.body.get_input_embeddings()(chosen[kept, None])
        return [sentence[:MAX_WORDS] for sentence in found]
