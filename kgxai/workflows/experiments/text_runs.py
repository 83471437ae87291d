"""Running the text models of an experiment."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from kgxai.core.progress import log
from kgxai.core.settings import Settings
from kgxai.text.judges import Judges
from kgxai.workflows.experiments.bench import Bench
from kgxai.workflows.experiments.store import Store, source_code
from kgxai.workflows.experiments.text_plan import Contender
from kgxai.workflows.experiments.tuning import Arm
from kgxai.workflows.models import Models
from kgxai.workflows.registry import entry_of
from kgxai.workflows.text.evaluate import Exam, check_text_model


@dataclass
class TextBlock:
    """One contender on one dataset, with a stored result for each seed."""

    dataset: str
    contender: Contender
    trials: int
    runs: list[dict[str, Any]] = field(default_factory=list)


class TextRunner:
    def __init__(self, bench: Bench, models: Models) -> None:
        """Check that the models fit the data. `models` are those of the first seed."""
        self._bench, self._study = bench, bench.study
        # One sample of users serves all seeds, so that every row is about the same records.
        self._exam = Exam(models, "test", self._study.users)
        for contender in self._study.contenders:
            check_text_model(models, contender.model)
        judging = self._study.judging
        self._judges = Judges(judging, models.device) if judging else None

    def run(self) -> list[TextBlock]:
        study = self._study
        blocks = [
            TextBlock(study.name, contender, len(study.candidates.get(contender.model, ())))
            for contender in study.contenders
        ]
        for seed in dict.fromkeys(seed for c in study.contenders for seed in c.seeds):
            for block in blocks:
                if seed in block.contender.seeds:
                    log.info("Dataset %s, seed %d, %s.", study.name, seed, block.contender.name)
                    block.runs.append(self._result(block.contender, seed))
        return blocks

    def _settings(self, contender: Contender) -> Settings:
        """Return the settings tuned for its model, with a variant's changes."""
        name = contender.model
        chosen, *others = self._study.candidates[name]
        if others:
            chosen = self._bench.chosen(self._bench.open(self._study.seeds_of[name][0]), Arm(name))
        return type(chosen).parse(dict(chosen) | contender.changes, contender.name)

    def _result(self, contender: Contender, seed: int) -> dict[str, Any]:
        name, store, judges = contender.model, self._bench.store, self._judges
        models = self._bench.open(seed, None if contender.name == name else contender.name)
        settings = {name: self._settings(contender)} if entry_of(name).settings else {}
        self._bench.supply(models, name, settings.values(), contender.concepts)
        ready = models.obtain(name, None, settings, seed)
        model, record = ready.model, ready.record

        mark = record.fingerprint if record else models.text.corpus.fingerprint
        judging = judges.settings.model_dump() if judges else None
        weights = [judge.fingerprint for judge in judges.classifiers] if judges else None
        key = store.key(source_code(), self._exam.content, name, mark, seed, judging, weights)
        about = {
            "seconds": record.training.seconds if record else None,
            "settings": record.settings if record else {},
            "counts": self._exam.counts,
            "judges": judging,
        }
        if (known := store.read("results", key)) is not None:
            return known | about | {"reused": True}
        decoders = {"": None} | (
            {"greedy": model.write_greedily} if hasattr(model, "write_greedily") else {}
        )
        figures = {}
        for decoder, write in decoders.items():
            answers = self._exam.answers(model, seed, write)
            with _remembering(store, judges):
                figures[decoder] = asdict(self._exam.mark(answers, judges))
        store.write("results", key, {"figures": figures})
        return {"figures": figures} | about | {"reused": False}


@contextmanager
def _remembering(store: Store, judges: Judges | None) -> Iterator[None]:
    """Share judgements, by their sentences, with earlier runs and with other processes."""
    own = {judge.fingerprint: judge for judge in judges.classifiers} if judges else {}

    def recall(key: str) -> int:
        stored = (store.read("judgements", key) or {}).get("cases", [])
        own[key].known.update((tuple(case), chances) for case, chances in stored)
        return len(stored)

    for key in own:
        recall(key)
    try:
        yield
    finally:
        for key, judge in own.items():
            with store.turn(f"judgements-{key}"):
                if recall(key) < len(judge.known):
                    store.write("judgements", key, {"cases": list(judge.known.items())})
