"""A workspace's models: loaded if they are there, and trained if they are not."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from kgxai.core.progress import log
from kgxai.core.protocols import Explainer, Recommender, ScoresOnly
from kgxai.core.runtime import check_seed, pick_device, seeded
from kgxai.core.settings import Settings
from kgxai.core.training import Training
from kgxai.errors import UsageError, unknown
from kgxai.workflows import registry
from kgxai.workflows.accuracy import validation_ndcg
from kgxai.workflows.formats import ModelRecord
from kgxai.workflows.registry import VANILLA, check_name, entry_of
from kgxai.workflows.workspace import Workspace

WorkspacePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Ready:
    """A usable model. One that is never trained has no record."""

    model: Any
    record: ModelRecord | None = None
    reused: bool = True


class Models:
    """An open workspace: its dataset on a device, and its models by name."""

    def __init__(
        self,
        workspace: WorkspacePath = registry.DEFAULT_WORKSPACE,
        *,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.seed, self.device = check_seed(seed), pick_device(device)
        self.workspace = Workspace(workspace)
        self.dataset = self.workspace.load_dataset().to(self.device)
        self.graph = self.dataset.graph
        self._ready: dict[str, Ready] = {}

    def names(self, teacher: str | None, by: str | None) -> tuple[str, str]:
        """Check a teacher's and an explainer's names; those not given are the last distilled."""
        last = self.workspace.last_distilled()
        last = last or (registry.DEFAULT_TEACHER, registry.DEFAULT_STUDENT)
        return check_name("teacher", teacher or last[0]), check_name("explainer", by or last[1])

    def teacher(self, name: str) -> Recommender:
        return self.obtain(check_name("teacher", name)).model

    def explainer(self, name: str, teacher: str) -> Explainer:
        return self.obtain(check_name("explainer", name), check_name("teacher", teacher)).model

    def obtain(
        self,
        name: str,
        teacher: str | None = None,
        settings: Mapping[str, Settings] | None = None,
        seed: int | None = None,
    ) -> Ready:
        """Return a model, after its prerequisites. `settings` are by model name.

        A stored model is reused unless it differs from the `settings` or the `seed` given for it,
        or a model that it was built on has been replaced.
        """
        entry, settings = entry_of(name), settings or {}
        if entry.follows_paths and not self.graph.metapaths:
            raise UsageError(
                f"{name} follows paths, and none leads from a user to a new item in this graph; "
                "add triples or aspects that items share, or more interactions"
            )
        if entry.settings is None:
            extra = [self.seed] if entry.role == "baseline" else []
            return Ready(entry.model_class(self.graph, *extra))

        distilled = entry.role == "student" and not name.endswith(VANILLA)
        key = f"{name}@{teacher}" if distilled else name
        if key in self._ready and not settings and seed is None:
            return self._ready[key]
        needs = [*entry.needs, *([teacher] if teacher and distilled else [])]
        parents = {need: self.obtain(need, settings=settings) for need in needs}
        marks = {n: ready.record.fingerprint if ready.record else n for n, ready in parents.items()}
        wanted = settings.get(name)

        def stored() -> tuple[ModelRecord | None, Ready | None]:
            found = self.workspace.load_model(key, self.dataset.fingerprint)
            if found is None:
                return None, None
            record, tensors = found
            own = entry.settings_class.parse(record.settings, name)
            if (
                record.parents != marks
                or wanted not in (None, own)
                or seed not in (None, record.seed)
            ):
                return record, None
            with seeded(record.seed, self.device):
                model = self._create(name, own, parents)
            model.load_state_dict(tensors)
            return record, Ready(model.eval(), record)

        if (ready := stored()[1]) is None:
            with self.workspace.training(key):
                old, ready = stored()  # another process may have finished it meanwhile
                if ready is None:
                    if old is not None and old.parents != marks:
                        log.info("The stored %s was built on another %s.", name, " or ".join(marks))
                    own = wanted or entry.settings_class.parse(old.settings if old else {}, name)
                    if seed is None:
                        seed = old.seed if old else self.seed
                    ready = self._train(name, key, own, seed, parents, marks)
                    self._ready.clear()  # models built on the one replaced are out of date
        self._ready[key] = ready
        return ready

    def _create(self, name: str, settings: Settings, parents: Mapping[str, Ready]) -> Any:
        entry = entry_of(name)
        needed = [parents[need].model for need in entry.needs]
        return entry.model_class(self.graph, settings, *needed).to(self.device)

    def _train(
        self,
        name: str,
        key: str,
        settings: Settings,
        seed: int,
        parents: Mapping[str, Ready],
        marks: dict[str, str],
    ) -> Ready:
        log.info("Training %s.", key.replace("@", " from "))
        with seeded(seed, self.device):
            model = self._create(name, settings, parents)
            training: Training
            if entry_of(name).role == "teacher":
                training = model.fit(validation_ndcg(self.dataset))
            elif name.endswith(VANILLA):
                training = model.fit_vanilla(self.dataset.held_out["valid"])
            else:
                training = model.distill(ScoresOnly(parents[key.partition("@")[2]].model))
        record = ModelRecord(
            model=key,
            graph=self.dataset.fingerprint,
            parents=marks,
            settings=settings.model_dump(mode="json"),
            seed=seed,
            device=self.device.type,
            version=version("kgxai"),
            training=training,
        ).signed(model.state_dict())
        self.workspace.store_model(record, model.state_dict())
        return Ready(model.eval(), record, reused=False)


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
        given.setdefault(owners.get(owner, name), {})[field] = value
    return {m: entry_of(m).settings_class.parse(fields, m) for m, fields in given.items()}
