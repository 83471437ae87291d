from dataclasses import replace

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgxai.data.build import build_dataset
from kgxai.data.plain import read_frames
from kgxai.data.settings import BuildSettings
from kgxai.data.source import Source
from kgxai.errors import UsageError
from kgxai.graphs import DESCRIBED_BY, MENTIONS
from tests.helpers import ASPECTS, INTERACTIONS, TINY, TRIPLES, build, dropped, pairs, write


def training_pairs(graph):
    users, items = (rows.numpy() for rows in graph.history(torch.arange(graph.num_users)))
    return set(zip(graph.ids["user"].ids[users], graph.ids["item"].ids[items], strict=True))


def test_the_summary_accounts_for_every_row(tmp_path):
    summary = build(write(tmp_path, **TINY))[1]
    assert (summary.users, summary.items, summary.aspects, summary.triples) == (2, 4, 1, 3)
    assert summary.interactions == {"train": 5, "valid": 1, "test": 2}
    assert (summary.mentions, dropped(summary)) == (3, {"aspects come from held-out reviews": 2})
    assert summary.notes == ["items kept with no triple or aspect: 1"]


def test_repeated_mentions_all_count(tmp_path):
    graph = build(write(tmp_path, **TINY))[0].graph
    assert graph.edges(MENTIONS).data["count"].tolist() == [1, 2]
    assert graph.edges(DESCRIBED_BY).data["sentiment"].tolist() == [2, -1]


@pytest.mark.parametrize(
    ("table", "old", "new"),
    [
        ("interactions", "ann  bag  4      test", "ann  new  1      test"),
        ("interactions", "ann  bag  4      test", "bob  bag  4      test"),
        ("interactions", "ann  bag  4      test", "ann  007  1      test"),
        ("interactions", "ann  bag  4      test", ""),
        ("interactions", "ann  lens 3      valid", "ann  new  3      valid"),
        ("interactions", "ann  lens 3      valid", "ann  007  3      valid"),
        ("aspects", "ann  bag  strap  +1", "ann  bag  zoom   -1"),
        ("aspects", "ann  lens price", "ann  lens weight"),
    ],
)
def test_editing_a_held_out_row_changes_nothing_in_the_graph(tmp_path, table, old, new):
    assert old in TINY[table]
    before = build(write(tmp_path, **TINY))[0].graph
    after = build(write(tmp_path, **TINY | {table: TINY[table].replace(old, new)}))[0].graph
    assert after.fingerprint == before.fingerprint
    assert dict(after.to_networkx().edges) == dict(before.to_networkx().edges)
    assert after.mentions.equals(before.mentions)


@pytest.mark.parametrize(
    "change",
    [
        {"interactions": INTERACTIONS.replace("ann  007  5", "ann  007  1")},
        {"aspects": ASPECTS.replace("NA   lens zoom   -1", "NA   lens zoom   +1")},
        {"triples": TRIPLES.replace("brand     7", "brand     Acme")},
    ],
)
def test_editing_a_training_row_changes_the_fingerprint(tmp_path, change):
    before = build(write(tmp_path, **TINY))[0].fingerprint
    assert build(write(tmp_path, **TINY | change))[0].fingerprint != before


def test_test_rows_do_not_steer_which_rows_become_validation(shop):
    rows = shop.source.interactions.drop(columns="timestamp")
    rows = rows.assign(split=["test" if n % 5 == 0 else "train" for n in range(len(rows))])
    whole, summary = build_dataset(replace(shop.source, interactions=rows))
    without = build_dataset(replace(shop.source, interactions=rows[rows.split == "train"]))[0]
    assert whole.fingerprint == without.fingerprint
    assert summary.interactions["valid"] >= summary.users


