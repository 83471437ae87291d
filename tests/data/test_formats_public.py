"""Each public dataset builds with its published counts, or its summary gives the difference."""

import ast
import gzip
import json
import shutil

import pytest

from kgxai.data.build import build_dataset
from kgxai.data.formats.detect import read_source
from kgxai.errors import DataError

# The published users, items, interactions, mentions and triples.
PUBLISHED = {
    "amazon-beauty-kg": (22_363, 12_101, 198_502, 0, 1_115_312),
    "amazon-electronics": (3151, 3253, 32_387, 51_921, 0),
    "amazon-instruments-reviews": (1429, 900, 10_261, 0, 0),
    "amazon-office": (1983, 957, 21_882, 49_129, 0),
    "amazon-toys-cornac": (19_412, 11_924, 167_597, 462_613, 0),
    "lastfm-kgcn": (1892, 17_632, 92_834, 0, 15_518),
    "lfm1m-partial-kg": (4817, 12_492, 438_436, 0, 219_084),
    "ml-100k-kg": (943, 1598, 97_554, 0, 91_631),
    "ml-100k-recbole": (943, 1682, 100_000, 0, 91_631),
    "ml-1m-kg": (6040, 2983, 932_293, 0, 193_089),
    # Counted in the files, where no count is published.
    "format-samples/amazon-2018": (458, 148, 2972, 0, None),
    "format-samples/amazon-2023": (8, 6, 10, 0, None),
    "format-samples/cornac": (200, 1447, 1674, 4128, 0),
    "format-samples/kgat": (1872, 3846, 21_173 + 4221, 0, 15_518),
}
SAID = {
    "amazon-toys-cornac": "with the score 0, read as neutral: 44,162",
    "lastfm-kgcn": "3,846 of the 17,632 items, which have 21,173 rows of 1,872 users",
    "ml-100k-recbole": "1,598 of the 1,682 items, which have 97,554 rows of 943 users",
    "format-samples/kgat": "leak: 4,221 of its 4,221 test pairs",
}


def left_out(summary, table):
    return sum(dropped.rows for dropped in summary.dropped if dropped.table == table)


def only_held_out(summary, kind):
    notes = [note for note in summary.notes if note.startswith(f"{kind} only in held-out rows")]
    return sum(int(note.rpartition(": ")[2].replace(",", "")) for note in notes)


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_summary_accounts_for_the_published_counts(real_data, name):
    summary = build_dataset(read_source(real_data / name))[1]
    *counts, triples = PUBLISHED[name]
    assert counts == [
        summary.users + only_held_out(summary, "users"),
        summary.items + only_held_out(summary, "items"),
        sum(summary.interactions.values()) + left_out(summary, "interactions"),
        summary.mentions + left_out(summary, "aspects"),
    ]
    assert triples in (None, summary.triples + left_out(summary, "triples"))
    assert SAID.get(name, "") in "\n".join(summary.notes + summary.warnings)
    assert (summary.interactions["test"] == 0) == (name == "format-samples/kgat")


@pytest.mark.parametrize(("year", "products"), [(2018, 1547), (2023, 1137)])
def test_every_gift_card_is_named_or_counted_as_left_out(real_data, year, products):
    source = read_source(real_data / "format-samples" / f"amazon-{year}")
    assert set(source.names["id"]) == set(source.interactions.item)
    assert len(source.names) + left_out(source, "metadata") == products
    assert source.interactions.timestamp.between(1.2e9, 1.7e9).all()
    assert not source.reviews.text.str.contains(r"<br|&#?\w+;").any()
    assert not source.triples["tail"].str.contains(r"\n|<|no fees").any()


def test_metadata_of_2014_needs_reviews_and_then_describes_them(real_data, tmp_path):
    (file,) = (real_data / "format-samples" / "amazon-2014").iterdir()
    with pytest.raises(DataError, match=r"30,648 products .* reviews_Amazon_Instant_Video_5"):
        read_source(file.parent)

    with gzip.open(shutil.copy(file, tmp_path), "rt") as lines:
        products = [ast.literal_eval(line) for line in lines if "'related'" in line]
    links = {
        (product["asin"], other)
        for product in products
        for other in product["related"].get("also_viewed", [])
    }
    items = sorted({p["asin"] for p in products} | {other for _, other in links})
    reviews = [{"reviewerID": f"A{n % 7}", "asin": item} for n, item in enumerate(items)]
    (tmp_path / "reviews_Amazon_Instant_Video_5.json").write_text(
        "\n".join(map(json.dumps, reviews))
    )
    source = read_source(tmp_path)
    viewed = source.triples.query("relation == 'also_viewed'")
    assert (len(products), set(zip(viewed["head"], viewed["tail"], strict=True))) == (120, links)
    described = source.triples.query("relation == 'belongs_to'")["head"].nunique()
    assert described + left_out(source, "metadata") == 30_648
    assert build_dataset(source)[1].users == 7
