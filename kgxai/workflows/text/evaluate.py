"""Measuring a text model's ratings and sentences on held-out records, beside the two floors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from kgxai.core.dataset import Split
from kgxai.core.ranking import sample_users
from kgxai.core.runtime import seeded
from kgxai.errors import UsageError
from kgxai.graphs import ITEM, USER
from kgxai.metrics import text as metrics
from kgxai.text.judges import Judges, JudgeSettings
from kgxai.text.models.base import Rater, Writer
from kgxai.text.pretrained import require_extra
from kgxai.text.records import records_of
from kgxai.text.words import Words, spelled
from kgxai.workflows.failures import evaluated_users
from kgxai.workflows.models import Models
from kgxai.workflows.registry import TEXT_MODELS, entry_of

RATING_FLOOR, SENTENCE_FLOOR = FLOORS = "biased-mean", "frequent"
LEAST_USR, FEW_SENTENCES = 0.3, 100
_EXAMPLES, _PAIRS_RATED = 5, 2**14


@dataclass(frozen=True)
class TextMetrics:
    """BLEU is 0 to 100. Lower is better only for RMSE and MAE. None is undefined, or not judged."""

    bleu1: float | None = None
    bleu4: float | None = None
    rmse: float | None = None
    mae: float | None = None
    usr: float | None = None
    fcr: float | None = None
    fmr: float | None = None
    entail: float | None = None
    consistency: float | None = None


# Each metric's title and format.
TEXT_METRICS = {
    "bleu1": ("BLEU-1", ".2f"),
    "bleu4": ("BLEU-4", ".2f"),
    **{name: (name.upper(), ".3f") for name in ("rmse", "mae", "usr", "fcr", "fmr")},
    **{name: (name.title(), ".3f") for name in ("entail", "consistency")},
}


@dataclass(frozen=True)
class Example:
    """`generated` is the model's own sentence, and `reference` the one from the review."""

    user: str
    item: str
    rating: float
    predicted: float | None
    reference: str
    generated: str


@dataclass(frozen=True, kw_only=True)
class TextScores(TextMetrics):
    """Of the `records`, `sentences` have a reference, and `with_feature` of those a feature.

    They name `features` different ones. `skipped` counts the split's unusable rows, by cause.
    `judges` has the settings that Entail and Consistency were measured with.
    """

    records: int
    sentences: int
    with_feature: int
    features: int
    skipped: dict[str, int]
    judges: dict[str, str] | None
    floors: dict[str, TextMetrics]
    examples: list[Example]


@dataclass(frozen=True)
class Answers:
    """A model's clipped rating for each record, and its sentence for each that has a reference."""

    ratings: list[float] | None
    sentences: list[Words] | None


class Exam:
    """The held-out records that all text models are measured on. A model sees only their IDs."""

    def __init__(self, models: Models, split: Split, users: int | None = None) -> None:
        corpus = models.text.corpus
        self._graph, self._scale = models.graph, corpus.scale
        records = records_of(models.dataset, split)
        chosen = sample_users(evaluated_users(models.dataset, split), users, models.seed)
        kept = torch.isin(records.users, chosen).nonzero()[:, 0]
        if not len(kept):
            causes = [f"{count:,} {why}" for why, count in records.skipped.items()]
            raise UsageError(
                f"no {split} record can be measured ({'; '.join(causes)}); "
                + ("sample more users" if len(records) else "hold out rated rows of known IDs")
            )
        self._users, self._items = records.users[kept], records.items[kept]
        self._ratings: list[float] = records.ratings[kept].tolist()
        reasons = [records.reasons[row] for row in kept.tolist()]
        self._written = [place for place, reason in enumerate(reasons) if reason.sentence]
        self._references = [reasons[place].sentence for place in self._written]
        self._features = [reasons[place].features for place in self._written]
        self._all_features = {
            feature
            for part in (corpus.train, corpus.valid, records_of(models.dataset, "test"))
            for own in part.features
            for feature in own
        }
        self.counts: dict[str, Any] = {
            "records": len(kept),
            "sentences": len(self._written),
            "with_feature": sum(map(bool, self._features)),
            "features": len(self._all_features),
            "skipped": records.skipped,
        }

    @property
    def content(self) -> list[object]:
        """All that the figures depend on, beside the answers."""
        asked = self._users.tolist(), self._items.tolist(), self._written
        features = self._features, sorted(self._all_features)
        return [*asked, self._ratings, self._references, *features, self._scale]

    @torch.no_grad()
    def answers(
        self, model: object, seed: int, write: Callable[[Tensor, Tensor], list[Words]] | None = None
    ) -> Answers:
        """`write` stands in for the model's own decoder. The seed is for one that samples."""
        ratings = sentences = None
        with seeded(seed, self._users.device):
            if isinstance(model, Rater):
                parts = map(
                    model.rate, *(t.split(_PAIRS_RATED) for t in (self._users, self._items))
                )
                ratings = torch.cat(list(parts)).float().clamp(*self._scale).tolist()
            if isinstance(model, Writer) and (rows := self._written):
                sentences = (write or model.write)(self._users[rows], self._items[rows])
        return Answers(ratings, sentences)

    def mark(self, answers: Answers, judges: Judges | None = None) -> TextMetrics:
        ratings, outputs = answers.ratings, answers.sentences
        found: dict[str, float | None] = {}
        if ratings is not None:
            found["rmse"] = metrics.rmse(ratings, self._ratings, self._scale)
            found["mae"] = metrics.mae(ratings, self._ratings, self._scale)
        if outputs is not None:
            found |= {f"bleu{n}": metrics.bleu(outputs, self._references, n) for n in (1, 4)}
            found["usr"] = metrics.usr(outputs)
            found["fcr"] = metrics.fcr(outputs, self._all_features)
            found["fmr"] = metrics.fmr(outputs, self._features)
        if outputs is not None and judges is not None:
            found["entail"] = metrics.entail(judges.inferences(outputs, self._references))
            if ratings is not None:
                own = [ratings[place] for place in self._written]
                found["consistency"] = metrics.consistency(own, judges.sentiments(outputs))
        return TextMetrics(**found)

    def examples(self, answers: Answers, seed: int) -> list[Example]:
        """Return a random few, as the best would flatter the model."""
        if answers.sentences is None:
            return []
        ids, chosen = self._graph.ids, torch.arange(len(self._written))
        return [
            Example(
                user=str(ids[USER].ids[int(self._users[place := self._written[row]])]),
                item=str(ids[ITEM].ids[int(self._items[place])]),
                rating=self._ratings[place],
                predicted=answers.ratings[place] if answers.ratings else None,
                reference=spelled(self._references[row]),
                generated=spelled(answers.sentences[row]),
            )
            for row in sample_users(chosen, _EXAMPLES, seed).tolist()
        ]


