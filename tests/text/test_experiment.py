import shutil
from pathlib import Path

import pandas as pd
import pytest

import kgxai
from kgxai.text.concepts.table import Concepts
from kgxai.text.judges import Classifier
from kgxai.text.models.ceer import CEER
from kgxai.workflows.experiments import bench, building, text_runs
from kgxai.workflows.experiments.plan import read_plan
from kgxai.workflows.models import Models
from tests.helpers import run
from tests.text.tiny import ASPECTS, planted_tables, tiny_bert

PLAN = """
text_models = ["ceer", "p-ceer", "ceer-none"]
seeds = [3, 4]
trials = 2
judge = true
judges = { nli = 'JUDGE', sentiment = 'JUDGE' }
concepts = { words = 9 }
settings.ceer = { epochs = 2, dim = 8, layers = 1, feedforward = 8 }
search.ceer.learning_rate = [1e-6, 0.03]
budgets.biased-mean = { seeds = [4], trials = 1 }
variants.p-ceer = { model = "ceer", settings = { variant = "p" }, seeds = [3] }
variants.ceer-none = { model = "ceer", concepts = { levels = "none" }, seeds = [3] }

[datasets.planted]
source = "data"
build = { split = "time" }
published = { source = "A paper", figures.ceer = { bleu1 = 16.1862 } }
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One part is run alone first. `mined` has the settings and seed of each set of concepts."""
    folder, mined = tmp_path_factory.mktemp("experiment"), []
    (folder / "data").mkdir()
    for name, table in planted_tables().items():
        table.to_csv(folder / "data" / f"{name}.csv", index=False)
    judge = tiny_bert(folder / "judge", labels=["positive", "entailment"])
    (folder / "plan.toml").write_text(PLAN.replace("JUDGE", judge))

    def mine(inputs, settings, seed):
        assert inputs.cache == folder / "w" / "vectors"
        mined.append((settings.levels, settings.words, seed))
        level = 1.0 if settings.levels == "none" else 1 / 3
        return Concepts(pd.DataFrame({"concept": [*"aabb"], "word": ASPECTS, "level": level}))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bench, "mine", mine)
        part = kgxai.experiment(folder / "plan.toml", only="p-ceer", workspace=folder / "w")
        return folder, part, kgxai.experiment(folder / "plan.toml", workspace=folder / "w"), mined


def place(folder, name):
    return folder / "w" / "experiments" / "plan" / name


def lines(result):
    table = result.tables["text"]
    return {line[1]: dict(zip(table.header, line, strict=True)) for line in table.cells}


def test_a_cell_is_what_evaluate_gives_over_the_seeds(finished, monkeypatch):
    folder, _, result, _ = finished
    monkeypatch.setattr(Models, "_train", None)
    spaces = (place(folder, f"workspaces/planted/seed-{seed}") for seed in (3, 4))
    exams = [(text_runs.Exam(models, "test"), models) for models in map(Models, spaces)]
    alone = pd.Series([e.mark(e.answers(models.teacher("ceer"), 0)).rmse for e, models in exams])
    row = pd.read_csv(place(folder, "text.csv")).set_index(["model", "metric"]).loc["ceer", "rmse"]
    assert (row["mean"], row["sd_over_seeds"]) == pytest.approx((alone.mean(), alone.std()))
    assert lines(result)["ceer"]["RMSE"] == f"{alone.mean():.3f} ±{alone.std():.3f}"


def test_the_table_has_every_variant_floor_and_published_row_with_its_budget(finished):
    found = lines(finished[2])
    assert {name: (line["seeds"], line["trials"]) for name, line in found.items()} == {
        "ceer": ("2", "2"),
        "p-ceer": ("1", "2"),
        "ceer-none": ("1", "2"),
        "biased-mean": ("1", "1"),
        "frequent": ("2", ""),
        "ceer (published)": ("", ""),
    }
    assert (found["ceer (published)"]["BLEU-1"], found["frequent"]["RMSE"]) == ("16.19", "n/a")
    assert "judge, with the output as premise" in finished[2].tables["text"].note
    assert "table-3" not in finished[2].tables


def test_a_variant_starts_from_the_tuned_settings_and_concepts_are_mined_once(finished):
    _, part, result, mined = finished
    assert mined == [("bottleneck", 9, 3), ("none", 9, 3)]
    assert [row["model"] for row in result.tables["tuning"].rows] == ["ceer", "ceer"]
    assert {"learning_rate=0.03", "variant=p"} <= set(lines(result)["p-ceer"]["notes"].split())
    assert (part.runs, result.runs, result.reused) == (1, 7, 1)


def test_a_second_run_builds_mines_trains_and_judges_nothing(finished, monkeypatch):
    folder, _, result, _ = finished
    for owner, name in ((building, "build_graph"), (bench, "mine"), (Models, "_train")):
        monkeypatch.setattr(owner, name, None)
    monkeypatch.setattr(Classifier, "chances", lambda self, cases: [self.known[c] for c in cases])
    shown = run("experiment", folder / "plan.toml", "-w", folder / "w").stdout
    assert "Measured 0 runs and reused 7." in shown

    # After a change in the code, it measures again, from the judgements that it has.
    monkeypatch.setattr(text_runs, "source_code", lambda: "mended")
    monkeypatch.setattr(CEER, "write_greedily", CEER.write, raising=False)
    again = kgxai.experiment(folder / "plan.toml", only="ceer", workspace=folder / "w")
    assert (again.reused, lines(again)["ceer"]) == (0, lines(result)["ceer"])
    assert lines(again)["ceer (greedy)"]["BLEU-1"] == lines(result)["ceer"]["BLEU-1"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["ceer", ', '["efm", ', "unknown text model 'efm'"),
        (', "ceer-none"]', "]", "'ceer-none' is never run"),
        ('"p" }', '"q" }', "variant='q' is not valid"),
        ('"p" }', '"p" }, concepts = { words = 5 }', "'p-ceer' reads no concepts"),
        ("p-ceer", "nrt", "has the name of a model"),
        ('"none"', '"nothing"', "levels='nothing' is not valid"),
        ("[4], trials", "[4], trial", "choose from seeds, trials"),
        ("budgets.biased-mean", "budgets.efm", "under `budgets` 'efm'"),
        ("bleu1", "bleu", "unknown published metric 'bleu'"),
        ("JUDGE", "./no/such/folder", "give it as `sentiment` in the TOML file"),
    ],
)
def test_a_mistake_is_named_before_any_training(finished, tmp_path, old, new, message):
    shutil.copytree(finished[0] / "data", tmp_path / "data")
    (tmp_path / "plan.toml").write_text(PLAN.replace(old, new))
    result = run("experiment", tmp_path / "plan.toml", "-w", tmp_path / "w")
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert "Training" not in result.stderr


def test_the_comparison_of_the_paper_can_be_read(tmp_path):
    (tmp_path / "amazon-instruments-reviews").mkdir()
    (study,) = read_plan(Path(__file__).parents[2] / "benchmarks" / "ceer.toml", tmp_path)
    seeds = {contender.name: contender.seeds for contender in study.contenders}
    assert (len(seeds), seeds["pepler"], seeds["p-ceer"]) == (18, [0], [0, 1, 2])
