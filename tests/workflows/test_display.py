"""The shared drawings, and results in a notebook."""

import copy
import json
import re
from dataclasses import replace
from itertools import combinations, islice

import pandas as pd
import pytest
from pydantic import TypeAdapter

import kgxai
from kgxai.graphs import Node
from kgxai.workflows.display import pieces
from kgxai.workflows.display.drawing import draw
from kgxai.workflows.display.plain import to_json
from kgxai.workflows.display.templates import stylesheet
from kgxai.workflows.experiments.run import Experiment
from kgxai.workflows.experiments.tables import Table
from kgxai.workflows.explain import Explanation, Explanations, ReviewExplanation
from kgxai.workflows.repair.pair import Repair
from kgxai.workflows.wording import Effect, PathReason
from kgxai.workflows.workspace import Workspace
from tests.helpers import TINY, write

ANN, BOB, ACME = Node("user", "ann", "ann"), Node("user", "bob", "bob"), Node("brand", "a", "Acme")
LENS, BAG, TRIPOD = (Node("item", name[0], name) for name in ("Lens", "Bag", "Tripod"))
ZOOM = Node("aspect", "zoom", "zoom")
PATHS = [
    PathReason([ANN, LENS, ACME, BAG], ["interact", "madeBy", "rev_madeBy"], 0.5, "By brand."),
    PathReason([ANN, ZOOM, BAG], ["mentions", "rev_described_by"], 0.2, "By aspect."),
    PathReason([ANN, LENS, BOB, BAG], ["interact", "rev_interact", "interact"], 0.1, "By Bob."),
]
WHY = Explanation("ann", "B", "Bag", 1, 2.5, "By brand.", PATHS)
BARE = Explanation("ann", "T", "Tripod", 2, 1.5, "No reason.", [])
REPAIR = Repair(
    *("ann", "B", "Bag", "repaired", 1, 9, PATHS[:1], [ACME], [BAG, LENS], [LENS, TRIPOD]),
    *("pgpr", "kprn", "item", 2, 8.0),
)


def words(html):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", " ", str(html)).split())


def test_paths_merge_where_they_meet_and_their_shares_add_up():
    boxes = draw(PATHS, "bought", tall=False).boxes
    nodes = {box.text: box for box in boxes if box.role != "label"}
    assert [box.text for box in boxes].count("Lens") == 1
    assert nodes["Lens"].weight == pytest.approx(0.6)
    assert nodes["ann"].x < nodes["Lens"].x < nodes["Acme"].x == nodes["bob"].x < nodes["Bag"].x
    shares = {(box.text, box.caption) for box in boxes if box.role == "label" and box.caption}
    assert shares == {("made by", "50%"), ("reviewed for", "20%"), ("bought", "10%")}


def test_an_arrow_points_the_way_that_its_relation_reads():
    drawing = draw(PATHS[:1], "bought", tall=False)
    lens, acme = (box for box in drawing.boxes if box.text in ("Lens", "Acme"))
    tips = [float(edge.arrow[1:].split()[0]) for edge in drawing.edges]
    # Both items are made by Acme, so two arrows end at it, one from each side.
    ends = [lens.x - lens.width / 2, acme.x - acme.width / 2, acme.x + acme.width / 2]
    assert tips == pytest.approx(ends, abs=0.51)


