"""The one list of models. It imports none of them, so that `--help` stays quick."""

import hashlib
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from kgxai.errors import UsageError, unknown

Role = Literal["teacher", "student", "probed", "baseline", "reference", "ceiling"]
Kind = Literal["aspects", "paths", "items"]
DEFAULT_WORKSPACE = "kgxai-workspace"
DEFAULT_PAIRS: dict[Kind, tuple[str, str]] = {
    "paths": ("pgpr", "kprn"),
    "aspects": ("efm", "anchored"),
    "items": ("ease", "past"),
}
VANILLA, PROBED = "-vanilla", "-probed"
# A teacher in Python: `package.module:name` or `folder/file.py:name`.
FACTORY = re.compile(r"(?:(?P<file>.+\.py)|(?P<module>[\w.]+)):(?P<name>\w+(?:\.\w+)*)")


@dataclass(frozen=True)
class Entry:
    """`classes` are by the kind of reason that they give; None stands for scores alone.

    A teacher of the kind "items" reads only interactions. It has no reasons of its own, and any
    kind of reason can be masked in it, by removing the past items behind it.

    A trained model is made as `model(graph, settings, *needs)`. One without settings is made as
    `model(graph)` if it is a teacher, as `model(graph, seed)` if it is a reference, and otherwise
    as `model(graph, teacher)`. A probed student may also ask for scores under a mask, and only a
    ceiling gets more of the teacher than that.

    A `text` model is a teacher that gets the corpus in place of the graph, and lastly what it
    `reads`: the table of concepts, or a function that gives the reviews' vectors.
    """

    role: Role
    classes: Mapping[Kind | None, str]
    settings: str | None = None
    needs: tuple[str, ...] = ()
    text: bool = False
    writes: bool = False
    reads: Literal["concepts", "vectors"] | None = None

    @property
    def kind(self) -> Kind | None:
        """The one kind of reason that it gives, unless it has none or follows the teacher's."""
        return next(iter(self.classes)) if len(self.classes) == 1 else None

    def model_class(self, kind: Kind | None) -> Any:
        return pkgutil.resolve_name(f"kgxai.{self.classes[kind]}")

    @property
    def settings_class(self) -> Any:
        return pkgutil.resolve_name(f"kgxai.{self.settings}")


def _either(
    role: Role,
    module: str,
    aspects: str,
    paths: str,
    settings: str | None = None,
    items: str | None = None,
) -> Entry:
    classes: dict[Kind | None, str] = {
        "aspects": f"{module}:{aspects}",
        "paths": f"{module}:{paths}",
    }
    if items:
        classes["items"] = f"past_items:{items}"
    return Entry(role, {kind: f"baselines.{name}" for kind, name in classes.items()}, settings)


def _probed(student: str, settings: str = "AspectProbeSettings") -> Entry:
    module = "students.aspect_probes"
    return Entry(
        "probed", {"aspects": f"{module}:ProbedAspects"}, f"{module}:{settings}", (student,)
    )


def _text(module: str, name: str, writes: bool = True, **rest: Any) -> Entry:
    place = f"text.models.{module}:{name}"
    return Entry("teacher", {None: place}, f"{place}Settings", text=True, writes=writes, **rest)


