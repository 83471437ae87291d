"""Reading an experiment's TOML file. Every mistake in it is found before anything is trained."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt, StringConstraints, ValidationError

from kgxai.core.runtime import MAX_SEED
from kgxai.core.settings import Settings
from kgxai.errors import DataError, UsageError, unknown
from kgxai.workflows.build import Recipe
from kgxai.workflows.experiments.tuning import candidates
from kgxai.workflows.registry import MODELS, VANILLA, check_name, entry_of

_MOST_BYTES, _SHOP = 2**20, "shop"
_Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]{0,63}$")]  # it names a folder


class _Choices(Settings):
    """What the top of the file sets for all datasets, and each may set for itself."""

    teachers: list[str] = Field([], min_length=1)
    explainers: list[str] = Field([], min_length=1)
    seeds: list[Annotated[int, Field(ge=0, le=MAX_SEED, strict=True)]] = Field([0], min_length=1)
    trials: int = Field(1, ge=1, le=1000, strict=True)
    users: PositiveInt | None = None
    ranked_users: PositiveInt | None = None


class _Dataset(_Choices):
    source: str | None = None
    columns: dict[str, str] = Field({})
    build: dict[str, Any] = Field({})


class _File(_Choices):
    top: PositiveInt = 20
    datasets: dict[_Name, _Dataset] = Field(min_length=1)
    settings: dict[str, dict[str, Any]] = Field({})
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
    candidates: dict[str, list[Settings]]  # by model; as many for each


def read_plan(file: Path, data: Path | None, only: Sequence[str] = ()) -> list[Study]:
    """Sources are relative to `data`, or else to the file."""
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
        for name in only:
            if name not in plan.datasets:
                raise unknown("dataset", name, plan.datasets)
        for name in (*plan.settings, *plan.space):
            if name not in MODELS or not MODELS[name].settings:
                raise unknown("trained model", name, [n for n, e in MODELS.items() if e.settings])
            MODELS[name].settings_class.parse(plan.settings.get(name, {}), name)
        return [_study(plan, name, data or file.parent) for name in only or plan.datasets]
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None


def _problem(error: ValidationError) -> str:
    # A misspelt key also leaves the right one missing, and is the better message.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    place = problem["loc"]
    if problem["type"] == "extra_forbidden":
        fields = (_Dataset if len(place) > 1 else _File).model_fields
        keys = [field.alias or name for name, field in fields.items()]
        return str(unknown("key", ".".join(map(str, place)), keys))
    if place[-1] == "[key]":
        return f"the dataset name {place[1]!r} may hold only letters, digits, '.', '_' and '-'"
    return f"`{'.'.join(map(str, place))}` is not valid: {problem['msg'].lower()}"


def _study(plan: _File, name: str, folder: Path) -> Study:
    dataset = plan.datasets[name]
    own = plan.model_copy(update={k: getattr(dataset, k) for k in dataset.model_fields_set})
    if not (own.teachers and own.explainers):
        raise UsageError(f"dataset {name!r} needs `teachers` and `explainers`, there or at the top")
    if not dataset.source and name != _SHOP:
        raise UsageError(f"dataset {name!r} needs a `source`; only {_SHOP!r} is generated")
    source = folder / dataset.source if dataset.source else None
    if source is not None and not source.exists():
        raise UsageError(f"the source of {name!r}, {source}, does not exist; correct it or --data")
    Recipe.parse(dataset.build, f"datasets.{name}.build")

    explainers = _pair(own.teachers, own.explainers)
    used = {model.removesuffix(VANILLA) for t, fit in explainers.items() for model in (t, *fit)}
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
                model, plan.settings.get(model, {}), plan.space.get(model), own.trials
            )
            for model in MODELS
            if model in used and MODELS[model].settings
        },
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