@pytest.mark.parametrize(("width", "shape"), [(1000, "kx-wide"), (375, "kx-tall")])
def test_odd_names_stay_text_and_fit_their_boxes(page, width, shape):
    names = [
        "<script>document.title=1</script>{{7*7}}",
        "WM" * 200,
        "長い名前" * 9,
        "a\u202eb $1 $2",
    ]
    odd = [Node(name, name, name) for name in names]
    paths = [
        PathReason([ANN, odd[n], odd[n + 1], BAG], [names[n], "rev_" + names[0], "x"], 0.3, name)
        for n, name in enumerate(names[:3])
    ]
    why = replace(WHY, name=names[3], reasons=paths)
    repair = replace(REPAIR, name=names[0], before=odd[:2], after=odd[2:])
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content("<!doctype html>" + why._repr_html_() + repair._repr_html_())
    text = page.inner_text("body")
    assert names[0] in text
    assert "a\\u202eb" in text
    assert page.locator("script, [id]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("svg:visible").get_attribute("class") == shape
    groups = page.locator("svg:visible g").evaluate_all(
        "all => all.map(g => [...g.querySelectorAll('rect, text')].map("
        "part => part.getBoundingClientRect().toJSON()))"
    )
    assert len(groups) == 17
    for box, *lines in groups:
        assert all(box["left"] <= n["left"] and n["right"] <= box["right"] for n in lines)
        assert min(line["height"] for line in lines) > 10
    for (a, *_), (b, *_) in combinations(groups, 2):
        assert any(a[x] <= b[y] or b[x] <= a[y] for x, y in [("right", "left"), ("bottom", "top")])


def test_without_its_styles_a_card_shows_sentences_and_no_drawing(page):
    stripped = "<style>.*?</style>| hidden(?!=)"  # as Jupyter does to an untrusted notebook
    page.set_content(re.sub(stripped, "", Explanations([WHY, BARE])._repr_html_()))
    text = page.inner_text("body")
    assert all(sentence in text for sentence in ("By brand.", "By Bob.", "No reason."))
    assert "made by" not in text


def test_no_rule_reaches_outside_the_card():
    rules = re.sub(r"\([^)]*\)", "", stylesheet("notebook"))
    selectors = [s.strip() for own in re.findall(r"([^{}]+)\{", rules) for s in own.split(",")]
    assert {re.split(r"(?<=.)[ .]", s)[0] for s in selectors} == {".kgxai", "@container"}


def test_generated_sentences_and_tested_reasons_are_marked():
    tested = replace(PATHS[0], estimate=False, effect=Effect(1, 7, -0.5, "It falls."))
    fields = vars(WHY) | {"text": "great bag", "reasons": [tested]}
    row = ReviewExplanation(**fields, generated=True, fallback=None)
    assert "generated great bag" in words(pieces.reasons(row))
    assert "By brand. tested It falls." in words(pieces.reasons(row))
    assert "generated" not in words(pieces.reasons(replace(row, generated=False)))
    columns = ["text", "generated_text", "estimate", "rank_after"]
    assert row.to_frame()[columns].to_numpy().tolist() == [["By brand.", "great bag", False, 7]]


def test_a_repair_shows_what_left_entered_and_moved():
    assert words(pieces.repair(REPAIR)) == (
        "masked brand Acme By brand. It falls from 1st to 9th. "
        "Before 1 Bag disliked 2 Lens After 1 Lens up 1 2 Tripod enters"
    )
    table = REPAIR.to_frame()[["name", "disliked", "rank_before", "rank_after"]].fillna(0)
    expected = [["Bag", True, 1, 9], ["Lens", False, 2, 1], ["Tripod", False, 0, 2]]
    assert table.to_numpy().tolist() == expected


def test_intervals_share_an_axis_that_includes_zero():
    rows = [("mine", 2, 1, 3), ("random", -1, None, None, "reference"), ("undefined", None)]
    html = pieces.intervals([pieces.Estimate(*row) for row in rows], ".1f")
    assert re.findall(r'kx-dot" style="left:([\d.]+)', html) == ["75.0", "0.0"]
    assert 'kx-whisker" style="left:50.0%;right:0.0%"' in html
    assert words(html) == "mine 2.0 1.0 to 3.0 random reference -1.0 undefined n/a"
    assert "0.000" in pieces.intervals([pieces.Estimate("zero", 0, 0, 0)])


def test_explanations_give_a_row_for_each_reason_and_for_each_item_without():
    rows = Explanations([WHY, BARE])
    table = rows.to_frame()
    assert table["name"].tolist() == ["Bag"] * 3 + ["Tripod"]
    assert table["reason"].tolist() == [1, 2, 3, pd.NA]
    assert table["path"][0] == "ann > Lens > Acme > Bag"
    assert table["text"][3] == "No reason."
    assert rows[:0].to_frame().dtypes.equals(table.dtypes)
    assert "Nothing is recommended" in rows[:0]._repr_html_()
    assert rows == [WHY, BARE]
    assert len((rows[1:] + rows.copy()).to_frame()) == 5


def test_a_long_list_is_cut_with_a_note(trained):
    rows = kgxai.recommend("u001", top=35, workspace=trained)
    shown = words(rows._repr_html_())
    assert [f"[{row.item}]" in shown for row in rows] == [True] * 30 + [False] * 5
    assert "The first 30 of 35" in shown
    assert rows.to_frame().to_dict("records") == list(map(vars, rows))
    assert "The first 20 of 21" in Explanations([BARE] * 21)._repr_html_()


def test_a_stream_gives_what_is_left_as_a_table(trained, models):
    stream = kgxai.recommend_all(top=2, workspace=trained)
    assert "to_frame()" in repr(stream)
    assert [row.rank for row in islice(stream, 3)] == [1, 2, 1]
    assert len(stream.to_frame()) == 2 * models.graph.num_users - 3


def test_quotations_reach_the_notebook_and_not_the_json(tmp_path):
    aspects = """
    user item aspect sentiment sentence
    ann  007  zoom   +1        Fine~zoom.
    NA   lens zoom   +1        A~<b>sharp</b>~zoom.
    NA   bag  zoom   +1        Room~for~a~zoom.
    ann  bag  zoom   +1        This~longer~sentence~is~held~out.
    """
    source, workspace = write(tmp_path / "data", **TINY | {"aspects": aspects}), tmp_path / "w"
    kgxai.build_graph(source, workspace=workspace)
    kgxai.train("efm", settings={"epochs": 1}, workspace=workspace)
    (row,) = kgxai.explain("ann", "bag", teacher="efm", by="teacher", workspace=workspace)
    assert "“ Room for a zoom. ” from a review" in words(row._repr_html_())
    assert list(json.loads(to_json(row))) == list(
        TypeAdapter(Explanation).json_schema()["required"]
    )
    assert "Room for" not in to_json(row)
    assert copy.deepcopy(row) == row
    assert copy.deepcopy(row)._repr_html_() == row._repr_html_()


def test_an_evaluation_and_a_scrutiny_keep_their_figures(trained):
    result = kgxai.evaluate(users=8, ranked_users=2, workspace=trained)
    table, kprn = result.to_frame().set_index(["model", "metric"]), result.explainers["kprn"]
    assert table.index.is_unique
    assert table.loc["kprn", "ngld"].tolist() == ["explainer", kprn.ngld, *kprn.intervals["ngld"]]
    assert table.loc["occlusion", "apc"]["role"] == "ceiling"
    assert table.loc["random", "apc"]["role"] == "reference"
    assert f"kprn {kprn.ngld:.3f} ±" in words(result._repr_html_())

    result = kgxai.scrutinize(users=4, repaired_users=1, workspace=trained)
    values = result.to_frame().set_index(["by", "metric"])["value"]
    assert (values["kprn", "apc"], values["random", "apc"]) == (result.apc, result.random_apc)
    assert f"kprn {result.apc:.2f}" in words(result._repr_html_())


def test_feedback_displays(copied, tmp_path):
    none = kgxai.list_feedback(workspace=copied)
    (best,) = kgxai.recommend("u001", top=1, workspace=copied)
    (file := tmp_path / "dislikes.csv").write_text(f"user,item\nu001,{best.item}\nnobody,x\n")
    imported = kgxai.import_feedback(file, top=1, hide=True, workspace=copied)
    assert "Stored 1 of 2 dislikes." in imported._repr_html_()
    assert imported.to_frame()["outcome"][1] == "unknown_user"
    undone = kgxai.undo_feedback(workspace=copied)
    assert best.name in undone._repr_html_()
    assert undone.to_frame()["item"].tolist() == [best.item]
    assert none.to_frame().dtypes.equals(undone.to_frame().dtypes)


def test_summaries_display(tmp_path):
    workspace = tmp_path / "w"
    reviews = "user item text\nann 007 A~sharp~zoom.\nNA lens The~price~is~high."
    source = write(tmp_path / "data", **TINY, reviews=reviews)
    built = kgxai.build_graph(source, workspace=workspace)
    assert built == Workspace(workspace).summary()
    assert "2 users, 4 items" in built._repr_html_()
    assert built.to_frame().set_index(["part", "name"])["count"]["interactions", "train"] == 5

    ease = kgxai.train("ease", workspace=workspace)
    assert "ease is ready." in ease._repr_html_()
    assert ease.to_frame()[["model", "reused"]].to_numpy().tolist() == [["ease", False]]

    own = pd.DataFrame({"concept": ["optics", "optics"], "word": ["zoom", "sharp"]})
    concepts = kgxai.concepts(source=own, workspace=workspace)
    assert "optics zoom, sharp" in words(concepts._repr_html_())
    assert concepts.to_frame().to_dict("list") == own.to_dict("list")

    table = Table("Table 3", "Means.", [{"mean": 0.25}], ["model", "AAO"], [["ham", "0.25"]])
    experiment = Experiment("out", [], 1, 0, {"table-3": table})
    assert "Table 3 model AAO ham 0.25 Means." in words(experiment._repr_html_())
    assert experiment.to_frame().to_dict("records") == [{"table": "table-3", "mean": 0.25}]
