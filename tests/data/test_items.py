import pandas as pd
import pytest

from kgxai.data.items import FEW, item_facts
from kgxai.data.plain import read_frames
from kgxai.data.summary import Dropped
from kgxai.data.tables import read_table
from kgxai.errors import DataError
from tests.helpers import TINY, build, write


def source(**columns):
    items = pd.DataFrame(columns).rename_axis("item")
    return read_frames({"interactions": pd.DataFrame({"user": [1], "item": [0]}), "items": items})


def facts(found):
    return [tuple(row) for row in found.triples[["head", "relation", "tail"]].to_numpy()]


@pytest.mark.parametrize(
    "cells",
    [
        ["War | Sci-Fi", "Sci-Fi", "(no genres listed)"],
        [["War", "Sci-Fi"], ["Sci-Fi", None], []],
        [("War", "Sci-Fi"), "Sci-Fi", None],
        [["War", "Sci-Fi"], "Sci-Fi", float("nan")],
        ["['War', 'Sci-Fi']", '["Sci\\u002dFi"]', "[]"],
        ["['War'\n 'Sci-Fi']", "['Sci-Fi']", ""],
        ["[['War', 'Sci-Fi']]", "[['Sci-Fi']]", "[[]]"],
        ["War, Sci-Fi", "Sci-Fi", "Unknown"],
        ['{"War",Sci-Fi}', "{Sci-Fi,NULL}", "{}"],
        ["[War, Sci-Fi]", "[Sci-Fi]", "[]"],
        ['c("War", "Sci-Fi")', "Sci-Fi", "character(0)"],
        ["War;Sci-Fi;War", "Sci-Fi", "N/A"],
    ],
)
def test_lists_in_any_usual_spelling_give_a_triple_for_each_member(cells):
    expected = [("0", "has_kind", "War"), ("0", "has_kind", "Sci-Fi"), ("1", "has_kind", "Sci-Fi")]
    found = source(kinds=cells)
    assert facts(found) == expected
    assert found.dropped == (Dropped("items", 1, "give neither a name nor a fact"),)


def test_labels_that_differ_only_in_case_are_one_node_but_ids_are_not():
    found = source(brand=["ACME", "Acme", "Acme"], seller_id=["aB", "Ab", "aB"])
    assert list(found.triples["tail"]) == ["Acme", "Acme", "Acme", "aB", "Ab", "aB"]


def test_a_comma_inside_a_value_does_not_split_it():
    makers = ["Acme, Inc.", "Bolt, Inc.", "Acme, Inc.", "Cog"]
    assert list(source(maker=makers).triples["tail"]) == makers


def test_columns_that_make_no_useful_facts_are_named_and_left_out():
    every = range(2 * FEW)
    found = source(
        product_name=[f"Thing {n}" for n in every],
        brand_id=[n % 4 for n in every],
        brand_name=[f"B{n % 4}" for n in every],
        year=[1990 + n % 30 for n in every],
        price=[n % 3 for n in every],
        width=[n % 3 + 0.5 for n in every],
        pages=[100 + n % 30 for n in every],
        barcode=[f"X{n}" for n in every],
        image=["https://example.org/none.png"] * len(every),
        blurb=[f"{n % 2} " + "word " * 12 for n in every],
        added=pd.to_datetime(["2024-01-31", "2024-02-01"] * FEW),
        shop="ours",
        spare=None,
        clips=["[]"] * (2 * FEW - 1) + ["[{'url': 'x', 'size': 1}]"],
        rank=["1 in Toys", "2 in Toys"] * FEW,
        details=[{"a": 1}] * len(every),
    )
    assert set(found.triples.relation) == {"has_brand", "has_year"}
    assert found.names["name"][1] == "Thing 1"
    assert [note.split(": ", 1)[1] for note in found.notes] == [
        "columns used: product_name as the name, brand_name as has_brand, year as has_year",
        "columns not used: details (nested values), brand_id (brand_name says the same), "
        "price (measures), width (measures), pages (hardly two items share a value), "
        "barcode (hardly two items share a value), image (links), blurb (free text), "
        "added (dates), shop (the same for every item), spare (empty), "
        "clips (nested values), rank (measures)",
    ]


def test_a_flag_is_a_fact_only_where_it_is_set():
    found = source(war=[1, 0, 0], vegan=[False, True, False], shelf_id=[0, 1, None])
    assert facts(found) == [
        ("0", "has_tag", "war"),
        ("1", "has_tag", "vegan"),
        ("0", "has_shelf", "0"),
        ("1", "has_shelf", "1"),
    ]


def test_a_member_without_quotes_may_have_several_words():
    found = source(kinds=["[Science Fiction, Children's]"], sizes=["[1 2]"])
    assert list(found.triples["tail"]) == ["Science Fiction", "Children's", "1", "2"]


def test_a_flag_may_be_one_letter():
    found = source(active=["t", "f"], vegan=["N", "Y"], gender=["F", "F"])
    assert list(found.triples["tail"]) == ["active", "vegan", "F", "F"]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("price_band", ["0-10", "10-20"]),
        ("price", ["$0-$10", "$10+"]),
        ("price", ["(0.5, 10.0]", "(10.0, 20.0]"]),
        ("price", pd.cut([1, 15], [0.5, 10, 20])),
        ("text_color", ["red", "blue"]),
        ("plot_size", ["big", "small"]),
    ],
)
def test_bands_and_labels_are_facts_whatever_their_column_is_called(column, cells):
    assert list(source(**{column: cells}).triples["tail"]) == list(map(str, cells))


def test_column_names_cannot_take_the_graphs_own():
    found = source(
        **{name: ["a", "a"] for name in ("Users", "aspect", "mentions", "rev_x", "a,b;c")}
    )
    assert set(found.triples.tail_type) == {
        "user_value",
        "aspect_value",
        "mention",
        "rev_x",
        "a_b_c",
    }
    assert found.triples.relation.str.startswith("has_").all()


def test_an_item_may_have_a_row_for_each_value(tmp_path):
    items = "item title tag \n bag Bag red \n bag Bag soft \n bag Bag soft \n lens Glass red"
    dataset, summary = build(write(tmp_path, **TINY, items=items))
    assert (summary.triples, summary.entities) == (6, {"brand": 2, "tag": 2})
    assert Dropped("items", 1, "repeat another row") in summary.dropped
    # The table of names comes first.
    assert list(dataset.graph.ids["item"].names) == ["Spy Camera", "7", "Bag", '50" Lens']


@pytest.mark.parametrize("others", [TINY, {"interactions": TINY["interactions"]}])
def test_an_item_table_whose_ids_match_nothing_is_refused(tmp_path, others):
    with pytest.raises(DataError, match=r"items\.tsv .such as '70'.*such as '007'"):
        build(write(tmp_path, **others, items="item brand \n 70 Acme"))


def test_movielens_as_recbole_publishes_it(real_data):
    table = read_table(real_data / "ml-100k-recbole" / "ml-100k.item", ["item"], others=True)
    found = item_facts(table, spaced=["movie_title", "class"])
    assert (len(found.names), found.names["name"][0]) == (1682, "Toy Story")
    assert [tail for head, _, tail in facts(found) if head == "1"] == [
        "1995",
        *("Animation", "Children's", "Comedy"),
    ]
