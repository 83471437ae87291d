"""A Python model as the teacher, and what works for one that reads only interactions."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kgxai
from kgxai.errors import UsageError
from kgxai.testing import check_teacher
from tests.helpers import run, run_json, write

EXAMPLE, CHECKS = re.findall(
    r"```python\n(.*?)```",
    (Path(__file__).parents[2] / "docs/model.md").read_text(encoding="utf-8"),
    re.DOTALL,
)


@pytest.fixture
def project(copied, tmp_path, monkeypatch):
    """A folder with the manual's example and a workspace."""
    (tmp_path / "my_module.py").write_text(EXAMPLE + "\nprint('chatter')\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield copied.rename(tmp_path / "kgxai-workspace")
    sys.modules.pop("my_module", None)


class Table:
    def __init__(self, scores, **ids):
        self.scores = scores
        vars(self).update(ids)

    def score(self, users):
        return self.scores[users]


def test_the_manuals_example_is_explained_verified_and_repaired(project, monkeypatch):
    assert len(EXAMPLE.splitlines()) <= 20
    exec(CHECKS, {})
    assert (
        run_json("distill", "--teacher", "my_module:factory", "--probes", 20)["teacher"]
        == "my_module:factory"
    )
    monkeypatch.chdir(project)  # where the module cannot be seen
    first = run_json("explain", "--user", "u001", "--verify", "-w", ".")[0]
    assert first["reasons"][0]["effect"]["score_change"] < 0
    assert first["reasons"][0]["nodes"][1]["id"] == first["reasons"][0]["past_item"]
    repair = run_json("scrutinize", "--user", "u001", "--item", first["item"], "--apply", "-w", ".")
    assert (repair["outcome"], repair["estimate"]) == ("repaired", False)
    listed = [
        row["item"] for row in run_json("recommend", "--user", "u001", "--top", 400, "-w", ".")
    ]
    assert listed.index(first["item"]) + 1 == repair["rank_after"] > 20

    rows = run_json("evaluate", "--users", 60, "-w", ".")["explainers"]
    for metric in ("pos", "cdcg", "deletion"):
        assert rows["past-probed"][metric] == pytest.approx(rows["occlusion"][metric], abs=0.02)
        assert rows["past-probed"][metric] < rows["similar"][metric] < rows["random"][metric]
    assert rows["past-probed"]["insertion"] > rows["random"]["insertion"]


def test_a_workspace_from_elsewhere_imports_no_code_until_it_is_named(project, tmp_path):
    kgxai.distill("my_module:factory")
    sent = shutil.copytree(project, tmp_path / "sent")
    del sys.modules["my_module"]
    assert "add --teacher my_module:factory" in run("explain", "--all", "-w", sent).stderr
    assert "my_module" not in sys.modules
    assert kgxai.distill("my_module:factory", workspace=sent).reused
    assert len(kgxai.explain("u001", workspace=sent)) == 20


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", "AttributeError"),
        ("def factory():\n    return 1 / 0", "ZeroDivisionError at .*my_module.py, line 2"),
        ("import sys\nsys.exit(0)", "SystemExit"),
        ("factory = 3", "no method `score"),
        (
            "class factory:\n    def score(self, u): return [[1.0] * 7] * len(u)",
            r"shape \(\d+, 7\)",
        ),
        ("class factory:\n    def score(self, u): return [[float('nan')] * 400] * len(u)", "NaN"),
        ("class factory:\n    item_ids, score = [1, 2], 0", "such as '1'.*such as 'p00"),
        ("class factory:\n    item_ids, score = ['p001', 'p001'], 0", "'p001' twice"),
    ],
)
def test_a_faulty_model_gets_a_message_with_the_cause(project, code, message):
    Path("my_module.py").write_text(code)
    result = run("distill", "--teacher", "my_module:factory")
    assert result.exit_code == 2
    assert re.search(message, result.stderr)