@given(
    st.lists(
        st.tuples(
            st.sampled_from("abc"),
            st.sampled_from("uvwxyz"),
            st.integers(0, 3),
            st.sampled_from(["train", "train", "valid", "test"]),
        ),
        max_size=30,
    ),
    st.sampled_from([[], ["split"], ["timestamp"], ["split", "timestamp"]]),
)
def test_each_pair_lands_in_exactly_one_part_however_often_it_repeats(rows, absent):
    columns = ["user", "item", "timestamp", "split"]
    table = pd.DataFrame([("a", "u", 0, "train"), *rows], columns=columns).drop(columns=absent)
    dataset, summary = build_dataset(Source("", table))
    parts = [training_pairs(dataset.graph), *map(pairs, dataset.tables.values())]

    assert set.union(*parts) == pairs(table)
    assert sum(map(len, parts)) == len(pairs(table))
    assert sum(summary.interactions.values()) + sum(dropped(summary).values()) == len(table)
    doubled = build_dataset(Source("", pd.concat([table, table[::-1]])))[0]
    assert doubled.fingerprint == dataset.fingerprint


def test_without_a_split_each_users_latest_items_are_held_out(tmp_path):
    rows = [f"many i{n:02} {n}" for n in range(20)] + ["one i00 1", "two i01 9", "two i02 3"]
    folder = write(tmp_path, interactions="\n".join(["user item timestamp", *rows]))
    tables = build(folder)[0].tables
    assert pairs(tables["test"]) == {("many", "i18"), ("many", "i19"), ("two", "i01")}
    assert pairs(tables["valid"]) == {("many", "i16"), ("many", "i17")}
    assert pairs(build(folder, test=3, valid=1)[0].tables["valid"]) == {("many", "i16")}


def test_row_order_can_stand_for_time(tmp_path):
    rows = "user item timestamp \n u e 9 \n u a 8 \n u d 7 \n u c 6 \n u b 5 \n u e 1"
    dataset, summary = build(write(tmp_path, interactions=rows), order="rows")
    assert [dataset.tables[part].item.tolist() for part in ("valid", "test")] == [["c"], ["b"]]
    assert "by row order" in summary.split


def test_a_setting_that_the_split_column_overrules_is_refused(tmp_path):
    for part in ("valid", "test"):
        with pytest.raises(UsageError, match="remove the setting or the column"):
            build(write(tmp_path, **TINY), **{part: 2})


def test_without_times_the_seed_decides_the_split(shop):
    source = replace(shop.source, interactions=shop.source.interactions[["user", "item"]])
    first, again, other = (build_dataset(source, seed=seed)[0].fingerprint for seed in (0, 0, 1))
    assert first == again != other


def test_metapaths_follow_any_schema(tmp_path):
    triples = """
        head_type head relation    tail_type tail
        person    kay  directed    item      a
        person    kay  directed    item      b
        item      a    directed_by person    kay
        item      b    directed_by person    kay
        studio    mgm  released    item      a
        studio    mgm  released    item      c
        item      a    sequel      item      c
        item      a    barcode     code      1
        user      u    lives_in    city      Oslo
        user      v    lives_in    city      Oslo
        item      b    based_on    book      x
        book      x    filmed_as   item      c
    """
    interactions = "user item split \n u a train \n u c train \n v b train"
    summary = build(write(tmp_path, interactions=interactions, triples=triples), valid=0)[1]
    assert sorted(summary.metapaths) == [
        "interact,based_on,filmed_as",
        "interact,directed_by,rev_directed_by",
        "interact,rev_filmed_as,rev_based_on",
        "interact,rev_released,released",
        "interact,rev_sequel",
        "interact,sequel",
        "lives_in,rev_lives_in,interact",
    ]


def test_metapaths_can_be_overridden_and_are_checked(tmp_path):
    folder, chosen = write(tmp_path, **TINY), "interact,made_by,rev_made_by"
    summary = build(folder, metapaths=f"{chosen}; mentions, rev_described_by")[1]
    assert summary.metapaths == [chosen, "mentions,rev_described_by"]
    for text, message in [
        ("interact,made_by", "must lead from a user to an item"),
        ("interact,madeby,rev_made_by", "unknown relation 'madeby'"),
        (f"{chosen},made_by,rev_made_by", "2 to 3 relations"),
    ]:
        with pytest.raises(UsageError, match=message):
            build(folder, metapaths=text)


