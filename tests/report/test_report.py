import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import kgxai
from kgxai.errors import UsageError
from kgxai.report.contents import stored_students
from kgxai.report.examples import Examples
from kgxai.report.file import MARK
from kgxai.report.verdict import UNKNOWN
from kgxai.report.write import written
from kgxai.workflows.measure import measure
from tests.helpers import BRIEF, TINY, Scores, run, run_json, write


def files(workspace):
    return {file: file.read_bytes() for file in workspace.rglob("*.*") if file.is_file()}


def test_the_teachers_own_reasons_are_trusted_and_random_ones_are_not(trained, tmp_path):
    options = "--by", "random", "--by", "teacher", "--users", 80
    found = run_json("report", *options, "-w", trained, "--out", tmp_path / "a.html")
    assert found["verdicts"] == {"random": "no", "teacher": "yes"}
    assert "No, these explanations should not be trusted." in Path(found["path"]).read_text()


def test_the_figures_are_those_of_evaluate(report, trained):
    plain = kgxai.evaluate(users=32, ranked_users=1, workspace=trained, device="cpu")
    for name in ("kprn", "random", "occlusion"):
        scores = plain.explainers[name]
        assert report.evaluation.explainers[name].apc == pytest.approx(scores.apc)
        assert sum(report.falls[name]) == plain.cases
        assert sum(report.falls[name][2:]) / plain.cases == pytest.approx(scores.fell)
    assert report.drivers.coverage["kprn"].mean == plain.explainers["kprn"].coverage
    assert "Measured on 32 of 300 users" in Path(report.path).read_text()


def test_probes_raise_the_curve(report):
    none, *_, most = report.curve.points
    assert (none.probes, most.probes) == (0, 20)
    assert most.read.apc_share.low > none.read.apc_share.mean
    assert most.unread.apc_share != most.read.apc_share


def test_the_examples_go_from_a_success_to_a_failure(report):
    examples = {example.role: example for example in report.examples}
    assert list(examples)[:4] == ["chosen", "success", "typical", "failure"]
    assert examples["chosen"].user.id == "u007"
    success, failure = (examples[r].explanation.reasons[0].effect for r in ("success", "failure"))
    assert success.rank_after - success.rank_before > 5
    assert failure.rank_after <= failure.rank_before
    assert "repaired" in {example.repair.outcome for example in report.examples if example.repair}


def test_examples_show_the_fall_that_they_were_chosen_for_and_a_repair(zoo):
    found = measure(zoo, "efm", ["anchored"], users=40, keep=True)
    shown = Examples(zoo, "efm", "anchored").all(found.cases, found.listed, [])
    effects = {e.role: e.explanation.reasons[0].effect for e in shown if e.explanation.reasons}
    assert effects["success"].rank_after > effects["success"].rank_before
    assert effects["failure"].rank_after <= effects["failure"].rank_before
    assert any(example.repair.masked for example in shown if example.repair)


def test_it_stores_nothing_ignores_dislikes_and_repeats_itself(hostile, tmp_path):
    workspace = shutil.copytree(hostile, tmp_path / "workspace")
    options = "report", "-w", workspace, "--out", tmp_path / "a.html", "--no-probes"
    first = run_json(*options)
    shown = first["examples"][0]["explanation"]
    kgxai.scrutinize_pair(shown["user"], shown["item"], hide=True, apply=True, workspace=workspace)
    before, second = files(workspace), run_json(*options)
    assert files(workspace) == before
    assert second["path"] == str(tmp_path / "a.html")
    assert second | {"making": None} == first | {"making": None}


def test_other_students_are_covered_unless_their_teacher_has_changed(hostile, tmp_path):
    workspace = shutil.copytree(hostile, tmp_path / "workspace")
    brief = {"epochs": 1, "ham.epochs": 1, "rounds": 1}
    kgxai.distill("efm", "ham", probes=2, settings=brief, workspace=workspace)
    found = kgxai.write_report(tmp_path / "a.html", probes=False, workspace=workspace)
    assert list(found.verdicts) == ["ham-probed", "anchored", "ham"]
    assert "The stored student ham-probed" in Path(found.path).read_text()
    other = kgxai.write_report(found.path, teacher="popularity", workspace=workspace)
    assert other.by == "ham"
    assert kgxai.Models(workspace).names("transe", None) == ("transe", "ham")
    kgxai.train("efm", settings={"epochs": 1}, workspace=workspace)
    assert stored_students(kgxai.Models(workspace), "efm", "aspects") == []


