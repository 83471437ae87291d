"""The commands on the generated shop, and the JSON that scripts rely on."""

import json
import shlex
import subprocess
import sys

import pytest

import kgxai
from kgxai.baselines.random import RandomPaths
from tests.helpers import BRIEF, TINY, run, run_json, write


def test_build_graph_says_that_the_shop_is_generated(tmp_path):
    assert "the data is generated" in run("build-graph", "-w", tmp_path).stdout
    summary = run_json("build-graph", "-w", tmp_path)
    assert [summary[key] for key in ("users", "items", "aspects", "triples")] == [300, 400, 20, 800]
    assert set(summary["interactions"]) == {"train", "valid", "test"}


def test_explain_gives_ranked_rows_with_named_reasons(trained, shop):
    rows = run_json("explain", "--user", "u001", "--top", 7, "-w", trained)
    assert [row["rank"] for row in rows] == list(range(1, 8))
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    for row in rows:
        assert 1 <= len(row["reasons"]) <= 5
        best = row["reasons"][0]
        ends = [(node["type"], node["id"]) for node in (best["nodes"][0], best["nodes"][-1])]
        assert ends == [("user", "u001"), ("item", row["item"])]
        assert len(best["relations"]) == len(best["nodes"]) - 1
        assert row["text"].startswith("Because you")
        assert best["nodes"][1]["name"] in row["text"]
        assert row["name"] == shop.products.at[row["item"], "name"]

    (one,) = run_json("explain", "--user", "u001", "--item", rows[4]["item"], "-w", trained)
    assert (one["rank"], one["text"]) == (5, rows[4]["text"])


def test_explain_all_streams_the_same_rows_to_a_file(trained, tmp_path):
    common = "explain", "--all", "--top", 2, "--by", "random", "-w", trained
    assert run(*common, "--out", tmp_path / "all.jsonl").exit_code == 0
    rows = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    assert len(rows) == 600
    assert rows == run_json(*common)
    assert [file.name for file in tmp_path.iterdir()] == ["all.jsonl"]


def test_evaluate_puts_the_student_above_random_and_random_at_chance(trained):
    result = run_json("evaluate", "--ranked-users", 60, "-w", trained)
    student, random = result["explainers"]["kprn"], result["explainers"]["random"]
    for metric in ("ngld", "apc", "aio", "spearman", "ndcg"):
        assert student[metric] > random[metric], metric
    assert random["aio"] == pytest.approx(20 * 20 / 392, abs=0.45)
    assert random["spearman"] == pytest.approx(0, abs=0.03)
    assert result["teacher"]["hr"] > 3 * result["popularity"]["hr"]

    scrutiny = run_json("scrutinize", "--repaired-users", 2, "-w", trained)
    assert (scrutiny["apc"], scrutiny["random_apc"]) == (student["apc"], random["apc"])
    assert 300 * 2 < scrutiny["cases"] == result["cases"] < 300 * 3


def test_metrics_that_a_teacher_cannot_have_are_null(trained):
    result = run_json("evaluate", "--teacher", "transe", "--by", "random", "-w", trained)
    assert [result["explainers"]["random"][metric] for metric in ("ngld", "apc")] == [None, None]
    assert "n/a" in run("evaluate", "--teacher", "transe", "--by", "random", "-w", trained).stdout


def test_an_explainer_with_no_reasons_has_an_apc_of_exactly_zero(trained, monkeypatch):
    explain = RandomPaths.explain

    def nothing(self, users, items, k):
        reasons = explain(self, users, items, k)
        reasons.nodes.fill_(-1)
        return reasons

    monkeypatch.setattr(RandomPaths, "explain", nothing)
    result = kgxai.scrutinize(by="random", repaired_users=1, workspace=trained)
    assert (result.apc, result.fell, result.without_reason) == (0, 0, result.cases)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("explain --user u0001", "unknown user 'u0001'; the closest are 'u001'"),
        ("explain --user u001 --item x", "unknown item 'x'"),
        ("explain", "either --user"),
        ("explain --all --top 0", "`top` must be at least 1"),
        ("explain --all --out x.txt", "must end in .jsonl"),
        ("explain --all --by spam", "unknown explainer 'spam'; the closest are 'sam'"),
        ("distill --teacher pgrp --student kprn", "unknown teacher 'pgrp'; choose from a2cf"),
        ("distill --teacher kprn --student pgpr", "'kprn' does not fit as the teacher"),
        ("distill --teacher pgpr --student transe", "'transe' does not fit as the student"),
        ("distill --teacher pgpr --student kprn --set epohcs=1", "the closest are 'epochs'"),
        ("distill --teacher pgpr --student kprn --set epochs=-1", "greater than 0"),
        ("distill --teacher pgpr --student kprn --set pgpr.beam=1,2", "it needs more values"),
        ("train transe --set dim=99999999999", "less than or equal to 4096"),
        ("explain --user u001 --item Alder\\ Fan", "give that item's ID, 'p005'"),
        ("distill --teacher transe --student kprn --set pgpr.epochs=1", "choose from kprn, transe"),
        ("train pgpr --set epochs", "name=value"),
        ("train pgpr --seed -1", "the seed must be"),
        ("train kprn", "kgxai distill"),
        ("scrutinize --teacher transe", "a teacher that can be masked: efm, a2cf, pgpr, cafe"),
        ("scrutinize --user u001", "both --user and --item"),
        ("scrutinize --apply", "both --user and --item"),
        ("scrutinize --user u001 --item p001 --top 0", "`top` must be at least 1"),
        ("scrutinize --user u001 --item p001 --teacher transe", "add --hide"),
        ("scrutinize --user u001 --item p001 --by ham", "use --by kprn"),
        ("explain --user u001 --teacher transe --verify", "cannot be masked"),
        ("explain --user u001 --by ham --verify", "only paths can be masked in pgpr"),
        ("distill --teacher popularity --probes 5", "leave out --probes"),
        ("distill --teacher pgpr --student ham --probes 5", "use --student kprn"),
        ("distill --teacher pgpr --probes 5 --vanilla", "give --vanilla or --probes"),
        ("distill --teacher pgpr --student counter --probes 5", "has no probed form"),
        ("distill --teacher pgpr --probes 201", "less than or equal to 200"),
        ("recommend", "either --user"),
        ("feedback undo", "nothing was undone"),
        ("feedback undo --item p001", "give a dislike's number"),
        ("build-graph --set test=1.5", "a share below 1 or a whole number"),
    ],
)
def test_bad_input_gets_its_cause_and_fix(trained, arguments, message):
    result = run(*shlex.split(arguments), "-w", trained, "--json")
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["build-graph", "feedback import"])
def test_a_missing_table_ends_with_status_1(trained, command):
    result = run(*command.split(), "nowhere.csv", "-w", trained, "--json")
    assert result.exit_code == 1
    assert "nowhere.csv does not exist" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["build-graph", "scrutinize"])