def test_an_object_keeps_its_own_ids_and_what_it_does_not_know_is_not_recommended(copied):
    scores = np.array([[3.0, 9.0, 1.0, 2.0], [1.0, 9.0, 2.0, -np.inf]])
    model = Table(scores, user_ids=["u002", "u001"], item_ids=["p390", "gone", "p010", "p200"])
    notes = kgxai.distill(model, workspace=copied).notes
    assert "1 of its items are not in the graph." in notes
    rows = [(r.user, r.item, r.score) for r in kgxai.recommend_all(workspace=copied)]
    assert rows == [
        ("u001", "p010", 2),
        ("u001", "p390", 1),
        ("u002", "p390", 3),
        ("u002", "p200", 2),
        ("u002", "p010", 1),
    ]
    assert [row.item for row in kgxai.explain("u001", workspace=copied)] == ["p010", "p390"]


def test_a_student_is_reused_for_the_same_scores_and_never_for_others(copied):
    scores = torch.rand(300, 400, generator=torch.Generator().manual_seed(0))
    versions = scores, scores * (1 + 1e-6), scores.flip(1), 1e4 + scores.flip(0), 1e4 + scores**2
    reused = [kgxai.distill(Table(v), workspace=copied).reused for v in versions]
    assert reused == [False, True, False, False, False]


def test_a_model_with_only_score_and_masked_changes_as_the_teacher_that_it_wraps(copied):
    models = kgxai.Models(copied, device="cpu")
    efm = models.teacher("efm")
    plain = type(
        "Plain", (), {"score": lambda _, u: efm.score(u), "masked": lambda _, m: efm.masked(m)}
    )()
    users, items = torch.tensor([[4, 4, 9], [1, 2, 3]], device=models.device)
    hidden = efm.explain(users, items, 2).interior
    found = models.teacher(plain).score_change(users, items, hidden)
    assert found.min() < 0
    torch.testing.assert_close(found, efm.score_change(users, items, hidden), atol=1e-5, rtol=1e-3)


class Drifting(Table):
    def score(self, users):
        return torch.rand(len(users), 400)


class Batched(Table):
    def score(self, users):
        return self.scores[users.sort().values]


class Deaf(Table):
    def score_histories(self, histories):
        return np.ones(histories.shape)


SCORES = torch.rand(300, 400, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        (Drifting(SCORES), "two calls gave different"),
        (Batched(SCORES), "who else is in the batch"),
        (Deaf(SCORES), "stay the same when past items are removed"),
        (lambda: Table(torch.rand(300, 400)), "fix its seed"),
        (Table(SCORES - torch.inf), "scores no new item"),
    ],
)
def test_the_contract_names_each_fault(trained, teacher, message):
    with pytest.raises(AssertionError, match=message):
        check_teacher(teacher, trained)


@pytest.mark.parametrize("by", ["anchored", "kprn"])
def test_aspects_and_paths_are_probed_verified_and_repaired_in_an_interaction_model(copied, by):
    settings = {"probed_users": 30, f"{by}.epochs": 2}
    assert kgxai.distill("ease", by, probes=4, workspace=copied, settings=settings).training.queries
    first = kgxai.explain("u001", top=1, verify=True, workspace=copied)[0]
    assert first.reasons[0].effect.score_change < 0
    repair = kgxai.scrutinize_pair("u001", first.item, top=5, workspace=copied)
    assert repair.rank_after > 5
    assert repair.removed
    rows = kgxai.evaluate(users=20, workspace=copied).explainers
    assert rows["occlusion"].deletion <= rows[f"{by}-probed"].deletion < 0.95
    assert rows[f"{by}-probed"].apc_share is None  # its masks are larger than occlusion's


