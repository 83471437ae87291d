"""`kgxai train` and `kgxai distill`."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from kgxai.core.distributed import joined
from kgxai.core.settings import Settings
from kgxai.core.training import Training
from kgxai.errors import UsageError, unknown
from kgxai.workflows.display.shown import Shown
from kgxai.workflows.foreign import teacher_name
from kgxai.workflows.models import Models, Ready, Teacher, WorkspacePath
from kgxai.workflows.pairing import default_names
from kgxai.workflows.registry import (
    DEFAULT_WORKSPACE,
    PROBED,
    STUDENTS,
    VANILLA,
    check_name,
    entry_of,
)


@dataclass(frozen=True)
class Trained(Shown):
    """`reused` is true if the workspace already held this model, so that nothing was trained.

    `notes` say what of a foreign teacher does not match the graph.
    """

    model: str
    teacher: str | None
    reused: bool
    seed: int
    settings: dict[str, Any]
    training: Training
    fingerprint: str
    notes: list[str]


def train(
    model: str,
    *,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> Trained:
    """Train a teacher or a vanilla student, and whatever it needs, into the workspace.

    A stored model is reused, unless `settings` or `seed` are given and differ from its own.
    """
    chosen = parse_settings(settings or {}, check_name("model", model))
    models = Models(workspace, seed=seed or 0, device=device)
    return _result(model, None, models.obtain(model, None, chosen, seed), [])


def distill(
    teacher: Teacher,
    student: str | None = None,
    *,
    vanilla: bool = False,
    probes: int = 0,
    columns: Mapping[str, str] | None = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    device: str = "auto",
    distributed: bool = False,
) -> Trained:
    """Train a student on a teacher's answers, and make the two the workspace's default pair.

    The default student is the best one for the teacher's kind of reason. With `vanilla`, it learns
    from the interactions alone. With `probes`, it also asks that many masked queries for each user.
    Settings are the student's; those of the teacher are named like `pgpr.epochs`.

    The teacher is a built-in one's name, a file or DataFrame of scores (whose own column names
    `columns` may give), "module:factory", or a model object.

    With `distributed`, every rank that torchrun started must make this call. They share the
    student's steps, rank 0 stores it, and all get the result. Without it, ranks are ignored.
    """
    with joined(device) if distributed else nullcontext() as ranks:
        given, (teacher, default) = teacher, default_names(None, teacher_name(teacher), None)
        name, settings = _student(student or default, vanilla, probes, settings or {})
        chosen = parse_settings(settings, name, teacher)
        models = Models(workspace, seed=seed or 0, device=device, ranks=ranks)
        if ranks:
            software = ", ".join(f"{package} {version(package)}" for package in ("kgxai", "torch"))
            values = {model: own.model_dump(mode="json") for model, own in chosen.items()}
            asked = {"teacher": teacher, "student": name, "settings": values, "seed": seed}
            ranks.agree({"software": software, "graph": models.dataset.fingerprint, **asked})
            ranks.use(models.device)
        if ranks and ranks.rank:
            while "train" in (call := ranks.hear()):
                models.assist(call, given, columns)
            return Trained(**call | {"training": Training(**call["training"])})

        models.check(teacher := models.adopt(given, columns), name)
        if vanilla:
            models.obtain(teacher, settings=chosen)
        ready = models.obtain(name, teacher, chosen, seed)
        models.workspace.remember_distilled(teacher, name, models.dataset.fingerprint)
        own = models.obtain(teacher).record
        result = _result(name, teacher, ready, own.settings.get("notes", []) if own else [])
        if ranks:
            ranks.hear(asdict(result))
        return result


def _student(
    student: str, vanilla: bool, probes: int, settings: Mapping[str, object]
) -> tuple[str, Mapping[str, object]]:
    """Return the name of the form that is asked for, and its settings."""
    name = check_name("student", student)
    if vanilla and probes:
        raise UsageError("a vanilla student has no teacher to probe; give --vanilla or --probes")
    if vanilla or (probes and not student.endswith(PROBED)):
        form = VANILLA if vanilla else PROBED
        if student not in STUDENTS:
            raise UsageError(f"{student} has no {form[1:]} form; choose from {', '.join(STUDENTS)}")
        name += form
    if probes:
        settings = {"probes": probes, **settings}
        if str(settings["probes"]) != str(probes):
            raise UsageError("the number of probes is given twice; keep --probes")
    return name, settings


def parse_settings(
    values: Mapping[str, object], name: str, teacher: str | None = None
) -> dict[str, Settings]:
    """Sort `epochs` (for `name`) and `pgpr.epochs` (for a prerequisite) by model; check them."""
    involved = [name, *([teacher] if teacher else [])]
    for model in involved:
        involved += entry_of(model).needs
    owners = {m.removesuffix(VANILLA): m for m in involved if entry_of(m).settings}
    given: dict[str, dict[str, object]] = {}
    for setting, value in values.items():
        owner, _, field = setting.rpartition(".")
        if owner and owner not in owners:
            raise unknown(f"model in the setting {setting!r}:", owner, owners)
        model = owners.get(owner, name)
        if not owner and name.endswith(PROBED):  # what the probes lack is the student's
            base = name.removesuffix(PROBED)
            fields = [entry_of(m).settings_class.model_fields for m in (name, base)]
            model = base if field not in fields[0] and field in fields[1] else name
        given.setdefault(model, {})[field] = value
    return {m: entry_of(m).settings_class.parse(fields, m) for m, fields in given.items()}


def _result(name: str, teacher: str | None, ready: Ready, notes: list[str]) -> Trained:
    record = ready.record
    assert record is not None, "only models with settings can be asked for"
    return Trained(
        name,
        teacher,
        ready.reused,
        record.seed,
        record.settings,
        record.training,
        record.fingerprint,
        notes,
    )
