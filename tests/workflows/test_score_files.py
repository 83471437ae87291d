"""A file of scores or lists as the teacher."""

import numpy as np
import pandas as pd
import pytest
import torch

import kgxai
from kgxai.adapters.lists import _single_precision
from kgxai.errors import DataError, UsageError
from kgxai.graphs import ALL_ITEMS, Mask
from tests.helpers import run, run_json


@pytest.fixture(scope="module")
def lists(zoo):
    """EASE's top 30, with the last ten users missing and a list of two for u004."""
    rows = kgxai.recommend_all(teacher="ease", top=30, workspace=zoo.workspace.path)
    table = pd.DataFrame(map(vars, rows))[["user", "item", "rank", "score"]]
    return table[(table.user <= "u289") & ((table.user != "u004") | (table["rank"] <= 2))]


@pytest.fixture
def explained(copied, lists, tmp_path):
    lists.drop(columns="score").sample(frac=1, random_state=0).to_csv(
        tmp_path / "recs.csv", index=False
    )
    kgxai.distill(tmp_path / "recs.csv", workspace=copied)
    (tmp_path / "recs.csv").unlink()
    return copied


def items(rows):
    return [row.item for row in rows]


def test_the_files_lists_are_shown_as_they_are_and_nothing_else_is(explained, lists):
    shown = pd.DataFrame(map(vars, kgxai.recommend_all(top=50, workspace=explained)))
    columns = ["user", "item", "rank"]
    assert shown[columns].to_numpy().tolist() == lists[columns].to_numpy().tolist()
    rows = run_json("explain", "--user", "u004", "-w", explained)
    assert [row["rank"] for row in rows] == [1, 2]
    assert rows[0]["text"].startswith("Because you bought")
    assert "has no list" in run("explain", "--user", "u299", "-w", explained).stdout
    unlisted = lists[lists.user == "u001"].item.iloc[-1]
    with pytest.raises(UsageError, match="no score for this user"):
        kgxai.explain("u004", unlisted, workspace=explained)


def test_evaluate_gives_fidelity_over_the_listed_users_and_nothing_that_needs_a_mask(
    explained, lists
):
    result = run_json("evaluate", "-w", explained)
    student = result["explainers"]["past"]
    assert result["users"] == lists.user.nunique()
    assert student["aio"] > 14
    assert student["spearman"] > 0.4
    assert [student[name] for name in ("aao", "ngld", "apc", "pos")] == [None] * 4
    assert "AAO, nGLD and APC are unavailable" in run("evaluate", "-w", explained).stdout
    for command in (
        "scrutinize",
        "explain --all --verify",
        "distill --teacher recs.csv --probes 2",
    ):
        assert "cannot be masked" in run(*command.split(), "-w", explained).stderr


@pytest.mark.parametrize("student", ["past", "anchored", "ham", "kprn"])
def test_every_student_learns_from_lists_and_repairs_by_an_estimate(explained, student):
    brief = {"epochs": 2} if student != "past" else {}
    kgxai.distill("recs.csv", student, workspace=explained, settings=brief)
    scores = kgxai.evaluate(users=20, workspace=explained).explainers
    assert scores[student].aio > 3  # chance is 1
    repairer = kgxai.Repairer(kgxai.Models(explained))
    rows = kgxai.recommend("u001", top=10, workspace=explained)
    repair = next(r for row in rows if (r := repairer.repair("u001", row.item, top=10)).masked)
    assert (repair.outcome, repair.estimate, repair.rank_before < 6) == ("repaired", True, True)
    assert repair.rank_after > 10
    assert all(reason.estimate for reason in repair.masked)


@pytest.mark.parametrize(("top", "scope"), [(5, "item"), (5, "user"), (40, "item")])
def test_a_stored_estimate_gives_the_list_that_the_repair_showed(explained, top, scope):
    """The file lists 30 items, so leaving a top 40 is falling off its end."""
    asked = {"user": "u001", "top": top, "workspace": explained}
    before = items(kgxai.recommend(**asked))
    options = "--user", "u001", "--item", before[0], "--top", top, "--scope", scope, "-w", explained
    assert "This is an estimate by the student past" in run("scrutinize", *options).stdout
    repair = run_json("scrutinize", *options, "--apply")
    after = items(kgxai.recommend(**asked))
    assert after == [node["id"] for node in repair["after"]] == items(kgxai.explain(**asked))
    assert len(after) == min(top, 29)
    assert before[0] not in after
    if scope == "item":
        assert after[: len(before) - 1] == before[1:]
    kgxai.undo_feedback(workspace=explained)
    assert items(kgxai.recommend(**asked)) == before