def test_one_fact_repairs_what_five_past_items_cannot(tmp_path):
    fans = [f"ann a{n} train" for n in range(8)] + ["ann b0 train"]
    others = [f"u{n} {kind}{m} train" for n in range(3) for kind in "ab"[n // 2] for m in range(9)]
    facts = [f"item {kind}{n} genre genre {kind}" for kind in "ab" for n in range(9)]
    tables = {
        "interactions": "\n".join(["user item split", *fans, *others]),
        "triples": "\n".join(["head_type head relation tail_type tail", *facts]),
    }
    options = {"workspace": tmp_path / "w"}
    kgxai.build_graph(write(tmp_path / "data", **tables), settings={"valid": 0}, **options)
    repair = kgxai.scrutinize_pair("ann", "a8", teacher="ease", top=1, **options)
    assert [(node.type, node.id) for node in repair.masked_nodes] == [("genre", "a")]
    assert len(repair.removed) == 8
    shown = run(
        "scrutinize",
        "--user",
        "ann",
        "--item",
        "a8",
        "--teacher",
        "ease",
        "--top",
        1,
        "-w",
        tmp_path / "w",
    )
    assert "out of their history: a0, a1, a2 and 5 more" in shown.stdout


def test_a_visitor_gets_new_items_and_reasons_from_their_own_history(everything):
    options = "--teacher", "ease", "--by", "past", "-w", everything
    rows = run_json("explain", "--history", "p001, p002,p001", "--top", 400, "--verify", *options)
    assert len({row["item"] for row in rows} - {"p001", "p002"}) == len(rows) == 398
    assert {row["user"] for row in rows} == {rows[0]["reasons"][0]["nodes"][0]["id"]} == {"visitor"}
    assert {reason["past_item"] for row in rows for reason in row["reasons"]} == {"p001", "p002"}
    assert rows[0]["reasons"][0]["effect"]["rank_after"] > 1
    assert "unknown item 'p0001'" in run("explain", "--history", "p0001", *options).stderr
    with pytest.raises(UsageError, match="cannot serve a visitor"):
        kgxai.explain(history=["p001"], teacher="pgpr", workspace=everything)
    with pytest.raises(UsageError, match="use --by past"):
        kgxai.explain(history=["p001"], teacher="ease", by="kprn", workspace=everything)


def test_files_of_one_name_are_imported_by_their_paths(project):
    for folder, item in (("a", 5), ("b", 9)):
        Path(folder).mkdir()
        Path(folder, "random.py").write_text(
            "import torch\nclass M:\n    def score(self, u):\n"
            f"        return torch.eye(400)[{item}].expand(len(u), -1)\n"
        )
    kgxai.distill("a/random.py:M")
    assert kgxai.recommend("u001", teacher="b/random.py:M")[0].item == "p010"
    assert kgxai.recommend("u001")[0].item == "p006"
    kgxai.distill("b/random.py:M")
    assert kgxai.recommend("u001")[0].item == "p010"
    with pytest.raises(UsageError, match="does not exist"):
        kgxai.distill("c/random.py:M")


def test_saturated_probabilities_keep_their_order(copied):
    logits = 17 + 5 * SCORES.double()
    lists = [
        [row.item for row in kgxai.recommend("u001", teacher=Table(scores), workspace=copied)]
        for scores in (logits, logits.sigmoid())
    ]
    assert lists[0] == lists[1]


class Averaging(Table):
    def score_histories(self, histories):
        return histories @ self.weights / histories.sum(1).A


def test_a_changed_fold_in_is_probed_again_and_may_have_no_answer_for_no_history(copied):
    weights = np.random.default_rng(0).random((400, 400))
    versions = [Averaging(SCORES, weights=w) for w in (weights, weights, weights.T)]
    options = {"probes": 2, "settings": {"probed_users": 20}, "workspace": copied}
    assert [kgxai.distill(v, **options).reused for v in versions] == [False, True, False]
    row = kgxai.explain(history=["p001"], top=1, by="occlusion", workspace=copied)[0]
    assert row.reasons[0].past_item == "p001"


def test_a_graph_with_nothing_left_to_recommend_cannot_be_probed(tmp_path):
    data = write(tmp_path / "data", interactions="user item\na x\nb x\nb y")
    kgxai.build_graph(data, workspace=tmp_path / "w")
    result = run("distill", "--teacher", "ease", "--probes", 3, "-w", tmp_path / "w")
    assert "nothing can be probed" in result.stderr
