"""A workspace's models: loaded if they are there, and trained if they are not."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from kgxai.core.dataset import Dataset
from kgxai.core.distributed import Ranks, sharing
from kgxai.core.progress import log
from kgxai.core.protocols import Explainer, Maskable, Recommender, ScoresOnly
from kgxai.core.queries import ProbeSettings, Queries
from kgxai.core.runtime import check_seed, pick_device, seeded
from kgxai.core.settings import Settings
from kgxai.core.training import Training
from kgxai.errors import UsageError
from kgxai.workflows import registry
from kgxai.workflows.accuracy import validation_ndcg
from kgxai.workflows.estimate import Estimated
from kgxai.workflows.feedback.store import FeedbackStore
from kgxai.workflows.foreign import Foreign, ForeignTeachers, teacher_name
from kgxai.workflows.formats import ModelRecord
from kgxai.workflows.pairing import (
    MASKABLE,
    check_access,
    check_graph,
    check_teacher,
    default_names,
    kind_given,
)
from kgxai.workflows.registry import (
    STUDENTS,
    VANILLA,
    Kind,
    check_name,
    entry_of,
    is_foreign,
    storage_name,
)
from kgxai.workflows.wording import Wording
from kgxai.workflows.workspace import HelpersWorkspace, Workspace

if TYPE_CHECKING:
    from kgxai.workflows.text.inputs import TextInputs

WorkspacePath = str | os.PathLike[str]
# A built-in teacher's name, a file or DataFrame of scores, "module:factory", or a model object.
Teacher = Any


@dataclass(frozen=True)
class Ready:
    """A usable model. One that is never trained has no record."""

    model: Any
    record: ModelRecord | None = None
    reused: bool = True


@dataclass(frozen=True)
class _Slot:
    """One model's place in a workspace. `teacher` is set only if the model depends on it."""

    name: str
    teacher: str | None
    kind: Kind | None

    @property
    def needs(self) -> list[str]:
        return [*entry_of(self.name).needs, *filter(None, [self.teacher])]

    @property
    def key(self) -> str:
        name = self.name if len(entry_of(self.name).classes) == 1 else f"{self.name}-{self.kind}"
        return f"{name}@{storage_name(self.teacher)}" if self.teacher else name


def _slot(name: str, teacher: str | None, kind: Kind | None = None) -> _Slot:
    entry = entry_of(name)
    if entry.role == "teacher":
        return _Slot(name, None, entry.kind)
    alone = entry.role == "reference" or name.endswith(VANILLA)
    return _Slot(name, None if alone else teacher, kind_given(name, teacher, kind))