def test_cuda_without_a_gpu_is_refused(trained, monkeypatch, command):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    result = run(command, "--device", "cuda", "-w", trained)
    assert result.exit_code == 2
    assert "use --device cpu" in result.stderr


def test_a_tiny_graph_with_hostile_names_runs_through_and_they_stay_text(tmp_path):
    names = "type id name \n item bag [bold]{0}\x1b[2J \n item 007 {verb}"
    kgxai.build_graph(write(tmp_path / "data", **TINY | {"names": names}), workspace=tmp_path / "w")
    kgxai.distill("pgpr", "kprn", workspace=tmp_path / "w", settings=BRIEF)

    for command in ("explain", "scrutinize"):
        shown = run(command, "--user", "ann", "--item", "bag", "-w", tmp_path / "w").stdout
        assert "[bold]{0}\\x1b[2J" in shown
        assert "Because you chose {verb}" in shown or command == "scrutinize"
    assert (
        "already has item 'lens'"
        in run("explain", "--user", "ann", "--item", "lens", "-w", tmp_path / "w").stderr
    )
    assert run_json("scrutinize", "-w", tmp_path / "w")["apc"] is None
    assert run_json("evaluate", "--by", "kprn-vanilla", "-w", tmp_path / "w")["teacher"]["hr"] == 1


def test_a_graph_without_paths_is_refused_before_training(tmp_path):
    source = write(tmp_path / "data", interactions="user item \n a x \n b y")
    kgxai.build_graph(source, workspace=tmp_path / "w")
    result = run("distill", "--teacher", "pgpr", "--student", "kprn", "-w", tmp_path / "w")
    assert "add triples or aspects" in result.stderr
    assert not (tmp_path / "w" / "models").exists()


def test_the_same_seed_gives_the_same_models(tmp_path):
    def fingerprint(name, seed):
        kgxai.build_graph(workspace=tmp_path / name)
        return kgxai.distill(
            "pgpr", "kprn", workspace=tmp_path / name, settings=BRIEF, seed=seed
        ).fingerprint

    assert fingerprint("a", 1) == fingerprint("b", 1) != fingerprint("c", 2)


def test_help_imports_nothing_heavy():
    code = (
        "import sys, kgxai.cli; print({'torch', 'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_explaining_one_user_loads_no_cluster_and_leaves_the_collector_on(trained):
    code = (
        "import gc, sys, kgxai.cli; kgxai.cli.main(sys.argv[1:], standalone_mode=False); "
        "unused = {'kgxai.workflows.shards.cluster', 'kgxai.text.models.ceer'}; "
        "print(unused & set(sys.modules), gc.isenabled(), gc.get_freeze_count() > 0)"
    )
    command = [sys.executable, "-c", code, "explain", "--user", "u001", "-w", trained]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "set() True True"


def test_objects_are_still_finalised_at_the_exit(trained):
    """Otherwise Triton prints a list of leaks, and a teacher's own objects never close."""
    code = (
        "import os, sys, kgxai.cli; kgxai.cli.main(sys.argv[1:], standalone_mode=False); "
        "sys.stdout.flush(); "
        "kept = type('Kept', (), {'__del__': lambda _, write=os.write: write(1, b'closed')})(); "
        "kept.itself = kept"
    )
    command = [sys.executable, "-c", code, "explain", "--user", "u001", "-w", trained]
    assert subprocess.check_output(command, text=True).endswith("closed")
