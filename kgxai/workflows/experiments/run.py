"""Running an experiment. Each finished trial, model and evaluation is stored and reused."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from kgxai.core.progress import log
from kgxai.core.runtime import pick_device
from kgxai.core.settings import Settings
from kgxai.data.summary import Summary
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
from kgxai.workflows.shards.cluster import Cluster, using
from kgxai.workflows.shards.connection import ClusterError
from kgxai.workflows.wording import Wording
from kgxai.workflows.workspace import Workspace

_Runs = dict[str, dict[str, Any]]  # by teacher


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
    ray: str | Cluster | None = None,
    workers: int | None = None,
) -> Experiment:
    """Run what a TOML file describes, or `only` some datasets or models, and write the tables.

    Sources are relative to `data`, or else to the file. Work is kept in the workspace under
    `experiments/<the file's name>`, and so are the tables unless `out` names another folder.
    With `ray`, each seed of each dataset goes to a worker, which needs the workspace's disk.
    """
    chosen = [only] if isinstance(only, str) else list(dict.fromkeys(only))
    studies = read_plan(Path(file), None if data is None else Path(data), chosen)
    pick_device(device)
    cluster = using(ray, workers)
    store = Store(Workspace(workspace), Path(file).stem)
    folder = store.path if out is None else Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    blocks, texts, trials = [], [], []
    try:
        runners = [_Runner(study, store, device) for study in studies]
        with cluster as opened:
            if opened:
                _share_out(opened, runners, Path(workspace), Path(file).stem, device)
        for runner in runners:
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
        self.study, self.bench = study, Bench(study, store, device)
        self.done: dict[int, _Runs] = {}  # by seed, what a cluster has run
        models = self.bench.open(study.seeds[0])
        try:
            _check(study, models)
            self.text = TextRunner(self.bench, models) if study.contenders else None
        except UsageError as error:
            raise type(error)(f"dataset {study.name!r}: {error}") from None

    def run(self) -> list[Block]:
        study = self.study
        seeds = study.seeds if study.explainers else []
        runs = [self.done.get(seed) or _Seed(self.bench).run(seed) for seed in seeds]
        return [Block(study.name, name, [own[name] for own in runs]) for name in study.explainers]


def _share_out(
    cluster: Cluster, runners: list[_Runner], workspace: Path, name: str, device: str
) -> None:
    """Run each dataset's seeds on a cluster. If the first one tunes, the others wait for it."""
    runners = [runner for runner in runners if runner.study.explainers]
    if not runners:
        log.info("Text models run in this process, so there is nothing for Ray to do.")
        return
    with NamedTemporaryFile(dir=runners[0].bench.store.path, prefix=".shared-") as sign:
        worker = _Elsewhere(
            Path.cwd(), workspace.resolve(), name, device, Path(sign.name).resolve()
        )
        dispatch, owners = cluster.map(worker.open, pick_device(device)), {}

        def send(runner: _Runner, seeds: list[int], tuned: dict[Arm, Settings]) -> None:
            for seed in seeds:
                owners[label := f"dataset {runner.study.name}, seed {seed}"] = runner, seed
                dispatch.add(label, (runner.study, runner.bench.summary, seed, tuned))

        for runner in runners:
            send(runner, runner.study.seeds[:1], {})
            if (fixed := _Seed(runner.bench).untuned()) is not None:
                send(runner, runner.study.seeds[1:], fixed)
        while len(dispatch):
            for label, (runs, tuned, trials) in dispatch.finished():
                runner, seed = owners[label]
                log.info("Finished %s.", label)
                runner.done[seed] = runs
                if seed == runner.study.seeds[0]:
                    runner.bench.tuned, runner.bench.trials = tuned, trials
                    if _Seed(runner.bench).untuned() is None:
                        send(runner, runner.study.seeds[1:], tuned)


@dataclass(frozen=True)
class _Elsewhere:
    """An experiment as a worker sees it. `sign` is a file that shows whether the disk is shared."""

    folder: Path
    workspace: Path
    name: str
    device: str
    sign: Path

    def open(self) -> Callable[[Any], Any]:
        if not self.sign.exists():
            raise ClusterError(
                f"a worker does not see {self.workspace}, where an experiment keeps its models; "
                "put the workspace on a disk that all nodes have at that path, or use --ray local"
            )
        with suppress(OSError):  # settings may name a pretrained model by a relative path
            os.chdir(self.folder)
        return self._run

    def _run(self, task: tuple[Study, Summary, int, dict[Arm, Settings]]) -> tuple[Any, ...]:
        study, summary, seed, tuned = task
        bench = Bench(study, Store(Workspace(self.workspace), self.name), self.device, summary)
        bench.tuned |= tuned
        return _Seed(bench).run(seed), bench.tuned, bench.trials


class _Seed:
    """Trains and measures a study's teachers and explainers with one seed."""

    def __init__(self, bench: Bench) -> None:
        self._study, self._store, self.bench = bench.study, bench.store, bench

    def run(self, seed: int) -> _Runs:
        models, runs = self.bench.open(seed), {}
        for teacher in self._study.explainers:
            log.info("Dataset %s, seed %d, teacher %s.", self._study.name, seed, teacher)
            marks = [self._train(models, arm) for arm in self._arms(teacher)]
            runs[teacher] = self._measure(models, teacher, marks)
        return runs

    def untuned(self) -> dict[Arm, Settings] | None:
        """Return every model's settings, if none has any to choose from."""
        arms = (arm for teacher in self._study.explainers for arm in self._arms(teacher))
        tried = {arm: self._study.candidates[arm.name.removesuffix(VANILLA)] for arm in arms}
        if any(len(settings) > 1 for settings in tried.values()):
            return None
        return {arm: settings[0] for arm, settings in tried.items()}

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
