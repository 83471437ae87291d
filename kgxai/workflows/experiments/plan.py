"""Reading an experiment's TOML file. Every mistake in it is found before anything is trained."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt, StringConstraints, ValidationError

from kgxai.core.settings import Settings
from kgxai.errors import DataError, UsageError, unknown
from kgxai.text.concepts.mining import ConceptSettings
from kgxai.text.judges import JudgeSettings
from kgxai.workflows.build import Recipe
from kgxai.workflows.experiments.text_plan import (
    Budget,
    Contender,
    Published,
    Seeds,
    Trials,
    Variant,
    check_published,
    check_text_plan,
    concept_settings,
    contenders,
)
from kgxai.workflows.experiments.tuning import candidates
from kgxai.workflows.registry import MODELS, TEXT_MODELS, VANILLA, check_name, entry_of

_MOST_BYTES, _SHOP = 2**20, "shop"
_Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]{0,63}$")]  # it names a folder


class _Choices(Settings):
    """What the top of the file sets for all datasets, and each may set for itself."""

    teachers: list[str] = Field([], min_length=1)
    explainers: list[str] = Field([], min_length=1)
    text_models: list[str] = Field([])
    seeds: Seeds = Field([0])
    trials: Trials = 1
    judge: bool = False
    concepts: dict[str, Any] = Field({})
    users: PositiveInt | None = None
    ranked_users: PositiveInt | None = None


class _Dataset(_Choices):
    source: str | None = None
    columns: dict[str, str] = Field({})
    build: dict[str, Any] = Field({})
    published: Published | None = None


class _File(_Choices):
    top: PositiveInt = 20
    datasets: dict[_Name, _Dataset] = Field(min_length=1)
    settings: dict[str, dict[str, Any]] = Field({})
    variants: dict[_Name, Variant] = Field({})
    budgets: dict[str, Budget] = Field({})
    judges: dict[str, Any] = Field({})
    # `search` is taken, by the settings of models.
    space: dict[str, dict[str, Annotated[list[Any], Field(min_length=1)]]] = Field(
        {}, alias="search"
    )


@dataclass(frozen=True)
class Study:
    """The part of an experiment on one dataset. `source` is None for the generated shop."""

    name: str
    source: Path | None
    columns: dict[str, str]
    build: dict[str, Any]
    explainers: dict[str, list[str]]  # by teacher
    seeds: list[int]
    top: int
    users: int | None
    ranked_users: int | None
    candidates: dict[str, list[Settings]]  # by model; as many for each, but for `budgets`
    contenders: list[Contender]
    seeds_of: dict[str, list[int]]  # by text model; it is tuned with the first
    concepts: ConceptSettings
    judging: JudgeSettings | None
    published: Published | None


def read_plan(file: Path, data: Path | None, only: Sequence[str] = ()) -> list[Study]:
    """Sources are relative to `data`, or else to the file. `only` names datasets and models."""
    if not file.is_file():
        raise UsageError(f"{file} is not a file; give the experiment's TOML file")
    if file.stat().st_size > _MOST_BYTES:
        raise DataError(f"{file} is over 1 MB; give the experiment's TOML file, not its data")
    try:
        plan = _File.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DataError(f"{file} is not valid TOML in UTF-8: {error}") from None
    except ValidationError as error:
        raise UsageError(f"{file}: {_problem(error)}") from None
    try:
        listed = [name for own in (plan, *plan.datasets.values()) for name in own.text_models]
        check_text_plan(plan.variants, plan.budgets, listed)
        for name in (*plan.settings, *plan.space):
            if name not in MODELS or not MODELS[name].settings:
                raise unknown("trained model", name, [n for n, e in MODELS.items() if e.settings])
            MODELS[name].settings_class.parse(plan.settings.get(name, {}), name)
        datasets = [name for name in only if name in plan.datasets] or plan.datasets
        studies = [_study(plan, name, data or file.parent) for name in datasets]
        return _narrowed(studies, [name for name in only if name not in plan.datasets], plan)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None


def _narrowed(studies: list[Study], names: Sequence[str], plan: _File) -> list[Study]:
    """Keep the teachers and text models that are named, or all if none is."""
    known = [n for s in studies for n in (*s.explainers, *(c.name for c in s.contenders))]
    for name in names:
        if name not in known:
            raise unknown("dataset or model", name, dict.fromkeys([*plan.datasets, *known]))
    parts = (
        replace(
            study,
            explainers={name: fit for name, fit in study.explainers.items() if name in names},
            contenders=[own for own in study.contenders if own.name in names],
        )
        for study in studies
    )
    return [part for part in parts if part.explainers or part.contenders] if names else studies


def _problem(error: ValidationError) -> str:
    # A misspelt key also leaves the right one missing, and is the better message.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    place = problem["loc"]
    if problem["type"] == "extra_forbidden":
        owners: dict[object, type[Settings]] = {"variants": Variant, "budgets": Budget}
        inner = Published if len(place) > 3 else owners.get(place[0], _Dataset)
        fields = (inner if len(place) > 1 else _File).model_fields
        keys = [field.alias or name for name, field in fields.items()]
        return str(unknown("key", ".".join(map(str, place)), keys))
    if place[-1] == "[key]":
        what = "variant" if place[0] == "variants" else "dataset"
        return f"the {what} name {place[1]!r} may hold only letters, digits, '.', '_' and '-'"
    return f"`{'.'.join(map(str, place))}` is not valid: {problem['msg'].lower()}"


def _study(plan: _File, name: str, folder: Path) -> Study:
    dataset = plan.datasets[name]
    own = plan.model_copy(update={k: getattr(dataset, k) for k in dataset.model_fields_set})
    if not (own.explainers if own.teachers else own.text_models):
        raise UsageError(
            f"dataset {name!r} needs `teachers` and `explainers`, or `text_models`, there or at "
            "the top"
        )
    if not dataset.source and name != _SHOP:
        raise UsageError(f"dataset {name!r} needs a `source`; only {_SHOP!r} is generated")
    source = folder / dataset.source if dataset.source else None
    if source is not None and not source.exists():
        raise UsageError(f"the source of {name!r}, {source}, does not exist; correct it or --data")
    Recipe.parse(dataset.build, f"datasets.{name}.build")
    if dataset.published:
        check_published(dataset.published)
    judging = JudgeSettings.parse(plan.judges, "judges")
    concepts = plan.concepts | dataset.concepts
    default_concepts = concept_settings(concepts, "concepts")

    budgets = {model: plan.budgets.get(model, Budget()) for model in MODELS}
    seeds_of = {model: budgets[model].seeds or own.seeds for model in TEXT_MODELS}
    entered = contenders(own.text_models, plan.variants, seeds_of, concepts)
    explainers = _pair(own.teachers, own.explainers)
    used = {model.removesuffix(VANILLA) for t, fit in explainers.items() for model in (t, *fit)}
    used |= {contender.model for contender in entered}
    used |= {need for model in used for need in MODELS[model].needs}
    return Study(
        name=name,
        source=source,
        columns=dataset.columns,
        build=dataset.build,
        explainers=explainers,
        seeds=list(dict.fromkeys(own.seeds)),
        top=plan.top,
        users=own.users,
        ranked_users=own.ranked_users,
        candidates={
            model: candidates(
                model,
                plan.settings.get(model, {}),
                plan.space.get(model),
                budgets[model].trials or own.trials,
            )
            for model in MODELS
            if model in used and MODELS[model].settings
        },
        contenders=entered,
        seeds_of=seeds_of,
        concepts=default_concepts,
        judging=judging if own.judge else None,
        published=dataset.published,
    )


def _pair(teachers: Sequence[str], explainers: Sequence[str]) -> dict[str, list[str]]:
    """Give each teacher the explainers whose reasons are of its kind; all, if it has none."""
    kinds: Mapping[str, object] = {n: entry_of(check_name("teacher", n)).kind for n in teachers}
    names = dict.fromkeys(check_name("explainer", name) for name in explainers)
    pairs = {
        teacher: [
            name for name in names if kind in (None, "items") or kind in entry_of(name).classes
        ]
        for teacher, kind in kinds.items()
    }
    for teacher, fitting in pairs.items():
        if not fitting:
            raise UsageError(
                f"{teacher} has {kinds[teacher]} as reasons; add an explainer that does"
            )
    return pairs