def test_a_file_of_scores_cannot_be_checked(copied, tmp_path):
    rows = pd.DataFrame(map(vars, kgxai.recommend_all(teacher="ease", workspace=copied)))
    rows = rows[rows["user"] <= "u060"]
    rows[["user", "item", "score"]].to_csv(scores := tmp_path / "recs.csv", index=False)
    found = kgxai.write_report(tmp_path / "a.html", teacher=scores, users=30, workspace=copied)
    assert found.verdict.answer == UNKNOWN
    assert (found.falls, found.curve, found.repairs) == ({}, None, None)
    assert {example.role for example in found.examples} <= {"random", "unexplained"}
    page = Path(found.path).read_text()
    assert "This is an estimate by the student past" in page
    assert str(tmp_path) not in page
    assert "30 of 60 users" in page
    assert "nothing to 240 other users" in page


def test_a_teacher_without_reasons_is_judged_by_removal(copied, tmp_path):
    found = kgxai.write_report(
        tmp_path / "a.html", teacher="ease", users=40, probes=False, workspace=copied
    )
    answers = {check.name: check.answer for check in found.verdict.checks}
    assert (answers["likeness"], answers["removal"]) == (UNKNOWN, "yes")
    assert found.drivers.past_items
    assert not found.drivers.no_fact


@pytest.mark.parametrize(
    ("teacher", "by"),
    [("pgpr", ()), ("ease", "occlusion"), ("efm", "kprn"), ("biased-mean", ()), (Scores, ())],
)
def test_two_users_are_too_few_for_any_teacher(teacher, by, tmp_path):
    workspace = tmp_path / "workspace"
    kgxai.build_graph(write(tmp_path / "tiny", **TINY), workspace=workspace)
    if teacher == "pgpr":
        kgxai.distill("pgpr", workspace=workspace, settings=BRIEF)
    given = Scores(torch.arange(8.0).view(2, 4)) if teacher is Scores else teacher
    found = kgxai.write_report(tmp_path / "a.html", teacher=given, by=by, workspace=workspace)
    assert found.verdict.answer == UNKNOWN
    assert found.verdict.headline in Path(found.path).read_text()


def test_reasons_are_measured_with_nothing_held_out(tmp_path):
    workspace = tmp_path / "workspace"
    kgxai.build_graph(workspace=workspace, settings={"test": 0, "valid": 0})
    kgxai.train("efm", workspace=workspace, settings={"epochs": 2})
    found = kgxai.write_report(
        tmp_path / "a.html", teacher="efm", by="teacher", users=30, workspace=workspace
    )
    answers = {check.name: check.answer for check in found.verdict.checks}
    assert (answers["likeness"], answers["accuracy"]) == ("yes", UNKNOWN)
    assert found.evaluation.cases == 90


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ratings.csv", "must end in .html"),
        ("index.html", "is not a kgxai report"),
        ("link.html", "is not a kgxai report"),
        ("folder.html", "is a folder"),
        ("missing/a.html", "folder that does not exist"),
        ("x" * 300 + ".html", "cannot be written"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_path_is_refused_before_the_workspace_is_opened(name, cause, tmp_path):
    for own in ("ratings.csv", "index.html"):
        (tmp_path / own).write_text("mine")
    (tmp_path / "link.html").symlink_to("ratings.csv")
    (tmp_path / "folder.html").mkdir()
    before = files(tmp_path)
    result = run("report", "--out", tmp_path / name, "-w", tmp_path / "none")
    assert (result.exit_code, files(tmp_path)) == (2, before)
    assert cause in result.stderr


def test_a_failed_write_leaves_the_earlier_report(report, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (out := tmp_path / "a.html").write_text(MARK)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space left"):
        written(report, out)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(out, MARK)]


def test_an_unknown_example_is_refused_before_any_training(copied, tmp_path):
    before = files(copied)
    with pytest.raises(UsageError, match="unknown user 'nobody'"):
        kgxai.write_report(tmp_path / "a.html", teacher="efm", examples="nobody", workspace=copied)
    assert files(copied) == before