def test_reverse_triples_and_repeats_are_folded_into_the_forward_ones(tmp_path):
    clean = build(write(tmp_path, **TINY))[0]
    more = TRIPLES + "brand Acme rev_made_by item 007 \n item 7 like item 7"
    dataset, summary = build(write(tmp_path, triples=more))
    assert dataset.fingerprint == clean.fingerprint
    assert dropped(summary)["triples repeat another triple"] == 1
    assert dropped(summary)["triples join a node to itself"] == 1


def test_views_and_exports_hold_the_same_edges(tmp_path):
    graph = build(write(tmp_path, **TINY))[0].graph
    assert set(graph.aspect_view().ntypes) == {"user", "item", "aspect"}
    assert set(graph.knowledge_view().etypes) == {
        "interact",
        "rev_interact",
        "made_by",
        "rev_made_by",
    }
    exported = graph.to_networkx()
    assert exported.number_of_edges() == graph.to_dgl().num_edges() == 2 * (5 + 2 + 2 + 3)
    assert exported.edges[("user", "ann"), ("item", "7"), "interact"] == {"rating": 4.5}
    assert exported.has_edge(("brand", "Acme"), ("item", "lens"), "rev_made_by")
    assert exported.nodes["item", "007"]["name"] == "Spy Camera"

    changed = graph.to_dgl()
    changed.remove_edges(torch.tensor([0], dtype=torch.int32), "interact")
    assert graph.to_dgl().num_edges("interact") == 5


def test_the_shops_customers_follow_their_planted_tastes(shop):
    rows = shop.source.interactions.join(shop.tastes, on="user")
    follows = [shop.products.at[row.item, row.type] == row.id for row in rows.itertuples()]
    assert sum(follows) / len(follows) == pytest.approx(0.9, abs=0.03)
    assert all(row.aspect in row.sentence for row in shop.source.aspects.itertuples())


def texts_read(frames, **settings):
    """Return the reviews that reach the extractor, and the counts of those that do not."""
    seen = []
    _, summary = build_dataset(
        read_frames(frames), BuildSettings(**settings), extractor=lambda r, _: seen.extend(r.text)
    )
    return set(seen), {d.reason: d.rows for d in summary.dropped if d.table == "reviews"}


REVIEWED = pd.DataFrame(
    [
        ("ann", "a", 1, "train", "first"),
        ("ann", "a", 2, "train", "again"),
        ("ann", "b", 3, "train", "second"),
        ("ann", "c", 4, "test", "held"),
        ("ann", "a", 5, "test", "late"),
    ],
    columns=["user", "item", "timestamp", "split", "text"],
)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("absent", "settings"),
    [
        ([], {}),
        (["timestamp"], {}),
        (["split"], {"test": 1}),
        (["split"], {"test": 1, "split": "time"}),
        ([], {"test": 1, "resplit": True}),
    ],
)
def test_held_out_text_of_a_training_pair_is_not_read(absent, settings, apart):
    rows = REVIEWED.drop(columns=absent)
    frames = {"interactions": rows.drop(columns="text"), "reviews": rows} if apart else rows
    found = texts_read(frames, valid=0, **settings)
    assert found == ({"first", "again", "second"}, {"are held out": 2})


def test_the_order_of_the_rows_tells_which_text_is_held_out():
    rows = REVIEWED.drop(columns=["split", "timestamp"])
    assert texts_read(rows, valid=0, test=1, order="rows")[0] == {"first", "again", "second"}


def test_undated_reviews_of_a_pair_with_a_held_out_row_are_not_read():
    reviews = REVIEWED[["user", "item", "text"]]
    frames = {"interactions": REVIEWED.drop(columns="text"), "reviews": reviews}
    read, left_out = texts_read(frames, valid=0)
    assert (read, sum(left_out.values())) == ({"second"}, 4)
