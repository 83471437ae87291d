"""Dislikes that are stored: what honours them, what they survive, and what they leave alone."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pytest

import kgxai
from kgxai.graphs import Node
from kgxai.workflows.feedback.store import Dislike, FeedbackStore
from kgxai.workflows.wording import inner_nodes
from kgxai.workflows.workspace import Workspace
from tests.helpers import TINY, run, run_json, write

HIDDEN = Dislike(0, "u001", "p001", "", "item", 20, [], True, "pgpr", "2027-01-01")


def listed(workspace, user="u001", **options):
    return [row.item for row in kgxai.recommend(user, workspace=workspace, **options)]


def dislike(workspace, user="u001", **options):
    """Store the first of the user's items that a mask can take out of the top 5."""
    for item in listed(workspace, user, top=5, teacher=options.get("teacher")):
        repair = kgxai.scrutinize_pair(
            user, item, top=5, apply=True, workspace=workspace, **options
        )
        if repair.stored:
            return repair
    raise AssertionError("nothing could be repaired")


@pytest.mark.parametrize("scope", ["item", "user"])
@pytest.mark.parametrize("teacher", ["pgpr", "a2cf"])
def test_recommend_and_explain_honour_a_dislike_until_it_is_undone(copied, teacher, scope):
    names = {"teacher": teacher, "by": "raw", "workspace": copied}
    everyone = list(kgxai.recommend_all(teacher=teacher, top=5, workspace=copied))
    repair = dislike(user="u003", scope=scope, **names)

    after, rows = [node.id for node in repair.after], kgxai.explain("u003", top=5, **names)
    assert listed(copied, "u003", teacher=teacher, top=5) == after == [row.item for row in rows]
    (row,) = kgxai.explain("u003", repair.item, verify=True, **names)
    assert row.rank == repair.rank_after > 5
    for shown in [row, *rows] if scope == "user" else [row]:
        assert not {n for r in shown.reasons for n in inner_nodes(r)} & set(repair.masked_nodes)
    now = list(kgxai.recommend_all(teacher=teacher, top=5, workspace=copied))
    assert [row.item for row in now if row.user == "u003"] == after
    assert {a.user for a, b in zip(now, everyone, strict=True) if a.item != b.item} == {"u003"}
    every = kgxai.explain_all(top=5, **names)
    assert [row.text for row in every if row.user == "u003"] == [row.text for row in rows]

    assert [d.masked_nodes for d in kgxai.undo_feedback(workspace=copied)] == [repair.masked_nodes]
    assert list(kgxai.recommend_all(teacher=teacher, top=5, workspace=copied)) == everyone


def test_a_dislike_given_twice_or_of_an_item_not_recommended_changes_nothing(copied, zoo):
    repair, file = dislike(copied), copied / "feedback.parquet"
    stored, graph = file.read_bytes(), zoo.graph
    owned = graph.ids["item"].ids[int(graph.history(graph.ids["user"].find(["u001"]))[1][0])]
    for item, message in [
        (repair.item, "already dislike it"),
        (listed(copied, top=200)[-1], "it is 200th, outside their top 20"),
        (owned, "they already have it"),
    ]:
        result = run(
            "scrutinize", "--user", "u001", "--item", item, "--apply", "--hide", "-w", copied
        )
        assert result.exit_code == 0
        assert message in result.stdout
        assert "Nothing was changed" in result.stdout
    assert file.read_bytes() == stored


def test_aspects_that_weigh_next_to_nothing_do_not_take_a_masked_ones_place(copied, shop):
    user, aspect = next(shop.tastes.query("type == 'aspect'")["id"].items())
    kgxai.distill("efm", probes=5, workspace=copied)
    rows = kgxai.explain(user, workspace=copied)
    assert all(r.weight > 0.02 * row.reasons[0].weight for row in rows for r in row.reasons)

    row = next(row for row in rows if row.reasons[0].aspect == aspect)
    nodes = [node for reason in row.reasons for node in inner_nodes(reason)]
    assert len(nodes) < 5
    stored = replace(HIDDEN, user=user, item=rows[-1].item, scope="user", masked_nodes=nodes)
    FeedbackStore(Workspace(copied)).add([stored])
    (after,) = kgxai.explain(user, row.item, workspace=copied)
    assert after.reasons == []
    assert "stored dislikes mask" in after.text


