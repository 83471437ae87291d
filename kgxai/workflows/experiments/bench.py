"""What all runs on one dataset share: its graph, its concepts, and each model's tuned settings."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kgxai.core.progress import log
from kgxai.core.settings import Settings
from kgxai.data.summary import Summary
from kgxai.text.concepts.mining import ConceptSettings
from kgxai.text.concepts.table import Concepts
from kgxai.workflows.experiments.building import build
from kgxai.workflows.experiments.plan import Study
from kgxai.workflows.experiments.store import Store, folder_stamps
from kgxai.workflows.experiments.text_plan import reads_concepts
from kgxai.workflows.experiments.tuning import Arm, best_trial, tune
from kgxai.workflows.models import Models
from kgxai.workflows.registry import VANILLA
from kgxai.workflows.text.concept_store import Origin
from kgxai.workflows.text.concepts import mine
from kgxai.workflows.workspace import Workspace


class Bench:
    def __init__(
        self, study: Study, store: Store, device: str, built: Summary | None = None
    ) -> None:
        """`built` is the summary of the graph, if another process has just built it."""
        self.study, self.store, self._device = study, store, device
        self.trials: list[dict[str, Any]] = []
        self.tuned: dict[Arm, Settings] = {}
        self._concepts: dict[ConceptSettings, Concepts] = {}
        self._first = store.workspace(study.name, study.seeds[0])
        self._filled: set[Path] = {self._first}
        self.summary = built or build(study, store, self._first)
        for warning in () if built else self.summary.warnings:
            log.warning("Warning for dataset %s: %s", study.name, warning)

    def open(self, seed: int, variant: str | None = None) -> Models:
        """All seeds share one graph and split, so that users can be paired across them.

        A workspace holds one model of a name, so each variant has its own.
        """
        path = self.store.workspace(self.study.name, seed, variant)
        if path not in self._filled:
            dataset = Workspace(self._first).load_dataset()
            Workspace(path).store_dataset(dataset, self.summary, force=True)
            self._filled.add(path)
        models = Models(path, seed=seed, device=self._device)
        models.text.cache = self.store.vectors
        return models

    def chosen(self, models: Models, arm: Arm) -> Settings:
        """Return a model's settings. It is tuned in the `models` that first ask for them."""
        if arm in self.tuned:
            return self.tuned[arm]
        tried = self.study.candidates[arm.name.removesuffix(VANILLA)]
        self.supply(models, arm.name, tried, self.study.concepts)
        with self.store.turn(f"tune-{self.study.name}-{arm.name}"):
            scores = tune(models, self.store, arm, tried)
        self.tuned[arm], start = tried[best_trial(scores)], dict(tried[0])
        for settings, score in zip(tried, scores, strict=True):
            changes = [f"{key}={value}" for key, value in settings if value != start[key]]
            self.trials.append(
                {"dataset": self.study.name, "model": arm.name, "teacher": arm.teacher}
                | {"changes": " ".join(changes), "validation": score}
                | {"chosen": settings is self.tuned[arm]}
            )
        return self.tuned[arm]

    def supply(
        self, models: Models, name: str, settings: Iterable[Settings], wanted: ConceptSettings
    ) -> None:
        """Give `models` the concepts, if the model reads any with one of these settings."""
        if any(reads_concepts(name, one) for one in settings):
            if wanted not in self._concepts:
                self._concepts[wanted] = self._mined(wanted)
            models.text.use_concepts(found := self._concepts[wanted])
            # Other commands read the workspace's table, and would train the model anew without it.
            origin = Origin(settings=wanted.model_dump(mode="json"), seed=self.study.seeds[0])
            for note in models.text.stored_table().write(found, origin):
                log.warning("An experiment mines its own concepts; %s.", note)

    def _mined(self, settings: ConceptSettings) -> Concepts:
        inputs = self.open(seed := self.study.seeds[0]).text
        # The aspects are always among the words, so the reviews alone do not decide the table.
        source = inputs.corpus.fingerprint, folder_stamps(settings.encoder)
        key = self.store.key(source, settings.model_dump(mode="json"), seed)
        with self.store.turn(f"concepts-{key}"):
            if (known := self.store.read("concepts", key)) is None:
                log.info("Mining concepts for dataset %s.", self.study.name)
                known = {"table": mine(inputs, settings, seed).table}
                self.store.write("concepts", key, known)
        return Concepts(known["table"])
