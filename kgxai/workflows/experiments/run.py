"""Running an experiment. Each finished trial, model and evaluation is stored and reused."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kgxai.core.progress import log
from kgxai.core.runtime import pick_device
from kgxai.core.settings import Settings
from kgxai.errors import UsageError
from kgxai.workflows.accuracy import users_with
from kgxai.workflows.build import build_graph
from kgxai.workflows.experiments.cases import case_studies
from kgxai.workflows.experiments.files import write_tables
from kgxai.workflows.experiments.plan import Study, read_plan
from kgxai.workflows.experiments.store import Store, source_code
from kgxai.workflows.experiments.tables import Block, Table, tabulate
from kgxai.workflows.experiments.tuning import Arm, best_trial, tune
from kgxai.workflows.failures import evaluated_users
from kgxai.workflows.measure import measure
from kgxai.workflows.models import Models, WorkspacePath
from kgxai.workflows.pairing import shared_kind
from kgxai.workflows.registry import (
    CEILINGS,
    DEFAULT_WORKSPACE,
    PROBED,
    STUDENTS,
    VANILLA,
    entry_of,
)
from kgxai.workflows.wording import Wording
from kgxai.workflows.workspace import Workspace


@dataclass(frozen=True)
class Experiment:
    """Of the `runs`, one for each dataset, teacher and seed, `reused` were already measured."""

    out: str
    files: list[str]
    runs: int
    reused: int
    tables: dict[str, Table]


def experiment(
    file: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    only: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    device: str = "auto",
) -> Experiment:
    """Run what a TOML file describes, or `only` some of its datasets, and write the tables.

    Sources are relative to `data`, or else to the file. Work is kept in the workspace under
    `experiments/<the file's name>`, and so are the tables unless `out` names another folder.
    """
    chosen = [only] if isinstance(only, str) else list(dict.fromkeys(only))
    studies = read_plan(Path(file), None if data is None else Path(data), chosen)
    pick_device(device)
    store = Store(Workspace(workspace), Path(file).stem)
    folder = store.path if out is None else Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    runners = [_Runner(study, store, device) for study in studies]

    blocks, trials = [], []
    for runner in runners:
        blocks += runner.run()
        trials += runner.trials
    tables, runs = tabulate(blocks, trials), [run for block in blocks for run in block.runs]
    files = write_tables(tables, folder)
    return Experiment(str(folder), files, len(runs), sum(run["reused"] for run in runs), tables)


def _check(study: Study, models: Models) -> None:
    try:
        evaluated_users(models.dataset, "test")
        for teacher, explainers in study.explainers.items():
            others = (name for name in explainers if name not in CEILINGS)
            models.check(teacher, *others, kind=shared_kind(teacher, explainers))
        tuned = any(len(tried) > 1 for tried in study.candidates.values())
        if tuned and not len(users_with(models.dataset, "valid")):
            raise UsageError(
                "it has no validation rows to tune on; hold some out, or set trials = 1"
            )
    except UsageError as error:
        raise UsageError(f"dataset {study.name!r}: {error}") from None


class _Runner:
    def __init__(self, study: Study, store: Store, device: str) -> None:
        """Build the study's graph, and check that its models fit it."""
        self._study, self._store, self._device = study, store, device
        self._chosen: dict[Arm, Settings] = {}
        self.trials: list[dict[str, Any]] = []
        self._first = store.workspace(study.name, study.seeds[0])
        self._summary = build_graph(
            study.source,
            columns=study.columns,
            workspace=self._first,
            settings=study.build,
            force=True,
        )
        for warning in self._summary.warnings:
            log.warning("Warning for dataset %s: %s", study.name, warning)
        _check(study, self._open(study.seeds[0]))

    def _open(self, seed: int) -> Models:
        """All seeds share one graph and split, so that users can be paired across them."""
        path = self._store.workspace(self._study.name, seed)
        if path != self._first:
            dataset = Workspace(self._first).load_dataset()
            Workspace(path).store_dataset(dataset, self._summary, force=True)
        return Models(path, seed=seed, device=self._device)

    def run(self) -> list[Block]:
        study = self._study
        blocks = {teacher: Block(study.name, teacher, []) for teacher in study.explainers}
        for seed in study.seeds:
            models = self._open(seed)
            for teacher, block in blocks.items():
                log.info("Dataset %s, seed %d, teacher %s.", study.name, seed, teacher)
                marks = [self._train(models, arm) for arm in self._arms(teacher)]
                block.runs.append(self._measure(models, teacher, marks))
        return list(blocks.values())

    def _arms(self, teacher: str) -> Iterator[Arm]:
        """Yield what has to be trained, each after the models that it is built on."""
        explainers = self._study.explainers[teacher]
        names = (n for model in (teacher, *explainers) for n in (*entry_of(model).needs, model))
        for name in dict.fromkeys(names):
            entry = entry_of(name)
            if entry.settings:
                alone = entry.role == "teacher" or name.endswith(VANILLA)
                kind = shared_kind(teacher, explainers) if len(entry.classes) > 1 else None
                yield Arm(name, None if alone else teacher, kind)

    def _train(self, models: Models, arm: Arm) -> str:
        """Return the model's fingerprint. Its settings are chosen with the first seed."""
        name, teacher, kind = arm
        if arm not in self._chosen:
            tried = self._study.candidates[name.removesuffix(VANILLA)]
            scores = tune(models, self._store, arm, tried)
            self._chosen[arm], start = tried[best_trial(scores)], dict(tried[0])
            for settings, score in zip(tried, scores, strict=True):
                changes = [f"{key}={value}" for key, value in settings if value != start[key]]
                self.trials.append(
                    {"dataset": self._study.name, "model": name, "teacher": teacher}
                    | {"changes": " ".join(changes), "validation": score}
                    | {"chosen": settings is self._chosen[arm]}
                )
        record = models.obtain(name, teacher, {name: self._chosen[arm]}, models.seed, kind).record
        assert record is not None
        return record.fingerprint

    def _measure(self, models: Models, teacher: str, marks: list[str]) -> dict[str, Any]:
        study, dataset = self._study, models.dataset
        asked, sizes = study.explainers[teacher], (study.top, study.users, study.ranked_users)
        shown = [dataset.verb, *(ids.names.tolist() for ids in models.graph.ids.values())]
        inputs = dataset.fingerprint, dataset.tables["test"].to_csv(), shown
        key = self._store.key(source_code(), inputs, teacher, asked, marks, sizes, models.seed)
        if (known := self._store.read("results", key)) is not None:
            return known | {"reused": True}
        found = measure(
            models,
            teacher,
            asked,
            top=study.top,
            users=study.users,
            ranked_users=study.ranked_users,
        )
        students = [name for name in asked if name.removesuffix(PROBED) in STUDENTS] or asked[:1]
        result = {
            "kind": found.kind,
            "top": study.top,
            "explainers": found.explainers,
            "cases": case_studies(Wording(dataset), found.cases, students),
            "table": found.table,
        }
        self._store.write("results", key, result)
        return result | {"reused": False}