class Models:
    """An open workspace: its dataset on a device, and its models by name.

    Given `ranks`, rank 0 alone decides and stores, and calls on the others to `assist` it.
    """

    def __init__(
        self,
        workspace: WorkspacePath = registry.DEFAULT_WORKSPACE,
        *,
        seed: int = 0,
        device: str = "auto",
        ranks: Ranks | None = None,
    ) -> None:
        self.seed, self.device = check_seed(seed), pick_device(device)
        self._ranks = ranks
        self.workspace, self.dataset = self._open(workspace)
        self.graph = self.dataset.graph
        self.feedback = FeedbackStore(self.workspace, self.dataset)
        self._ready: dict[str, Ready] = {}
        self._foreign: dict[str, Foreign] = {}

    def _open(self, path: WorkspacePath) -> tuple[Workspace, Dataset]:
        workspace = (HelpersWorkspace if self._ranks and self._ranks.rank else Workspace)(path)
        return workspace, workspace.load_dataset().to(self.device)

    @cached_property
    def text(self) -> "TextInputs":
        from kgxai.workflows.text.inputs import TextInputs  # most commands need none of its imports

        return TextInputs(self.workspace, self.dataset)

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.dataset)

    def adopt(self, teacher: Teacher, columns: Mapping[str, str] | None = None) -> str:
        """Return a teacher's name. One that is not built in is read, or imported, first."""
        name = check_teacher(teacher_name(teacher))
        if not is_foreign(name):
            if columns:
                raise UsageError(f"--column is for a file of scores, and {name} is not one")
            return name
        if isinstance(teacher, str) and teacher in self._foreign and not columns:
            return teacher
        found = ForeignTeachers(self.workspace, self.dataset).named(teacher, columns)
        self._foreign[found.name] = found
        self._ready.clear()
        return found.name

    def names(self, teacher: Teacher | None, by: str | None) -> tuple[str, str]:
        """Check a teacher and an explainer's name; those not given are the last distilled."""
        if by:
            check_name("explainer", by)
        given = None if teacher is None else self.adopt(teacher)
        name, by = default_names(self.workspace.last_distilled(), given, by)
        if is_foreign(name) and name not in self._foreign:
            self._foreign[name] = ForeignTeachers(self.workspace, self.dataset).recalled(name)
        return name, by

    def maskable(self, teacher: str) -> bool:
        if is_foreign(teacher):
            return isinstance(self._foreign[teacher].model, Maskable)
        return teacher in MASKABLE

    def check(self, teacher: str, *explainers: str, kind: Kind | None = None) -> None:
        """Refuse models that the graph cannot serve, before any of them is trained."""
        check_graph(self.graph, teacher, entry_of(teacher).kind)
        for name in explainers:
            check_access(teacher, self.maskable(teacher), name)
            check_graph(self.graph, name, _slot(name, teacher, kind).kind)

    def teacher(self, teacher: Teacher) -> Recommender:
        return self.obtain(self.adopt(teacher)).model

    def explainer(self, name: str, teacher: Teacher, kind: Kind | None = None) -> Explainer:
        """`kind` is for an explainer that can give several; by default it is the teacher's."""
        self.check(teacher := self.adopt(teacher), check_name("explainer", name), kind=kind)
        return self.obtain(name, teacher, kind=kind).model

    def steerable(self, teacher: str, by: str) -> Recommender:
        """Return the teacher or, if it is foreign and cannot be masked, `by`'s estimate of it."""
        if not self.estimates(teacher, by):
            return self.teacher(teacher)
        return Estimated(self.dataset, self.teacher(teacher), self.explainer(by, teacher))

    def estimates(self, teacher: str, by: str) -> bool:
        return is_foreign(teacher) and not self.maskable(teacher) and by in STUDENTS

    def obtain(
        self,
        name: str,
        teacher: str | None = None,
        settings: Mapping[str, Settings] | None = None,
        seed: int | None = None,
        kind: Kind | None = None,
    ) -> Ready:
        """Return a model, after its prerequisites. `settings` are by model name.

        A stored model is reused unless it differs from the `settings` or the `seed` given for it,
        or a model that it was built on has been replaced.
        """
        if is_foreign(name):
            return Ready(self._foreign[name].model, self._foreign[name].record)
        slot, entry, settings = _slot(name, teacher, kind), entry_of(name), settings or {}
        check_graph(self.graph, name, slot.kind)
        if slot.key in self._ready and not settings and seed is None:
            return self._ready[slot.key]
        parents = {need: self.obtain(need, slot.teacher, settings) for need in slot.needs}
        if entry.settings is None:
            return Ready(self._create(slot, None, parents))
        marks, wanted = partial(self._marks, name, parents), settings.get(name)

        def stored() -> tuple[ModelRecord | None, Ready | None]:
            found = self.workspace.load_model(slot.key, self.dataset.fingerprint)
            if found is None:
                return None, None
            record, tensors = found
            own = entry.settings_class.parse(record.settings, name)
            differs = wanted not in (None, own) or seed not in (None, record.seed)
            if differs or record.parents != marks(own):
                return record, None
            with seeded(record.seed, self.device):
                model = self._create(slot, own, parents)
            model.load_state_dict(tensors)
            return record, Ready(model.eval(), record)

        if (ready := stored()[1]) is None:
            with self.workspace.training(slot.key):
                old, ready = stored()  # another process may have finished it meanwhile
                if ready is None:
                    own = wanted or entry.settings_class.parse(old.settings if old else {}, name)
                    now, before = marks(own), old.parents if old else {}
                    if stale := [n for n, mark in now.items() if before.get(n, mark) != mark]:
                        log.info(
                            "The stored %s was built on another %s.", name, " and ".join(stale)
                        )
                    if seed is None:
                        seed = old.seed if old else self.seed
                    self.store(ready := self._train(slot, own, seed, parents))
        self._ready[slot.key] = ready
        return ready

    def origin(self, name: str, teacher: str | None, settings: Settings) -> dict[str, str]:
        """Return the fingerprints of all that a model would be trained from."""
        parents = {need: self.obtain(need, teacher) for need in _slot(name, teacher).needs}
        return {"graph": self.dataset.fingerprint, **self._marks(name, parents, settings)}

    def try_out(
        self, name: str, teacher: str | None, settings: Settings, kind: Kind | None = None
    ) -> Ready:
        """Train a model without storing it."""
        slot = _slot(name, teacher, kind)
        parents = {need: self.obtain(need, teacher) for need in slot.needs}
        return self._train(slot, settings, self.seed, parents)

    def assist(
        self, call: Mapping[str, Any], teacher: Teacher, columns: Mapping[str, str] | None
    ) -> None:
        """Take a share in the training that rank 0 has called for."""
        name = call["train"]
        slot = _slot(name, None if name.endswith(VANILLA) else self.adopt(teacher, columns))
        parents = {need: self.obtain(need) for need in slot.needs}
        settings = entry_of(name).settings_class.parse(call["settings"], name)
        self._train(slot, settings, call["seed"], parents)

    def store(self, ready: Ready) -> None:
        assert ready.record is not None, "only trained models are stored"
        self.workspace.store_model(ready.record, ready.model.state_dict())
        self._ready.clear()  # models built on the one replaced are out of date

    def _create(self, slot: _Slot, settings: Settings | None, parents: Mapping[str, Ready]) -> Any:
        entry = entry_of(slot.name)
        data = self.text.corpus if entry.text else self.graph
        create = partial(entry.model_class(slot.kind), data)
        if settings is not None:
            needs = (parents[name].model for name in entry.needs)
            extras = self.text.extras(slot.name, settings) if entry.reads else []
            return create(settings, *needs, *extras).to(self.device)
        if slot.teacher is not None:
            teacher = parents[slot.teacher].model
            return create(teacher if entry.role == "ceiling" else ScoresOnly(teacher))
        return create() if entry.role == "teacher" else create(self.seed)

    def _train(
        self, slot: _Slot, settings: Settings, seed: int, parents: Mapping[str, Ready]
    ) -> Ready:
        marks = self._marks(slot.name, parents, settings)
        log.info("Training %s%s.", slot.name, f" from {slot.teacher}" if slot.teacher else "")
        ranks = self._call_ranks(slot, settings, seed, marks)
        with seeded(seed, self.device), sharing(ranks):
            model = self._create(slot, settings, parents)
            training: Training
            if slot.teacher is not None:
                training = self._distill(model, settings, parents[slot.teacher].model)
            elif slot.name.endswith(VANILLA):
                training = model.fit_vanilla(self.dataset.held_out["valid"])
            elif entry_of(slot.name).text:
                training = model.fit()
            else:
                training = model.fit(validation_ndcg(self.dataset))
        record = ModelRecord(
            model=slot.key,
            graph=self.dataset.fingerprint,
            parents=marks,
            settings=settings.model_dump(mode="json"),
            seed=seed,
            device=self.device.type,
            version=version("kgxai"),
            training=replace(training, ranks=ranks.size) if ranks else training,
        ).signed(model.state_dict())
        if ranks and len(set(ranks.exchange(record.fingerprint))) == 1:
            log.info("The %d ranks ended with equal weights.", ranks.size)
        elif ranks:
            log.warning("The ranks' machines round differently; rank 0's weights are kept.")
        return Ready(model.eval(), record, reused=False)

    def _call_ranks(
        self, slot: _Slot, settings: Settings, seed: int, marks: Mapping[str, str]
    ) -> Ranks | None:
        """Return the ranks if they can share this model's training, once all are ready for it."""
        if (ranks := self._ranks) is None:
            return None
        if not getattr(entry_of(slot.name).model_class(slot.kind), "shares_steps", False):
            log.info("Ranks cannot share %s, so rank 0 trains it and the others wait.", slot.name)
            return None
        if ranks.rank == 0:
            values = settings.model_dump(mode="json")
            ranks.hear({"train": slot.name, "settings": values, "seed": seed})
        ranks.agree({"teacher": ", ".join(f"{name} ({mark})" for name, mark in marks.items())})
        log.info("%d ranks share each step.", ranks.size)
        return ranks

    def _distill(self, student: Any, settings: Settings, teacher: Recommender) -> Training:
        if not isinstance(settings, ProbeSettings):
            return student.distill(ScoresOnly(teacher))
        queries = Queries(self.graph, teacher, settings.probes)
        return replace(student.distill(ScoresOnly(teacher), queries), queries=queries.total)

    def _marks(self, name: str, parents: Mapping[str, Ready], settings: Settings) -> dict[str, str]:
        marks = {n: ready.record.fingerprint if ready.record else n for n, ready in parents.items()}
        return marks | self.text.marks(name, settings) if entry_of(name).text else marks
