"""Graphs whose aspect nodes are concepts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kgxai
from kgxai.core.aspects import members
from kgxai.graphs import ASPECT, DESCRIBED_BY, MENTIONS, Node, Relation
from kgxai.text.concepts.table import Concepts
from kgxai.workflows.feedback.store import Dislike, FeedbackStore
from kgxai.workflows.text.join import join_concepts
from kgxai.workflows.workspace import Workspace
from tests.helpers import TINY, run, write

TABLES = {
    "interactions": """
        user item rating split
        ann  amp  5      train
        ann  mic  4      train
        ann  bag  4      test
        bob  amp  2      train
        bob  bag  3      train
        bob  mic  3      valid
    """,
    "aspects": """
        user item aspect        sentiment sentence
        ann  amp  cost          +1        Low~cost.
        ann  amp  Price         +1        Fair~price.
        ann  mic  cost          -1        High~cost.
        ann  mic  Sound_Quality +1        Fine.
        bob  amp  buck          -1        Not~worth~a~buck.
        bob  bag  straps        +1        Soft~straps.
        bob  bag  value         +1        Good~value.
        ann  bag  cost          -1        Held~out.
    """,
    "triples": """
        head_type head relation  tail_type tail
        item      amp  made_by   brand     Acme
        item      bag  made_by   brand     Acme
        brand     Acme known_for aspect    cost
        brand     Acme known_for aspect    Price
        brand     Acme known_for aspect    fees
        aspect    cost akin_to   aspect    Price
    """,
}
KNOWN_FOR, AKIN_TO = Relation("brand", "known_for", ASPECT), Relation(ASPECT, "akin_to", ASPECT)
PRICE = "price cost bucks cheap fee"


def table(**groups):
    rows = [(c, w.replace("~", " "), 1.0) for c, words in groups.items() for w in words.split()]
    return Concepts(pd.DataFrame(rows, columns=["concept", "word", "level"]))


def join(source, into, force=False, **groups):
    return join_concepts(Workspace(source), table(**groups or {"price": PRICE}), into, force)


def graph_of(folder):
    return Workspace(folder).load_dataset().graph


def links(graph, relation):
    edges = graph.edges(relation)
    heads, tails = graph.ids[relation.head].ids, graph.ids[relation.tail].ids
    columns = (column.tolist() for column in (edges.head, edges.tail, *edges.data.values()))
    return {(heads[h], tails[t]): data for h, t, *data in zip(*columns, strict=True)}


def dislike(folder, *aspects, item="bag"):
    nodes = [Node(ASPECT, aspect, aspect) for aspect in aspects]
    new = Dislike(0, "ann", item, "", "user", 20, nodes, False, "efm", "2027-01-01")
    return FeedbackStore(Workspace(folder)).add([new])


def masked(folder):
    return [[n.id for n in d.masked_nodes] for d in kgxai.list_feedback(workspace=folder)]


@pytest.fixture(scope="module")
def _small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    kgxai.build_graph(write(folder / "data", **TABLES), workspace=folder / "w")
    return folder / "w"


@pytest.fixture
def small(_small, tmp_path):
    return shutil.copytree(_small, tmp_path / "small")


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new"


def test_aspects_become_their_concept_however_they_are_spelt(small, new):
    joined = join(small, new, price=PRICE, sound="sound~quality", strap="strap", unused="zoom")
    assert (joined.aspects, joined.concepts) == (7, 4)
    assert joined.merged == {
        "price": ["cost", "Price", "buck", "fees"],
        "sound": ["Sound_Quality"],
        "strap": ["straps"],
    }
    graph = graph_of(new)
    assert list(graph.ids[ASPECT].ids) == ["price", "sound", "strap", "value"]
    assert graph.ids[ASPECT].names[0] == "price (cost, buck, fees)"
    assert members(graph) == [["cost", "Price", "buck"], ["Sound_Quality"], ["straps"], ["value"]]
    assert members(graph_of(small)) == [[id_] for id_ in graph_of(small).ids[ASPECT].ids]


def test_mentions_are_summed_again_and_triples_follow(small, new):
    join(small, new)
    graph = graph_of(new)
    assert links(graph, MENTIONS)["ann", "price"] == [3, 1]
    assert links(graph, DESCRIBED_BY)["amp", "price"] == [3, 1]
    assert links(graph, DESCRIBED_BY)["mic", "price"] == [1, -1]
    assert list(links(graph, KNOWN_FOR)) == [("Acme", "price")]
    assert not links(graph, AKIN_TO)


def test_all_else_carries_over_and_the_source_is_untouched(small, new):
    for name in ("concepts/table.csv", "vectors/bert/0.safetensors"):
        (small / name).parent.mkdir(parents=True)
        (small / name).write_text(name)
    files = {file: file.read_bytes() for file in small.rglob("*.*") if file.is_file()}
    join(small, new)
    assert all(file.read_bytes() == content for file, content in files.items())
    before, after = (Workspace(folder).load_dataset() for folder in (small, new))
    assert (after.verb, after.graph.metapaths) == (before.verb, before.graph.metapaths)
    assert after.texts["sentences"].equals(before.texts["sentences"])
    assert all(after.tables[part].equals(rows) for part, rows in before.tables.items())
    summary = json.loads(next(new.glob("graphs/*/graph.json")).read_text())["summary"]
    assert (summary["aspects"], summary["triples"], summary["mentions"]) == (4, 3, 7)
    assert summary["fingerprint"] == after.fingerprint != before.fingerprint
    assert (new / "vectors/bert/0.safetensors").is_file()
    (new / "concepts/table.csv").write_text("edited")
    assert (small / "concepts/table.csv").read_text() == "concepts/table.csv"
    with pytest.raises(kgxai.KgxaiError, match=r"table\.csv differs .* --force"):
        join(small, new)


def test_an_aspect_is_not_merged_with_a_concept_that_only_has_its_name(small, new):
    joined = join(small, new, Value="cost price")
    assert joined.merged == {"Value (concept)": ["cost", "Price"]}
    assert "value" in graph_of(new).ids[ASPECT].ids
    assert any("stay apart" in note for note in joined.notes)


def test_joining_again_starts_from_the_original_aspects(small, new, tmp_path):
    edited = {"money": "cost bucks", "tag": "price value"}
    join(small, new)
    again, direct = join(new, new, force=True, **edited), join(small, tmp_path / "once", **edited)
    assert (again.aspects, again.merged) == (7, direct.merged)
    assert (new / "workspace.json").read_text() == (tmp_path / "once/workspace.json").read_text()
    assert list(links(graph_of(new), AKIN_TO)) == [("money", "tag")]


def test_dislikes_follow_their_aspects_through_every_regrouping(small, new, tmp_path):
    dislike(small, "cost", "buck", "value")
    join(small, new)
    assert masked(new) == [["price", "value"]]
    dislike(new, "price", item="mic")
    dislike(new, "Cheap", item="amp")  # a word of the concept that is no aspect
    assert masked(new)[1:] == [["price"], ["price"]]

    # The name "price" now goes to an unrelated concept.
    join(new, new, force=True, money="cost bucks cheap fee", tag="price", price="strap")
    assert masked(new) == [["money", "value"], ["money", "tag"], ["money"]]
    kgxai.build_graph(write(tmp_path / "data", **TABLES), workspace=new, force=True)
    assert masked(new)[1] == ["cost", "Price", "buck", "fees"]


def test_open_models_keep_their_own_grouping_when_another_is_stored(small, new):
    join(small, new)
    (first,), models = dislike(new, "price"), kgxai.Models(new)
    join(small, new, force=True, money=PRICE)
    models.feedback.add([replace(first, item="mic")])
    assert [dislike.masked_nodes[0].id for dislike in models.feedback.read()] == ["price"] * 2
    assert masked(new) == [["money"]] * 2


def test_dislikes_in_the_target_are_kept_and_one_that_masks_nothing_is_reported(small, new):
    join(small, new)
    dislike(new, "value")
    dislike(small, "cost")
    dislike(small, "zoom", item="mic")
    notes = join(small, new).notes
    assert masked(new) == [["value"], ["zoom"]]
    assert any("lacks (zoom)" in note for note in notes)


def test_nothing_is_replaced_without_force(small, new, tmp_path):
    before = graph_of(small).fingerprint
    with pytest.raises(kgxai.KgxaiError, match="deletes its models; add --force"):
        join(small, small / ".." / small.name)
    join(small, new)
    with pytest.raises(kgxai.KgxaiError, match=r"another graph; add --force .* --into"):
        join(small, new, money="cost")
    with pytest.raises(kgxai.KgxaiError, match=r"holds other files .* --into"):
        join(small, tmp_path, force=True)
    with pytest.raises(kgxai.KgxaiError, match="is a file"):
        join(small, small / "workspace.json" / "below")
    assert graph_of(small).fingerprint == before


def test_a_join_that_could_change_nothing_is_refused(small, new, tmp_path):
    with pytest.raises(kgxai.KgxaiError, match=r"no aspect of this graph \(cost, "):
        join(small, new, optics="zoom")
    data = write(tmp_path / "data", interactions=TINY["interactions"])
    kgxai.build_graph(data, workspace=tmp_path / "bare")
    with pytest.raises(kgxai.KgxaiError, match="no aspects to join"):
        join(tmp_path / "bare", new)
    assert not new.exists()


def test_aspects_match_by_their_name_and_need_no_mentions(new, tmp_path):
    triples = "head_type head relation tail_type tail\nitem 007 has aspect 1\nitem bag has aspect 2"
    names = "type id name\naspect 1 Costs\naspect 2 fee"
    data = write(tmp_path / "d", interactions=TINY["interactions"], triples=triples, names=names)
    kgxai.build_graph(data, workspace=tmp_path / "w")
    assert join(tmp_path / "w", new).merged == {"price": ["1", "2"]}
    assert list(graph_of(new).ids[ASPECT].names) == ["price (Costs, fee)"]


TOPICS = [["cheap", "cost", "bucks"], ["tone", "hum", "noise"], ["strap"], ["battery"]]


@pytest.fixture(scope="module")
def synonyms(tmp_path_factory):
    """Users buy the items of one topic, and each has their own word for it."""
    rng, rows = np.random.default_rng(0), []
    for user in range(48):
        words = TOPICS[user % 4]
        for item in 4 * rng.permutation(8)[:5] + user % 4:
            rows.append((f"u{user}", f"i{item}", 5, words[user // 4 % len(words)], 1))
    rows = pd.DataFrame(rows, columns=["user", "item", "rating", "aspect", "sentiment"])
    folder = tmp_path_factory.mktemp("synonyms")
    tables = {"interactions": rows.iloc[:, :3], "aspects": rows.drop(columns="rating")}
    kgxai.build_graph(tables, workspace=folder / "words")
    join(folder / "words", folder / "joined", price="cheap cost bucks", sound="tone hum noise")
    kgxai.train("ease", workspace=folder / "joined")
    return folder


@pytest.mark.parametrize("student", ["ham", "sam", "anchored"])
def test_users_with_different_words_get_the_one_reason(synonyms, student):
    workspace = synonyms / "joined"
    kgxai.distill("ease", student, workspace=workspace)
    for user in ("u0", "u4", "u8"):
        (row,) = kgxai.explain(user, top=1, verify=True, workspace=workspace)
        best = row.reasons[0]
        assert best.aspect == "price"
        assert all(word in best.text for word in TOPICS[0])
        assert best.effect.score_change < 0


def test_one_mask_removes_all_the_words_of_a_concept(new, tmp_path):
    """Ann owns three items, and praised each in another word. All three speak for "next"."""
    said = [("ann", f"own{n}", word) for n, word in enumerate(TOPICS[0])]
    said += [(f"fan{n}", i, "cost") for n in range(4) for i in ("own0", "own1", "own2", "next")]
    said += [("ann", "belt", "strap"), ("bob", "belt", "strap"), ("bob", "band", "strap")]
    rows = pd.DataFrame(said, columns=["user", "item", "aspect"]).assign(sentiment=1)
    tables = {"interactions": rows[["user", "item"]].assign(split="train"), "aspects": rows}
    kgxai.build_graph(tables, workspace=tmp_path / "w", settings={"valid": 0})
    join(tmp_path / "w", new, price="cheap cost bucks")
    names = {"teacher": "ease", "workspace": new}
    repair = kgxai.scrutinize_pair("ann", "next", by="ham", top=1, apply=True, **names)
    assert [node.id for node in repair.masked_nodes] == ["price"]
    assert [node.id for node in repair.removed] == ["own0", "own1", "own2"]
    assert [row.item for row in kgxai.recommend("ann", top=1, **names)] == ["band"]
    assert "price (cost, bucks, cheap)" in run("feedback", "list", "-w", new).output