def test_the_student_that_is_named_estimates_both_the_repair_and_the_list(explained):
    kgxai.distill("recs.csv", "ham", workspace=explained, settings={"epochs": 1})
    asked = {"by": "past", "top": 5, "workspace": explained}
    first = items(kgxai.explain("u001", **asked))[0]
    repair = kgxai.scrutinize_pair("u001", first, scope="user", apply=True, **asked)
    assert items(kgxai.explain("u001", **asked)) == [node.id for node in repair.after]
    assert kgxai.explain("u001", first, **asked)[0].rank == repair.rank_after


def test_an_estimate_with_an_idle_mask_keeps_the_files_own_scores(explained):
    models = kgxai.Models(explained)
    users = torch.tensor([1, 3, 299], device=models.device)
    estimate = models.steerable(*models.names(None, None))
    idle = Mask(users, torch.full_like(users, ALL_ITEMS), torch.zeros_like(users))
    wanted = models.teacher("recs.csv").score(users)
    assert torch.equal(estimate.masked(idle).score(users), wanted.clamp(min=torch.finfo().min))


def test_a_changed_file_trains_its_student_again_and_an_unchanged_one_does_not(
    copied, lists, tmp_path
):
    file = tmp_path / "my recs.parquet"
    lists.to_parquet(file)
    assert [kgxai.distill(file, workspace=copied).reused for _ in range(2)] == [False, True]
    lists[lists["rank"] > 1].to_parquet(file)
    assert not kgxai.distill(file, workspace=copied).reused
    assert (
        kgxai.recommend("u001", workspace=copied)[0].item
        == lists[lists.user == "u001"].item.iloc[1]
    )


def test_every_row_that_is_not_used_is_counted(copied, lists, models):
    had = models.graph.ids["item"].ids[int(models.graph.history(torch.tensor([0]))[1][0])]
    odd = [("ghost", "p001", 1.0), ("u001", "p999", 1.0), ("u001", "x", 0.5), ("u001", had, 9.0)]
    table = pd.concat(
        [lists.drop(columns="rank"), pd.DataFrame(odd, columns=["user", "item", "score"])]
    )
    table = table.rename(columns={"score": "p_click"})
    notes = kgxai.distill(table, columns={"score": "p_click"}, workspace=copied).notes
    assert notes[:4] == [
        "1 rows are left out, as their user is not in the graph (such as 'ghost').",
        "2 rows are left out, as their item is not in the graph (such as 'p999').",
        f"{300 - lists.user.nunique()} of the graph's users have no list in it.",
        "1 rows name an item that the user already has, and are not shown.",
    ]
    assert had not in items(kgxai.recommend("u001", workspace=copied))


def test_ids_that_match_nothing_are_an_error_with_one_from_each_side(copied, lists):
    with pytest.raises(DataError, match=r"no item .*such as '\d+'.* graph \(such as 'p00\d'\)"):
        kgxai.distill(lists.assign(item=lists["item"].str[1:]), workspace=copied)
    assert "is not a file" in run("distill", "--teacher", "nowhere/recs.csv", "-w", copied).stderr


def test_our_own_export_can_be_read_back_even_with_ids_like_formulas(tmp_path):
    table = pd.DataFrame({"user": list("aabbcc"), "item": ["-x", "=y", "-x", "@z", "=y", "w"]})
    options = {"workspace": tmp_path / "w"}
    kgxai.build_graph(table, settings={"test": 0, "valid": 0}, **options)
    run(
        "recommend", "--all", "--teacher", "ease", "--out", tmp_path / "r.csv", "-w", tmp_path / "w"
    )
    wanted = items(kgxai.recommend_all(teacher="ease", **options))
    assert items(kgxai.explain_all(teacher=tmp_path / "r.csv", **options)) == wanted


