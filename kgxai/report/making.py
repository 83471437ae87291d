"""How a report was made. It is passed around, so it names no folder and no server."""

import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from kgxai.data.summary import Dropped
from kgxai.workflows.models import Models
from kgxai.workflows.registry import entry_of, is_foreign

_LIBRARIES = ("kgxai", "torch", "dgl", "numba", "numpy", "scipy")
# A name on Hugging Face has one slash too, but no folder's beginning.
_PLACE = re.compile(r"^[~./\\]|^\w:\\|/.*/")


@dataclass(frozen=True)
class Data:
    source: str
    users: int
    items: int
    aspects: int
    entities: dict[str, int]
    triples: int
    mentions: int
    interactions: dict[str, int]
    split: str
    metapaths: list[str]
    dropped: list[Dropped]
    fingerprint: str


@dataclass(frozen=True)
class Model:
    """One that kgxai did not train has no settings or seed. `version` is that of kgxai."""

    name: str
    role: str
    settings: dict[str, Any]
    seed: int | None
    version: str | None
    fingerprint: str | None


@dataclass(frozen=True)
class Making:
    created: str
    seed: int
    device: str
    versions: dict[str, str]
    data: Data
    models: list[Model]


def making(models: Models, teacher: str, explainers: Iterable[str]) -> Making:
    summary = vars(models.workspace.summary())
    data = Data(**{field.name: summary[field.name] for field in fields(Data)})
    names = [teacher, *explainers]
    for name in names:
        names += [need for need in entry_of(name).needs if need not in names]
    return Making(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=models.seed,
        device=models.device.type,
        versions={name: version(name) for name in _LIBRARIES}
        | {"Python": platform.python_version()},
        data=replace(data, source=last_name(data.source)),
        models=[_model(models, name, teacher) for name in names],
    )


def last_name(path: str) -> str:
    """Leave out the folders that lead to a file.

    >>> last_name("/home/ann/secret plan/ml-1m (plain layout)"), last_name("~/bert/")
    ('ml-1m (plain layout)', 'bert')
    """
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def _model(models: Models, name: str, teacher: str) -> Model:
    entry = entry_of(name)
    role = "part of the teacher" if entry.role == "teacher" and name != teacher else entry.role
    record = models.obtain(name, teacher).record if entry.settings or is_foreign(name) else None
    if record is None or is_foreign(name):
        return Model(name, role, {}, None, None, record.fingerprint if record else None)
    settings = {
        key: last_name(value) if isinstance(value, str) and _PLACE.search(value) else value
        for key, value in record.settings.items()
    }
    return Model(name, role, settings, record.seed, record.version, record.fingerprint)