def judge_settings(
    teacher: str, judge: bool, settings: Mapping[str, object] | None
) -> JudgeSettings | None:
    """Return the judges' settings, if they are asked for and have something to judge."""
    if not (judge or settings):
        return None
    if not entry_of(teacher).writes:
        writers = ", ".join(name for name in TEXT_MODELS if entry_of(name).writes)
        raise UsageError(
            f"--judge and --set are for judging sentences, and {teacher} writes none; leave them "
            f"out, or use one of the teachers {writers}"
        )
    try:
        parsed = JudgeSettings.parse(settings or {}, "judge")
    except UsageError as error:
        raise UsageError(f"{error}; a model's own settings go to `kgxai train`") from None
    if not judge:
        raise UsageError("--set changes the judges, which run only with --judge; add it")
    return parsed


def check_text_model(models: Models, name: str) -> None:
    """Refuse a model that could not be trained or measured, before it is trained."""
    if entry_of(name).writes:
        models.text.corpus.require_sentences(name)
        require_extra(f"measuring the sentences of {name}", "sacrebleu")


def evaluate_text(
    models: Models, name: str, split: Split, users: int | None, judging: JudgeSettings | None
) -> TextScores:
    exam = Exam(models, split, users)
    check_text_model(models, name)
    judges = Judges(judging, models.device) if judging else None
    answers = exam.answers(models.teacher(name), models.seed)
    # A model that only rates is also measured where no sentence can be.
    has_text = any(models.text.corpus.train.sentences) and find_spec("sacrebleu")
    return TextScores(
        **vars(exam.mark(answers, judges)),
        **exam.counts,
        judges=judging.model_dump() if judging else None,
        floors={
            floor: exam.mark(exam.answers(models.teacher(floor), models.seed), judges)
            for floor in (FLOORS if has_text else [RATING_FLOOR])
        },
        examples=exam.examples(answers, models.seed),
    )


def model_findings(name: str, own: TextMetrics, floors: Mapping[str, TextMetrics]) -> Iterator[str]:
    """Compare plain figures: BLEU has no value for each user that a paired test could take."""
    for floor, theirs in floors.items():
        unbeaten = []
        for metric in ("bleu1", "bleu4", "fmr", "entail", "rmse", "mae"):
            ours, least = getattr(own, metric), getattr(theirs, metric)
            if name == floor or ours is None or least is None:
                continue
            if ours >= least if floor == RATING_FLOOR else ours <= least:
                title, style = TEXT_METRICS[metric]
                unbeaten.append(f"{title} ({ours:{style}} against {least:{style}})")
        if unbeaten:
            yield f"{name} does no better than the floor {floor} on {', '.join(unbeaten)}."
    if own.usr is not None and own.usr < LEAST_USR and name != SENTENCE_FLOOR:
        yield (
            f"{name} repeats itself: its USR is {own.usr:.3f}, under {LEAST_USR}, so its sentences "
            "say little about each user and item, whatever its BLEU."
        )


def sample_findings(sentences: int, split: Split) -> Iterator[str]:
    if not sentences:
        yield f"No {split} record has a reference sentence, so no sentence is measured."
    elif sentences < FEW_SENTENCES:
        yield (
            f"Very few {split} records have a reference sentence ({sentences}), so the figures for "
            "sentences are rough, and USR is higher than it would be on more."
        )


def text_findings(name: str, scores: TextScores, split: Split) -> list[str]:
    few = sample_findings(scores.sentences, split) if entry_of(name).writes else ()
    return [*model_findings(name, scores, scores.floors), *few]
