"""Pretrained models that judge sentences: does one entail another, and how positive is one."""

import hashlib
from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field

from kgxai.core.progress import track
from kgxai.core.settings import Settings
from kgxai.errors import UsageError
from kgxai.text.pretrained import load_pretrained, quick_dtype
from kgxai.text.words import Words, spelled

_BATCH, _MOST_PIECES = 32, 256
# One sentence, or a premise and its hypothesis.
Case = tuple[str, ...]


class JudgeSettings(Settings):
    nli: str = Field(
        "facebook/bart-large-mnli",
        min_length=1,
        description="the inference model for Entail: a Hugging Face name or a folder",
    )
    sentiment: str = Field(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        min_length=1,
        description="the sentiment model for Consistency: a Hugging Face name or a folder",
    )
    premise: Literal["output", "reference"] = Field(
        "output", description="the sentence that has to entail the other"
    )


class Classifier:
    """`known` has the chances of the `labels` for each case so far, so none is judged twice."""

    def __init__(
        self, name: str, setting: str, spellings: Sequence[str], device: torch.device
    ) -> None:
        """One of the model's labels must have one of the `spellings`. It is given the first."""
        self._tokeniser, model = load_pretrained(
            "AutoModelForSequenceClassification", name, setting, dtype=quick_dtype(device)
        )
        own = [str(label) for _, label in sorted(model.config.id2label.items())]
        self.labels = [spellings[0] if x.lower() in spellings else x.lower() for x in own]
        if spellings[0] not in self.labels or len(own) < 2:
            raise UsageError(
                f"the {setting} model {name!r} has the labels {', '.join(own[:6])}, and needs "
                f"{spellings[0]!r} among others; set `{setting}` to a classifier that has it, such "
                f"as {JudgeSettings.model_fields[setting].default}"
            )
        # A name or a folder can come to hold another model, and its last layer then differs.
        last = [weights.flatten()[:4096].tolist() for weights in list(model.parameters())[-2:]]
        marks = repr([setting, name, self.labels, last]).encode()
        self.fingerprint = hashlib.sha256(marks).hexdigest()[:16]
        self.name, self._model, self._device = name, model.to(device), device
        self.known: dict[Case, list[float]] = {}

    @torch.no_grad()
    def chances(self, cases: Sequence[Case]) -> list[list[float]]:
        # Cases of a length share a batch, which then has little padding.
        new = sorted({*cases} - self.known.keys(), key=lambda case: (sum(map(len, case)), case))
        size = _BATCH if self._tokeniser.pad_token else 1
        for start in track(range(0, len(new), size), f"judging with {self.name}"):
            batch = new[start : start + size]
            pieces = self._tokeniser(
                *map(list, zip(*batch, strict=True)),
                padding=size > 1,
                truncation=True,
                max_length=min(_MOST_PIECES, self._tokeniser.model_max_length),
                return_tensors="pt",
            )
            logits = self._model(**pieces.to(self._device)).logits
            self.known.update(zip(batch, logits.double().softmax(1).tolist(), strict=True))
        return [self.known[case] for case in cases]


def sentiment_classifier(name: str, device: torch.device) -> Classifier:
    return Classifier(name, "sentiment", ("positive", "pos"), device)


class Judges:
    """Both models are loaded at once, so that a wrong name shows before anything is trained."""

    def __init__(self, settings: JudgeSettings, device: torch.device) -> None:
        self.settings = settings
        self.sentiment = sentiment_classifier(settings.sentiment, device)
        self.nli = Classifier(settings.nli, "nli", ("entailment", "entails", "entail"), device)
        self.classifiers = self.nli, self.sentiment

    def inferences(self, outputs: Sequence[Words], references: Sequence[Words]) -> list[str]:
        """Return the top label of each pair. An empty output is neutral, whichever the premise."""
        sides = (outputs, references)[:: 1 if self.settings.premise == "output" else -1]
        cases = [(spelled(a), spelled(b)) for a, b in zip(*sides, strict=True)]
        found = iter(self.nli.chances([case for case in cases if all(case)]))

        def top(chances: list[float]) -> str:
            return self.nli.labels[chances.index(max(chances))]

        return [top(next(found)) if all(case) else "neutral" for case in cases]

    def sentiments(self, outputs: Sequence[Words]) -> list[float]:
        """Return 1 + 4·P(positive) for each sentence."""
        place = self.sentiment.labels.index("positive")
        found = self.sentiment.chances([(spelled(output),) for output in outputs])
        return [1 + 4 * chances[place] for chances in found]
