"""The part of an experiment's file that is about text models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from kgxai.core.runtime import MAX_SEED
from kgxai.core.settings import Settings
from kgxai.errors import UsageError, unknown
from kgxai.text.concepts.mining import ConceptSettings
from kgxai.workflows.registry import MODELS, TEXT_MODELS
from kgxai.workflows.text.evaluate import RATING_FLOOR, SENTENCE_FLOOR, TEXT_METRICS

Seeds = Annotated[list[Annotated[int, Field(ge=0, le=MAX_SEED, strict=True)]], Field(min_length=1)]
Trials = Annotated[int, Field(ge=1, le=1000, strict=True)]


class Variant(Settings):
    """A model with some of its tuned settings, or of the concepts' settings, changed."""

    model: str
    settings: dict[str, Any] = Field({})
    concepts: dict[str, Any] = Field({})
    seeds: Seeds | None = None


class Budget(Settings):
    """The seeds and trials of a text model that is too slow for those of the others."""

    seeds: Seeds | None = None
    trials: Trials | None = None


class Published(Settings):
    source: str
    figures: dict[str, dict[str, float]]  # by model and metric


@dataclass(frozen=True)
class Contender:
    """A row of the table: `model` itself, or a variant that makes `changes` to its settings.

    `concepts` are the settings of its concepts, which differ from the dataset's in `mined_with`.
    """

    name: str
    model: str
    seeds: list[int]
    changes: dict[str, Any]
    concepts: ConceptSettings
    mined_with: dict[str, Any]


def check_text_plan(
    variants: Mapping[str, Variant], budgets: Mapping[str, Budget], listed: Sequence[str]
) -> None:
    """`listed` are the text models of all datasets."""
    for name in budgets:
        if name not in TEXT_MODELS:
            raise unknown("text model under `budgets`", name, TEXT_MODELS)
    for name in listed:
        if name not in TEXT_MODELS and name not in variants:
            raise unknown("text model", name, [*TEXT_MODELS, *variants])
    for name, variant in variants.items():
        if name in MODELS:
            raise UsageError(f"the variant {name!r} has the name of a model; give it another")
        if name not in listed:
            raise UsageError(f"the variant {name!r} is never run; add it to `text_models`")
        if variant.model not in (trained := [n for n in TEXT_MODELS if MODELS[n].settings]):
            raise unknown(f"model of the variant {name}", variant.model, trained)
        settings = MODELS[variant.model].settings_class.parse(variant.settings, name)
        if variant.concepts and not reads_concepts(variant.model, settings):
            raise UsageError(f"the variant {name!r} reads no concepts; remove its `concepts`")


def check_published(published: Published) -> None:
    for figures in published.figures.values():
        for metric in figures:
            if metric not in TEXT_METRICS:
                raise unknown("published metric", metric, TEXT_METRICS)


def concept_settings(values: Mapping[str, Any], owner: str) -> ConceptSettings:
    settings = ConceptSettings.parse(values, owner)
    settings.check()
    return settings


def reads_concepts(model: str, settings: Settings | None) -> bool:
    reads = model in MODELS and MODELS[model].reads
    return reads == "concepts" and getattr(settings, "uses_concepts", True)


def contenders(
    names: Sequence[str],
    variants: Mapping[str, Variant],
    seeds: Mapping[str, list[int]],
    concepts: Mapping[str, Any],
) -> list[Contender]:
    """Return those that are named, and then the floors that apply. `seeds` are by model."""
    own = {name: variants.get(name) or Variant(model=name) for name in names}
    writes = any(MODELS[variant.model].writes for variant in own.values())
    for floor in [RATING_FLOOR] * bool(names) + [SENTENCE_FLOOR] * writes:
        own.setdefault(floor, Variant(model=floor))
    return [
        Contender(
            name=name,
            model=variant.model,
            seeds=list(dict.fromkeys(variant.seeds or seeds[variant.model])),
            changes=variant.settings,
            concepts=concept_settings({**concepts, **variant.concepts}, f"{name}'s concepts"),
            mined_with=variant.concepts,
        )
        for name, variant in own.items()
    ]
