"""The one list of models. It imports none of them, so that `--help` stays quick."""

import pkgutil
from dataclasses import dataclass
from typing import Any, Literal

from kgxai.errors import UsageError, unknown

Role = Literal["teacher", "student", "baseline"]
DEFAULT_WORKSPACE = "kgxai-workspace"
DEFAULT_TEACHER, DEFAULT_STUDENT = "pgpr", "kprn"
VANILLA = "-vanilla"


@dataclass(frozen=True)
class Entry:
    """A trained model is made as `model(graph, settings, *needs)`. One without settings is
    never trained: a teacher is made as `model(graph)`, and a baseline as `model(graph, seed)`.
    """

    role: Role
    model: str
    settings: str | None = None
    needs: tuple[str, ...] = ()
    follows_paths: bool = False

    @property
    def model_class(self) -> Any:
        return pkgutil.resolve_name(self.model)

    @property
    def settings_class(self) -> Any:
        return pkgutil.resolve_name(f"{self.model.partition(':')[0]}:{self.settings}")


MODELS = {
    "pgpr": Entry("teacher", "kgxai.teachers.pgpr:PGPR", "PGPRSettings", ("transe",), True),
    "transe": Entry("teacher", "kgxai.teachers.transe:TransE", "TransESettings"),
    "popularity": Entry("teacher", "kgxai.teachers.popularity:Popularity"),
    "kprn": Entry("student", "kgxai.students.kprn:KPRN", "KPRNSettings", follows_paths=True),
    "random": Entry("baseline", "kgxai.baselines.random:RandomExplainer", follows_paths=True),
}

TEACHERS = [name for name, entry in MODELS.items() if entry.role == "teacher"]
STUDENTS = [name for name, entry in MODELS.items() if entry.role == "student"]
_VANILLAS = [name + VANILLA for name in STUDENTS]
EXPLAINERS = [*STUDENTS, *_VANILLAS, *(n for n, e in MODELS.items() if e.role == "baseline")]
TRAINABLE = [*(name for name in TEACHERS if MODELS[name].settings), *_VANILLAS]

_CHOICES = {"teacher": TEACHERS, "student": STUDENTS, "explainer": EXPLAINERS, "model": TRAINABLE}
_ROLES = {
    "teacher": "a teacher, which is explained and explains no other model",
    "student": "a student, which learns from a teacher with `kgxai distill`",
    "baseline": "a baseline, which learns nothing",
}


def entry_of(name: str) -> Entry:
    return MODELS[name.removesuffix(VANILLA)]


def check_name(what: Literal["teacher", "student", "explainer", "model"], name: str) -> str:
    """Return `name` if it can serve as `what`; otherwise say what it is and what would fit."""
    choices = _CHOICES[what]
    if name in choices:
        return name
    if name in MODELS:
        role = (
            "not trained at all"
            if what == "model" and name in TEACHERS
            else _ROLES[MODELS[name].role]
        )
        raise UsageError(
            f"{name!r} does not fit as the {what}: it is {role}; choose from {', '.join(choices)}"
        )
    raise unknown(what, name, choices)
