import shutil

import pandas as pd
import pytest

import kgxai
from kgxai.workflows import models
from kgxai.workflows.experiments import run as runner
from kgxai.workflows.experiments.files import csv, markdown
from kgxai.workflows.experiments.tables import Table
from kgxai.workflows.experiments.tuning import candidates
from kgxai.workflows.registry import MODELS
from tests.helpers import TINY, run, run_json, write

PLAN = """
teachers = ["efm", "cafe"]
explainers = ["ham", "ham-vanilla", "prince"]
seeds = [3, 4]
trials = 2

[datasets.shop]
users = 60

[settings]
efm = { epochs = 2 }
transe = { epochs = 5, dim = 16 }
cafe = { epochs = 1, pairs = 256, hidden = 8 }
ham = { epochs = 2 }

[search.efm]
l2 = [500.0, 0.5]
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    (folder / "plan.toml").write_text(PLAN)
    return folder, kgxai.experiment(folder / "plan.toml", workspace=folder / "w")


def table(folder, name):
    return pd.read_csv(folder / "w" / "experiments" / "plan" / f"{name}.csv")


def test_a_cell_is_what_evaluate_gives_pooled_over_the_seeds(finished):
    folder, result = finished
    spaces = folder / "w" / "experiments" / "plan" / "workspaces" / "shop"
    alone = [
        kgxai.evaluate("efm", "ham", users=60, seed=seed, workspace=spaces / f"seed-{seed}")
        for seed in (3, 4)
    ]
    values = pd.Series([evaluation.explainers["ham"].aao for evaluation in alone])
    rows = table(folder, "table-3").set_index(["teacher", "model", "metric"])
    row = rows.loc["efm", "ham", "aao"]
    assert (row["mean"], row["sd_over_seeds"]) == pytest.approx((values.mean(), values.std()))
    assert row["low"] < row["mean"] < row["high"]
    assert pd.isna(rows.loc[("efm", "ham", "ngld"), "mean"])
    assert ("cafe", "ham", "ngld") not in rows.index
    assert f"| efm | ham | {row['mean']:.3f} ±" in markdown(result.tables["table-3"])
    for number in range(3, 9):
        assert {f"table-{number}.md", f"table-{number}.csv"} <= set(result.files)
        assert len(table(folder, f"table-{number}"))


def test_case_studies_show_a_failure_beside_the_largest_fall(finished):
    cases = table(finished[0], "table-5").set_index("case")
    falls = cases.rank_after - cases.rank_before
    assert falls["largest fall"] >= falls["median fall"] > 0 >= falls["no fall"]
    assert cases.masked["largest fall"].startswith("Because of")


def test_every_model_gets_the_same_trials_and_the_best_serves_all_seeds(finished):
    trials = table(finished[0], "tuning")
    by_model = trials.groupby("model")
    assert by_model.size().to_dict() == dict.fromkeys(
        ["efm", "ham", "ham-vanilla", "transe", "cafe"], 2
    )
    assert trials.index[trials.chosen].tolist() == sorted(by_model.validation.idxmax())
    later = finished[0] / "w" / "experiments" / "plan" / "workspaces" / "shop" / "seed-4"
    stored = kgxai.train("efm", workspace=later)
    assert (stored.reused, stored.seed, stored.settings["l2"]) == (True, 4, 0.5)


def test_an_interrupted_run_goes_on_without_repeating_work(finished, tmp_path, monkeypatch):
    trained, train, measure = [], models.Models._train, runner.measure

    def counted(self, slot, settings, seed, parents):
        if len(trained) == 3:
            trained.append("interrupted")
            raise KeyboardInterrupt
        trained.append((slot.key, settings, seed))
        return train(self, slot, settings, seed, parents)

    monkeypatch.setattr(models.Models, "_train", counted)
    plan = finished[0] / "plan.toml"
    with pytest.raises(KeyboardInterrupt):
        kgxai.experiment(plan, workspace=tmp_path)
    assert kgxai.experiment(plan, workspace=tmp_path).tables == finished[1].tables
    assert len(set(trained)) == len(trained) == 1 + 5 * 3

    monkeypatch.setattr(runner, "measure", None)
    again = run_json("experiment", plan, "-w", tmp_path, "--out", tmp_path / "tables")
    assert (again["runs"], again["reused"], len(trained)) == (4, 4, 16)
    assert (tmp_path / "tables" / "table-4.md").read_text().startswith("# Table 4")
    monkeypatch.setattr(runner, "measure", measure)
    assert kgxai.build_graph(workspace=tmp_path).users == 300  # it is still a workspace


def test_a_changed_setting_repeats_only_what_depends_on_it(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "copy")
    (folder / "plan.toml").write_text(PLAN.replace("ham = { epochs = 2", "ham = { epochs = 1"))
    shown = run("experiment", folder / "plan.toml", "-w", folder / "w")
    assert "Measured 2 runs and reused 2." in shown.stdout
    assert "Training ham" in shown.stderr
    assert "Training efm" not in shown.stderr

    for file in (folder / "w" / "experiments" / "plan" / "results").glob("*.parquet"):
        file.write_bytes(file.read_bytes()[:-9])
    assert "delete it" in run("experiment", folder / "plan.toml", "-w", folder / "w").stderr


def test_a_failed_trial_is_passed_over_and_the_tuned_counter_is_the_one_measured(tmp_path):
    (tmp_path / "plan.toml").write_text(
        """
        teachers = ["popularity"]
        explainers = ["ham", "counter"]
        trials = 2
        datasets.shop.users = 20
        search.ham.learning_rate = [1e30, 0.02]
        search.counter.epochs = [1, 2]
        """
    )
    result = kgxai.experiment(tmp_path / "plan.toml", workspace=tmp_path / "w")
    failed, other, *_ = result.tables["tuning"].rows
    assert (failed["validation"], other["chosen"]) == (None, True)
    stored = [file.stem for file in tmp_path.rglob("counter*.safetensors")]
    assert stored == ["counter-aspects@popularity"]


def test_changed_test_rows_are_measured_again(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text("teachers=['popularity']\nexplainers=['raw']\n[datasets.mine]\nsource='data'")

    def hit_rate(old, new):
        write(tmp_path / "data", **TINY | {"interactions": TINY["interactions"].replace(old, new)})
        rows = kgxai.experiment(plan, workspace=tmp_path / "w").tables["table-7"].rows
        return next(row["mean"] for row in rows if row["model"] == "popularity")

    assert [hit_rate("", ""), hit_rate("NA   7 ", "NA   new ")] == [1, 0.5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("teachers", "teacher", "unknown key 'teacher'"),
        ("users = 60", "user = 60", "unknown key 'datasets.shop.user'"),
        ("trials = 2", "trials = ", "not valid TOML in UTF-8: Invalid value (at line 5"),
        ("trials = 2", "trials = 3", "efm has only 2 to try"),
        ("trials = 2", "trials = 1", "lists several values, but `trials` is 1"),
        ("users = 60", "build = { valid = 0 }", "no validation rows to tune on"),
        ("ham = {", "sam = { epocs = 1 }\nham = {", "unknown sam setting 'epocs'"),
        ("datasets.shop", "datasets.mine", "'mine' needs a `source`"),
        ("[3, 4]", "[3, -4]", "`seeds.1` is not valid"),
        ('"prince"', '"prince", "efm"', "'efm' does not fit as the explainer"),
        (', "prince"', "", "cafe has paths as reasons; add an explainer"),
        ("datasets.shop", 'datasets."../up"', "may hold only letters"),
        ("users = 60", "source = 'nowhere'", "does not exist"),
        ("users = 60", "build = { tset = 1 }", "unknown datasets.shop.build setting 'tset'"),
        ("500.0, 0.5", "0.5, -1", "l2=-1 is not valid"),
        ("efm = { epochs", "efm = { l2", "under both `settings` and `search`"),
        ("ham = {", "hamm = {", "unknown trained model 'hamm'"),
        ("[settings]", "[datasets.bare]\nsource='bare'\n[settings]", "'bare': efm needs review"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_training(tmp_path, old, new, message):
    write(tmp_path / "bare", interactions=TINY["interactions"])
    (tmp_path / "plan.toml").write_text(PLAN.replace(old, new), encoding="utf-8-sig")
    result = run("experiment", tmp_path / "plan.toml", "-w", tmp_path / "w")
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert "Training" not in result.stderr


@pytest.mark.parametrize("name", [name for name, entry in MODELS.items() if entry.settings])
def test_every_model_has_settings_to_try_starting_with_its_defaults(name):
    assert candidates(name, {}, None, 8)[0] == MODELS[name].settings_class()


def test_names_stay_text_in_markdown_and_spreadsheets():
    names = ["=1+1", " @SUM(A1)", "a|b\n<img src=x> [c](http://d)"]
    rows = [{"item": name, "fall": -1.5} for name in names]
    hostile = Table("Cases", "", rows, ["item"], [[name] for name in names])
    assert csv(hostile).splitlines()[1:3] == ["'=1+1,-1.5", "' @SUM(A1),-1.5"]
    assert r"| a\|b \<img src=x\> \[c\](http\://d) |" in markdown(hostile).splitlines()


def test_a_teacher_that_reads_only_interactions_gets_a_table_of_past_items(tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text("teachers=['ease']\nexplainers=['past']\nusers=40\n[datasets.shop]")
    rows = kgxai.experiment(plan, workspace=tmp_path / "w").tables["past-items"].rows
    deletion = {row["model"]: row for row in rows if row["metric"] == "deletion"}
    assert deletion["occlusion"]["mean"] <= deletion["past"]["mean"] < deletion["random"]["mean"]
