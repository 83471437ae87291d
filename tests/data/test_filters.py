import networkx as nx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgxai.data.build import BuildSettings, build_dataset
from kgxai.data.source import Source
from kgxai.errors import UsageError
from tests.data.test_building import training_pairs
from tests.helpers import TINY, build, dropped, pairs, write

# Without z, c has one item; without c, w has one user; without w, d has one item.
CHAIN = "user item \n a x \n a y \n b x \n b y \n d y \n d w \n c w \n c z \n c z"
WHOLE = {"test": 0, "valid": 0}


def test_the_core_is_filtered_until_nothing_changes(tmp_path):
    dataset, summary = build(write(tmp_path, interactions=CHAIN), core=2, **WHOLE)
    assert training_pairs(dataset.graph) == {("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")}
    assert dropped(summary) == {
        "interactions repeat a user and item; the first counts": 1,
        "interactions belong to users left with fewer than 2 interactions": 2,
        "interactions belong to items left with fewer than 2 interactions": 2,
    }
    assert "users that the filters left with no interaction: 2" in summary.notes


def test_users_and_items_can_have_their_own_least_count(tmp_path):
    graph = build(write(tmp_path, interactions=CHAIN), core="1,3", **WHOLE)[0].graph
    assert training_pairs(graph) == {("a", "y"), ("b", "y"), ("d", "y")}


@given(
    st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("uvwxyz")), min_size=14),
    st.integers(2, 3),
)
def test_the_core_is_that_of_networkx_and_every_row_is_accounted_for(rows, k):
    source = Source("", pd.DataFrame(rows, columns=["user", "item"]))
    expected = {tuple(sorted(edge)) for edge in nx.k_core(nx.Graph(rows), k).edges}
    if not expected:
        with pytest.raises(UsageError, match="leaves no interaction"):
            build_dataset(source, BuildSettings(core=k))
        return
    dataset, summary = build_dataset(source, BuildSettings(core=k))
    assert training_pairs(dataset.graph).union(*map(pairs, dataset.tables.values())) == expected
    assert sum(summary.interactions.values()) + sum(dropped(summary).values()) == len(rows)


def test_a_triple_does_not_bring_back_what_the_core_left_out(tmp_path):
    triples = """
        head_type head relation tail_type tail
        item      x    by       brand     acme
        item      z    by       brand     acme
        item      new  by       brand     zeta
        item      y    like     item      z
        user      c    lives_in city      Oslo
    """
    dataset, summary = build(write(tmp_path, interactions=CHAIN, triples=triples), core=2, **WHOLE)
    assert {kind: list(ids.ids) for kind, ids in dataset.graph.ids.items()} == {
        "user": ["a", "b"],
        "item": ["x", "y"],
        "brand": ["acme"],
    }
    assert dropped(summary)["triples are about items outside the k-core"] == 3
    assert dropped(summary)["triples are about users outside the k-core"] == 1


def test_low_ratings_are_left_out_of_every_part_with_their_mentions(tmp_path):
    dataset, summary = build(write(tmp_path, **TINY), min_rating=4)
    assert training_pairs(dataset.graph) == {("ann", "007"), ("ann", "7"), ("NA", "lens")}
    assert summary.interactions == {"train": 3, "valid": 0, "test": 1}
    assert dropped(summary) == {
        "interactions are rated below 4": 4,
        "aspects are about an interaction that was filtered out": 1,
        "aspects come from held-out reviews": 1,
    }


def test_the_threshold_sees_the_rating_that_counts_and_comes_before_the_core():
    rows = [(user, item, 5, 1) for user in "ab" for item in "xy"]
    rows += [("c", "x", 5, 1), ("c", "y", 1, 1), ("c", "y", 5, 2), ("c", "z", None, 1)]
    table = pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])
    summary = build_dataset(Source("", table), BuildSettings(min_rating=3, core=2))[1]
    assert summary.users == 2
    assert dropped(summary) == {
        "interactions repeat a user and item; the earliest counts": 1,
        "interactions are rated below 3": 1,
        "interactions have no rating to compare with min_rating": 1,
        "interactions belong to users left with fewer than 2 interactions": 1,
    }


@pytest.mark.parametrize(
    ("interactions", "settings", "message"),
    [
        (CHAIN, {"min_rating": 4}, "has no ratings"),
        (TINY["interactions"], {"min_rating": 6}, "the highest rating is 5"),
        (CHAIN, {"core": 3}, "every user has 3 and every item has 3.*the median user has 2"),
        (CHAIN, {"core": 0}, "core=0 is not valid"),
        (CHAIN, {"core": "2,2,2"}, "is not valid"),
    ],
)
def test_a_filter_that_cannot_apply_says_why(tmp_path, interactions, settings, message):
    with pytest.raises(UsageError, match=message):
        build(write(tmp_path, interactions=interactions), **settings)
