"""Running an experiment. Each finished trial, model and evaluation is stored and reused."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kgxai.core.progress import log
from kgxai.core.runtime import pick_device
from kgxai.errors import UsageError
from kgxai.text.pretrained import MissingModel
from kgxai.workflows.accuracy import users_with
from kgxai.workflows.display.shown import Shown
from kgxai.workflows.experiments.bench import Bench
from kgxai.workflows.experiments.cases import case_studies
from kgxai.workflows.experiments.files import write_tables
from kgxai.workflows.experiments.plan import Study, read_plan
from kgxai.workflows.experiments.store import Store, source_code
from kgxai.workflows.experiments.tables import Block, Table, summarise, tabulate
from kgxai.workflows.experiments.text_runs import TextRunner
from kgxai.workflows.experiments.text_table import findings_of, text_table
from kgxai.workflows.experiments.tuning import Arm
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
class Experiment(Shown):
    """Of the `runs`, one for each dataset, model and seed, `reused` were already measured."""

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
    """Run what a TOML file describes, or `only` some datasets or models, and write the tables.

    Sources are relative to `data`, or else to the file. Work is kept in the workspace under
    `experiments/<the file's name>`, and so are the tables unless `out` names another folder.
    """
    chosen = [only] if isinstance(only, str) else list(dict.fromkeys(only))
    studies = read_plan(Path(file), None if data is None else Path(data), chosen)
    pick_device(device)
    store = Store(Workspace(workspace), Path(file).stem)
    folder = store.path if out is None else Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    blocks, texts, trials = [], [], []
    try:
        for runner in [_Runner(study, store, device) for study in studies]:
            blocks += runner.run()
            texts += runner.text.run() if runner.text else []
            trials += runner.bench.trials
    except MissingModel as error:  # this command has no --set
        hint = re.sub(r"add --set (\S+)=FOLDER", r"give it as `\1` in the TOML file", str(error))
        raise MissingModel(hint) from None

    tables = tabulate(blocks) if blocks else {}
    if texts:
        tables["text"] = text_table(texts, {study.name: study.published for study in studies})
    tables |= summarise(blocks, list(findings_of(texts)), trials)
    runs = [run for own in (blocks, texts) for block in own for run in block.runs]
    files = write_tables(tables, folder)
    return Experiment(str(folder), files, len(runs), sum(run["reused"] for run in runs), tables)


def _check(study: Study, models: Models) -> None:
    evaluated_users(models.dataset, "test")
    for teacher, explainers in study.explainers.items():
        others = (name for name in explainers if name not in CEILINGS)
        models.check(teacher, *others, kind=shared_kind(teacher, explainers))
    tuned = any(len(tried) > 1 for tried in study.candidates.values())
    if tuned and not len(users_with(models.dataset, "valid")):
        raise UsageError("it has no validation rows to tune on; hold some out, or set trials = 1")


class _Runner:
    def __init__(self, study: Study, store: Store, device: str) -> None:
        """Build the study's graph, and check that its models fit it."""
        self._study, self._store, self.bench = study, store, Bench(study, store, device)
        models = self.bench.open(study.seeds[0])
        try:
            _check(study, models)
            self.text = TextRunner(self.bench, models) if study.contenders else None
        except UsageError as error:
            raise type(error)(f"dataset {study.name!r}: {error}") from None

    def run(self) -> list[Block]:
        study = self._study
        blocks = {teacher: Block(study.name, teacher, []) for teacher in study.explainers}
        for seed in study.seeds if blocks else ():
            models = self.bench.open(seed)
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
        chosen = self.bench.chosen(models, arm)
        self.bench.supply(models, name, [chosen], self._study.concepts)
        record = models.obtain(name, teacher, {name: chosen}, models.seed, kind).record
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
