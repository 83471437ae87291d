"""Evaluating pairings of every kind, and what is said about them."""

import pandas as pd
import pytest

import kgxai
from kgxai.workflows.figures import Figures
from tests.helpers import TINY, run, run_json, write

REFERENCES = {"teacher", "occlusion", "popular", "shared", "raw", "random"}


@pytest.mark.parametrize(("teacher", "student"), [("efm", "ham"), ("a2cf", "sam")])
def test_an_aspect_student_stands_beside_all_references(everything, teacher, student):
    pair = "--teacher", teacher, "--by", student, "-w", everything
    result = run_json("evaluate", *pair)
    rows = result["explainers"]
    assert set(rows) == {student, *REFERENCES}
    assert rows["teacher"]["aao"] == rows["occlusion"]["apc_share"] == 1
    assert rows["random"]["aao"] == pytest.approx(5 / 20, abs=0.01)
    assert rows["random"]["hr"] == pytest.approx(result["chance"]["hr"], abs=0.03)
    assert rows[student]["apc_share"] == rows[student]["apc"] / rows["occlusion"]["apc"] > 0.7
    low, high = rows[student]["intervals"]["apc"]
    assert rows["random"]["apc"] < low < rows[student]["apc"] < high
    assert rows[student]["p_values"]["random"]["apc"] < 1e-6
    assert [rows[student]["ngld"], rows["raw"]["aio"], rows["teacher"]["hr"]] == [None] * 3
    assert run_json("scrutinize", *pair)["apc"] == pytest.approx(rows[student]["apc"])


def test_a_path_teacher_gets_the_path_metrics_for_every_baseline(everything):
    by = ["kprn", "prince", "counter"]
    result = kgxai.evaluate("cafe", by, users=100, ranked_users=20, workspace=everything)
    assert set(result.explainers) == {*by, *REFERENCES}
    own, shared = result.explainers.pop("teacher"), result.explainers.pop("shared")
    assert (own.ngld, own.exact_match, own.same_metapath) == (1, 1, 1)
    assert (shared.aao, shared.ngld, shared.apc, shared.coverage) == (None,) * 4
    for row in result.explainers.values():
        assert row.aao is None
        assert 0 < row.exact_match <= row.same_metapath <= 1
        assert row.apc_share <= 1


def test_reasons_of_another_kind_are_rated_by_fidelity_alone(everything):
    row = kgxai.evaluate("pgpr", "ham", users=50, workspace=everything).explainers["ham"]
    assert (row.aao, row.ngld, row.apc, row.apc_median, row.apc_share) == (None,) * 5
    assert row.aio > 2
    refused = run("scrutinize", "--teacher", "pgpr", "--by", "ham", "-w", everything)
    assert "only paths can be masked in pgpr; use --by kprn" in refused.stderr


def test_a_teacher_that_only_scores_has_no_ceilings(everything):
    result = kgxai.evaluate("transe", "sam", users=50, workspace=everything)
    assert result.kind == "aspects"
    assert result.explainers["occlusion"].coverage is None
    assert result.explainers["shared"].coverage > 0
    refused = run("explain", "--all", "--teacher", "transe", "--by", "teacher", "-w", everything)
    assert "only gives scores" in refused.stderr


def test_a_teacher_alone_gets_a_student_of_its_kind_and_aspects_read_as_sentences(everything, shop):
    user, aspect = next(shop.tastes.query("type == 'aspect'")["id"].items())
    rows = run_json("explain", "--user", user, "--teacher", "efm", "--top", 1, "-w", everything)
    assert rows[0]["reasons"][0]["aspect"] == aspect
    assert 0.5 < rows[0]["reasons"][0]["weight"] <= 1
    assert rows[0]["text"] == (
        f"Because of {aspect}: you wrote about it, and this item's reviews praise it."
    )
    pair = "--user", user, "--item", rows[0]["item"], "--teacher", "efm", "-w", everything
    repair = run_json("scrutinize", *pair, "--top", 1)
    assert [reason["aspect"] for reason in repair["masked"]] == [aspect]
    assert repair["rank_before"] == 1 < repair["rank_after"]
    assert aspect in run("scrutinize", *pair, "--top", 1).stdout
    assert aspect in run("explain", *pair).stdout


def test_users_without_aspects_get_no_reason_and_are_counted(zoo, everything):
    silent = set(range(300)) - set(zoo.graph.mentions["user"])
    user = zoo.graph.node(min(silent)).id
    rows = kgxai.explain(user, teacher="efm", by="ham", workspace=everything)
    assert {(row.text[:10], len(row.reasons)) for row in rows} == {("No reason:", 0)}
    result = kgxai.evaluate("efm", ["ham", "sam", "prince"], workspace=everything).explainers
    assert (
        result["prince"].users_without_reason == result["sam"].users_without_reason == len(silent)
    )
    assert result["prince"].without_reason == 20 * len(silent) < result["ham"].without_reason


@pytest.mark.parametrize(
    "command",
    [
        "train a2cf",
        "distill --teacher efm --student kprn",
        "distill --teacher pgpr --student ham",
        "distill --teacher pgpr --student sam --vanilla",
        "evaluate --by kprn --by ham",
        "explain --all --teacher transe --by shared",
    ],
)
def test_a_graph_without_aspects_is_refused_before_training(tmp_path, command):
    source = write(tmp_path / "data", interactions=TINY["interactions"], triples=TINY["triples"])
    kgxai.build_graph(source, workspace=tmp_path / "w")
    assert "add an aspects.tsv" in run(*command.split(), "-w", tmp_path / "w").stderr
    assert not (tmp_path / "w" / "models").exists()


@pytest.mark.parametrize("teacher", ["efm", "a2cf", "cafe"])
def test_every_explainer_runs_on_a_graph_too_small_to_fill_a_list(tmp_path, teacher):
    kgxai.build_graph(write(tmp_path / "data", **TINY), workspace=tmp_path / "w")
    by = ["ham", "sam", "ham-vanilla", "sam-vanilla", "prince", "counter"]
    options = [word for name in by for word in ("--by", name)]
    result = run_json("evaluate", "--teacher", teacher, *options, "-w", tmp_path / "w")
    assert result["teacher"]["hr"] == result["chance"]["hr"] == 1
    assert f"{teacher} ranks no better than chance" in result["findings"][0]


def test_findings_name_each_doubt_and_nothing_else():
    def findings(**changes):
        means = {"efm ndcg": 0.3, "popularity ndcg": 0.1, "chance ndcg": 0.01, "occlusion apc": 9}
        means |= {"ham aao": 0.5, "raw aao": 0.4, "popular aao": 0.3, "ham apc": 5, "raw apc": 4}
        means |= {name.replace("_", " "): mean for name, mean in changes.items()}
        rows = [
            (*key.split(), user, mean + (-1) ** (user + place) * 0.01, 1)
            for place, (key, mean) in enumerate(means.items())
            for user in range(20)
        ]
        table = pd.DataFrame(rows, columns=["model", "metric", "user", "sum", "count"])
        return Figures(table).findings("efm", ["ham", "raw", "popular", "occlusion"])

    assert findings() == []
    # A lead that is within the noise is no lead.
    assert findings(raw_aao=0.499) == ["On AAO, ham does no better than the reference raw."]
    assert findings(raw_apc=6) == ["On APC, ham does no better than the reference raw."]
    assert findings(efm_ndcg=0.1) == ["efm ranks no better than popularity."]
    assert "ranks no better than chance" in findings(efm_ndcg=0.01)[0]
    assert "efm hardly depends on the graph" in findings(occlusion_apc=0.06)[0]