def test_an_item_that_no_set_takes_out_is_hidden_only_when_asked(copied):
    item = listed(copied)[0]
    pair = "--user", "u001", "--item", item, "-w", copied
    # The shop has 400 items, so no mask can take one out of the top 400.
    assert "Add --hide" in run("scrutinize", *pair, "--top", 400, "--apply").stdout
    assert run_json("feedback", "list", "-w", copied) == []
    assert "it is hidden" in run("scrutinize", *pair, "--top", 400, "--apply", "--hide").stdout
    assert item not in listed(copied, top=400) + listed(copied, teacher="popularity", top=400)
    assert run_json("explain", *pair)[0]["text"].startswith("Hidden")


def test_a_whole_list_of_dislikes_stays_out_although_each_makes_room_for_the_others(copied):
    gone = []
    for _ in range(8):
        gone.append(listed(copied, top=3)[0])
        kgxai.scrutinize_pair("u001", gone[-1], top=3, apply=True, hide=True, workspace=copied)
        assert not set(gone) & set(listed(copied, top=3))


def test_feedback_survives_retraining_and_another_teacher(copied):
    repair = dislike(copied)
    kgxai.train("pgpr", workspace=copied, seed=5, settings={"epochs": 1, "hidden": "16,16"})
    for teacher in ("pgpr", "transe", "popularity"):
        assert repair.item not in listed(copied, teacher=teacher, top=5)


def test_a_mask_follows_its_ids_into_a_rebuilt_graph_and_waits_for_those_that_are_gone(tmp_path):
    def rebuild(extra, aspect="zoom"):
        rows = [(f"u{n}", f"i{(n + d) % 9}") for n in range(9) for d in range(3)] + extra
        interactions = "user item split\n" + "\n".join(f"{u} {i} train" for u, i in rows)
        aspects = [f"{u} {i} {a} 1" for u, i in rows for a in (aspect, f"a{i}")]
        aspects = "user item aspect sentiment\n" + "\n".join(aspects)
        source = write(tmp_path / "data", interactions=interactions, aspects=aspects)
        kgxai.build_graph(source, workspace=where, force=True, settings={"valid": 0})

    def aspects_named(user):
        rows = kgxai.explain(user, teacher="efm", by="teacher", workspace=where)
        return {reason.aspect for row in rows for reason in row.reasons}

    where = tmp_path / "w"
    rebuild([])
    zoom = [Node("aspect", "zoom", "zoom"), Node("brand", "gone", "gone")]
    entry = replace(
        HIDDEN, user="u3", item="i0", scope="user", masked_nodes=zoom, hidden=False, top=1
    )
    FeedbackStore(Workspace(where)).add([entry, replace(entry, user="nobody")])
    rebuild([], aspect="lens")
    assert "lens" in aspects_named("u3")
    rebuild([("a", "b"), ("a", "i1")])  # every row number moves
    assert "zoom" in aspects_named("u2") - aspects_named("u3")
    assert len(kgxai.list_feedback(workspace=where)) == 2


def test_feedback_changes_no_figure_unless_asked(copied, zoo):
    options = {"by": "random", "users": 300, "ranked_users": 5, "teacher": "transe"}
    before = kgxai.evaluate(workspace=copied, **options)
    test = zoo.dataset.tables["test"]
    hidden = [replace(HIDDEN, user=u, item=i) for u, i in zip(test.user, test.item, strict=True)]
    FeedbackStore(Workspace(copied)).add(hidden)

    assert kgxai.evaluate(workspace=copied, **options) == before
    asked = kgxai.evaluate(workspace=copied, with_feedback=True, **options)
    assert asked.with_feedback.hr == 0 < asked.teacher.hr
    assert replace(asked, with_feedback=None) == before