@pytest.mark.parametrize(
    "scores",
    [
        [1, 1 + 1e-12, 0.5, 0.5],
        1 - np.arange(40) * 1e-12,
        [-3, -3 - 1e-12, -3 + 1e-12, 2],
        [1e-60, 2e-60, 0],
    ],
)
def test_scores_keep_their_order_in_32_bits(scores):
    exact = np.array(scores, float)
    found = _single_precision(torch.zeros(len(exact)).long(), torch.tensor(exact)).numpy()
    assert np.isfinite(found).all()
    assert (np.sign(found[:, None] - found) == np.sign(exact[:, None] - exact)).all()


def test_two_files_of_one_name_are_two_teachers(copied, lists, tmp_path):
    for folder, rows in (("a", lists), ("b", lists[lists["rank"] > 1])):
        (tmp_path / folder).mkdir()
        rows.to_csv(tmp_path / folder / "out.csv", index=False)
    kgxai.distill(tmp_path / "a/out.csv", workspace=copied)
    first = items(kgxai.recommend("u001", workspace=copied))
    other = kgxai.recommend("u001", teacher=tmp_path / "b/out.csv", workspace=copied)
    assert items(other)[0] == first[1]
    assert items(kgxai.explain("u001", workspace=copied)) == first
    assert kgxai.distill(tmp_path / "a/out.csv", workspace=copied).reused
    assert kgxai.distill(tmp_path / "b/out.csv", workspace=copied).teacher == "out.csv (2)"
    assert items(kgxai.explain("u001", workspace=copied)) == items(other)


def test_a_files_column_names_are_remembered_when_it_changes(copied, lists, tmp_path):
    file, table = tmp_path / "p.csv", lists.drop(columns="rank").rename(columns={"score": "p"})
    table.to_csv(file, index=False)
    kgxai.distill(file, columns={"score": "p"}, workspace=copied)
    table[:3].to_csv(file, index=False)
    assert len(kgxai.recommend("u001", teacher=file, workspace=copied)) == 3


def test_the_same_ranking_for_everyone_gets_no_personal_reason(copied):
    rows = kgxai.recommend_all(teacher="popularity", workspace=copied)
    kgxai.distill(pd.DataFrame(map(vars, rows))[["user", "item", "rank"]], workspace=copied)
    assert not any(row.reasons for row in kgxai.explain_all(top=3, workspace=copied))


def test_with_nothing_held_out_all_but_accuracy_is_measured(lists, shop, tmp_path):
    options = "-w", tmp_path
    interactions = shop.source.interactions[["user", "item"]]
    kgxai.build_graph(interactions, settings={"test": 0, "valid": 0}, workspace=tmp_path)
    kgxai.distill(lists, workspace=tmp_path)
    result = run_json("evaluate", *options)
    assert result["teacher"]["hr"] is result["explainers"]["past"]["ndcg"] is None
    assert result["explainers"]["past"]["aio"] > 10
    rows = run_json("evaluate", "--teacher", "ease", "--users", 40, *options)["explainers"]
    assert rows["past"]["deletion"] < rows["random"]["deletion"]
    assert "nothing held out" in run("evaluate", *options).stdout
    repairs = run_json("scrutinize", "--teacher", "ease", "--users", 5, *options)["repairs"]
    assert (repairs["cases"], repairs["repair"]["ndcg_change"]) == (15, None)


def test_a_folder_of_parts_is_one_teacher(copied, lists, tmp_path):
    (folder := tmp_path / "recs").mkdir()
    for number, rows in enumerate((lists[:100], lists[100:])):
        rows.to_parquet(folder / f"part-{number}.parquet")
    kgxai.distill(folder, workspace=copied)
    assert items(kgxai.recommend_all(top=30, workspace=copied)) == lists["item"].tolist()


def test_ids_that_have_partly_changed_their_spelling_are_refused(copied, lists):
    table = lists.assign(user=lists.user.where(lists.user < "u100", lists.user.str.upper()))
    with pytest.raises(DataError, match=r"'U100' where the graph has 'u100'.*letter case"):
        kgxai.distill(table, workspace=copied)