GUIDED = "ceer-guided"
_WALK = "students.aspect_walk:WalkSettings"
_COUNTER = "baselines.counter:CountERSettings"
MODELS = {
    "efm": Entry("teacher", {"aspects": "teachers.efm:EFM"}, "teachers.efm:EFMSettings"),
    "a2cf": Entry("teacher", {"aspects": "teachers.a2cf:A2CF"}, "teachers.a2cf:A2CFSettings"),
    "pgpr": Entry(
        "teacher", {"paths": "teachers.pgpr:PGPR"}, "teachers.pgpr:PGPRSettings", ("transe",)
    ),
    "cafe": Entry(
        "teacher", {"paths": "teachers.cafe:CAFE"}, "teachers.cafe:CAFESettings", ("transe",)
    ),
    "ease": Entry("teacher", {"items": "teachers.ease:EASE"}, "teachers.ease:EASESettings"),
    "mf": Entry("teacher", {"items": "teachers.mf:MF"}, "teachers.mf:MFSettings"),
    "transe": Entry("teacher", {None: "teachers.transe:TransE"}, "teachers.transe:TransESettings"),
    "popularity": Entry("teacher", {None: "teachers.popularity:Popularity"}),
    "ceer": _text("ceer", "CEER", reads="concepts"),
    GUIDED: _text("guided", "Guided", needs=("ceer",)),
    "nrt": _text("nrt", "NRT"),
    "nete": _text("nete", "NETE"),
    "peter": _text("peter", "PETER"),
    "saer": _text("saer", "SAER"),
    "pepler": _text("pepler", "PEPLER"),
    "rgcl": _text("rgcl", "RGCL", writes=False, reads="vectors"),
    "biased-mean": _text("floors", "BiasedMean", writes=False),
    "frequent": Entry("teacher", {None: "text.models.floors:Frequent"}, text=True, writes=True),
    "anchored": Entry(
        "student", {"aspects": "students.anchored:Anchored"}, "students.anchored:AnchoredSettings"
    ),
    "ham": Entry("student", {"aspects": "students.ham:HAM"}, _WALK),
    "sam": Entry("student", {"aspects": "students.sam:SAM"}, _WALK),
    "kprn": Entry("student", {"paths": "students.kprn:KPRN"}, "students.kprn:KPRNSettings"),
    "past": Entry("student", {"items": "students.past:Past"}, "students.past:PastSettings"),
    "anchored-probed": _probed("anchored"),
    "ham-probed": _probed("ham"),
    "sam-probed": _probed("sam", "SoftProbeSettings"),
    "kprn-probed": Entry(
        "probed",
        {"paths": "students.path_probes:ProbedPaths"},
        "students.path_probes:PathProbeSettings",
        ("kprn",),
    ),
    "past-probed": Entry(
        "probed",
        {"items": "students.past_probes:ProbedPast"},
        "students.past_probes:PastProbeSettings",
        ("past",),
    ),
    "prince": _either("baseline", "prince", "AspectPrince", "PathPrince"),
    "counter": _either("baseline", "counter_forms", "AspectCountER", "PathCountER", _COUNTER),
    "raw": _either("reference", "references", "RawAspects", "RawPaths"),
    "popular": _either(
        "reference", "references", "PopularAspects", "PopularPaths", items="PopularItems"
    ),
    "shared": Entry("reference", {"aspects": "baselines.references:SharedAspects"}),
    "similar": Entry("reference", {"items": "baselines.past_items:SimilarItems"}),
    "random": _either("reference", "random", "RandomAspects", "RandomPaths", items="RandomItems"),
    "teacher": _either("ceiling", "ceilings", "OwnReasons", "OwnReasons"),
    "occlusion": _either(
        "ceiling", "ceilings", "AspectOcclusion", "PathOcclusion", items="LeaveOneOut"
    ),
}


def _having(*roles: Role) -> list[str]:
    return [name for name, entry in MODELS.items() if entry.role in roles and not entry.text]


TEACHERS, STUDENTS = _having("teacher"), _having("student")
TEXT_MODELS = [name for name, entry in MODELS.items() if entry.text and name != GUIDED]
TEXT_TRAINABLE = [name for name, entry in MODELS.items() if entry.text and entry.settings]
REFERENCES, CEILINGS = _having("reference"), _having("ceiling")
_VANILLAS = [name + VANILLA for name in STUDENTS]
EXPLAINERS = [*STUDENTS, *_VANILLAS, *_having("probed", "baseline"), *REFERENCES, *CEILINGS]
TRAINABLE = [*(name for name in TEACHERS if MODELS[name].settings), *_VANILLAS]
# What `distill` can fit to a teacher: the students, and CountER's network.
DISTILLED = [name for name in _having("student", "probed", "baseline") if MODELS[name].settings]

_CHOICES = {"teacher": TEACHERS, "student": DISTILLED, "explainer": EXPLAINERS, "model": TRAINABLE}
_TEXT_CHOICES = {"teacher": TEXT_MODELS, "model": TEXT_TRAINABLE}


# Any teacher that is not built in. Whether it can be masked shows only once it is loaded.
_FOREIGN = Entry("teacher", {"items": "adapters.lists:Lists"})


def is_foreign(name: str) -> bool:
    """Tell a file, `module:factory` or `<object>` from the name of a built-in model."""
    return bool(re.search(r"[.:</]", name))


def storage_name(name: str) -> str:
    """Return a model's name as it stands in a file's name.

    >>> [storage_name(name)[:10] for name in ("kprn", "mine:load")]
    ['kprn', 'mine_load-']
    """
    if not is_foreign(name):
        return name
    mark = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9]', '_', name)[:40]}-{mark}"


def entry_of(name: str) -> Entry:
    return _FOREIGN if is_foreign(name) else MODELS[name.removesuffix(VANILLA)]


def check_name(what: Literal["teacher", "student", "explainer", "model"], name: str) -> str:
    """Return `name` if it can serve as `what`; otherwise say what it is and what would fit."""
    choices, text = _CHOICES[what], _TEXT_CHOICES.get(what, [])
    if name in choices or name in text:
        return name
    if name not in MODELS:
        others = f"; the text models are {', '.join(text)}" if text else ""
        raise UsageError(f"{unknown(what, name, choices)}{others}")
    if name in DISTILLED:
        nature = "learns from a teacher, with `kgxai distill`"
    elif name == GUIDED:
        nature = "writes about a given aspect, for `kgxai explain --style review`"
    elif MODELS[name].role != "teacher":
        nature = "is an explainer that learns nothing"
    elif what == "model":
        nature = "is not trained at all"
    else:
        nature = "is a teacher, which is explained and explains no other model"
    raise UsageError(
        f"{name!r} does not fit as the {what}: it {nature}; "
        f"choose from {', '.join([*choices, *text])}"
    )