def test_an_import_says_what_became_of_each_row_and_a_second_one_changes_nothing(copied, tmp_path):
    best, other = listed(copied, top=200), listed(copied, "u002")[0]
    file = tmp_path / "dislikes.csv"
    file.write_text(
        "Dislikes in May\nItem;User;Scope;why\n"
        f"{best[5]};u001;;\n{best[0]};u001;;\n\n{best[0]};u001;;\n{best[-1]};u001;;\n"
        f"{other};u002;USER;\n{other};nobody;;\nnothing;u001;item;\n"
    )
    command = "feedback", "import", file, "--top", 5, "--hide", "-w", copied
    result = run_json(*command)
    outcomes = {row["line"]: row["outcome"].replace("hidden", "repaired") for row in result["rows"]}
    # The sixth item enters the top 5 only once the first has left.
    assert outcomes == {
        **dict.fromkeys((3, 4, 8), "repaired"),
        **{6: "already_disliked", 7: "not_recommended", 9: "unknown_user", 10: "unknown_item"},
    }
    stored = run_json("feedback", "list", "-w", copied)
    assert [(d["number"], d["scope"]) for d in stored] == [(1, "item"), (2, "item"), (3, "user")]
    assert not {best[0], best[5]} & set(listed(copied, top=5))
    shown = run(*command).stdout
    assert "Stored 0 of 7" in shown
    assert "4 already disliked (lines 3, 4, 6, 8)" in shown
    assert run_json("feedback", "list", "-w", copied) == stored


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,product\nu001,p001\n", "no column is called 'item'"),
        ("user,item\nu001,p001\nu002,\n", "line 3: the empty item"),
        ("user,item,scope\nu001,p001,all\n", "line 2: scope 'all' must be one of item, user"),
        pytest.param("user,item\n" + "u001,p001\n" * 100_001, "at most 100,000", id="long"),
    ],
)
def test_a_bad_file_is_refused_whole(trained, tmp_path, content, message):
    (tmp_path / "bad.csv").write_text(content)
    assert message in run("feedback", "import", tmp_path / "bad.csv", "-w", trained).stderr
    assert not (trained / "feedback.parquet").exists()


@pytest.fixture
def small(tmp_path):
    kgxai.build_graph(write(tmp_path / "data", **TINY), workspace=tmp_path / "w")
    return tmp_path / "w"


def test_undo_takes_a_number_a_pair_a_user_or_the_last(small):
    pairs = [(user, item) for user in ("ann", "NA") for item in ("007", "7", "\x1b[2J")]
    FeedbackStore(Workspace(small)).add([replace(HIDDEN, user=u, item=i) for u, i in pairs])
    assert "\\x1b[2J" in run("feedback", "list", "--user", "NA", "-w", small).stdout
    for arguments, numbers in [
        ("2", [2]),
        ("--user NA --item 7", [5]),
        ("", [6]),
        ("--user ann", [1, 3]),
    ]:
        undone = run_json("feedback", "undo", *arguments.split(), "-w", small)
        assert [row["number"] for row in undone] == numbers
    assert [d.number for d in kgxai.list_feedback(workspace=small)] == [4]


def test_writers_at_the_same_time_lose_nothing_and_store_nothing_twice(small):
    def add(n):
        return FeedbackStore(Workspace(small)).add([replace(HIDDEN, item=str(n % 12))])

    with ThreadPoolExecutor(6) as pool:
        assert sum(map(len, pool.map(add, range(24)))) == 12
    assert [d.number for d in kgxai.list_feedback(workspace=small)] == list(range(1, 13))


def test_damage_anywhere_in_the_file_is_refused(small):
    entry = replace(HIDDEN, name="checksum " + "0" * 16, masked_nodes=[Node("brand", "7", "7")])
    stored, file = FeedbackStore(Workspace(small)).add([entry]), small / "feedback.parquet"
    assert kgxai.list_feedback(workspace=small) == stored
    assert pd.read_parquet(file)["item"].tolist() == ["p001"]
    whole = file.read_bytes()
    for place in range(0, len(whole), 23):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        with pytest.raises(kgxai.KgxaiError, match="is damaged"):
            kgxai.list_feedback(workspace=small)
    file.write_bytes(whole[:-9])
    assert "is damaged" in run("recommend", "--all", "--teacher", "popularity", "-w", small).stderr
