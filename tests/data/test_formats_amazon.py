"""Amazon reviews, ratings and metadata of 2014, 2018 and 2023."""

import gzip
import json

import pytest

from kgxai.data.build import build_dataset
from kgxai.data.formats.detect import read_source
from kgxai.errors import DataError, UsageError
from tests.data.test_formats import rows, saved
from tests.helpers import dropped

ANN, BOB = "A1ANN00000000", "A2BOB00000000"
BOOK, LENS, BAG = "012345678X", "B00000LENS", "B000000BAG"


def lines(*records, write=json.dumps):
    return "".join(write(record) + "\n" for record in records)


def review(user, item, stars, time, **others):
    return {"reviewerID": user, "asin": item, "overall": stars, "unixReviewTime": time, **others}


def review_2023(user, item, stars, time, text):
    return {
        "rating": stars,
        "text": text,
        "asin": "B00VARIANT",
        "parent_asin": item,
        "user_id": user,
        "timestamp": time * 1000,
    }


TIME = 1_400_000_000
TEXT = "It&#39;s <b>sharp</b>.<br />I <3 salt&notes"
REVIEWS = lines(
    review(ANN, BOOK, 4.0, TIME),
    review(ANN, LENS, 5.0, TIME + 1, reviewText=TEXT),
    review(BOB, LENS, 2.0, TIME + 2, reviewText="Half a face \ud83d"),
)
INTERACTIONS = [
    f"{ANN} {BOOK} 4.0 {TIME}.0",
    f"{ANN} {LENS} 5.0 {TIME + 1}.0",
    f"{BOB} {LENS} 2.0 {TIME + 2}.0",
]
YEARS = {
    2014: {
        "reviews_Photo_5.json": REVIEWS,
        "meta_Photo.json": lines(
            {"asin": BOOK, "title": "Light &amp;amp; Shade", "brand": "Unknown"},
            {
                "asin": LENS,
                "brand": "L&#39;Oeil",
                "categories": [["Photo", "Lenses"], ["Photo"]],
                "related": {"also_bought": [BOOK, BAG]},
            },
            {"asin": BAG, "title": "Bag", "brand": "Acme"},
            write=repr,
        ),
    },
    2018: {
        "Photo_5.json": REVIEWS,
        "meta_Photo.json": lines(
            {"title": "Light & Shade", "brand": "-", "category": [], "asin": BOOK},
            {
                "brand": "by\n    \n    L'Oeil",
                "category": ["Photo", "Lenses"],
                "also_buy": [BOOK, BAG],
                "asin": LENS,
            },
            {"title": "Bag", "brand": "Acme", "asin": BAG},
        ),
    },
    2023: {
        "Photo.jsonl": lines(
            review_2023(ANN, BOOK, 4.0, TIME, None),
            review_2023(ANN, LENS, 5.0, TIME + 1, TEXT),
            review_2023(BOB, LENS, 2.0, TIME + 2, "Half a face \ud83d"),
        ),
        "meta_Photo.jsonl": lines(
            {"title": "Light & Shade", "store": "Generic", "parent_asin": BOOK, "categories": None},
            {
                "store": "L'Oeil",
                "categories": ["Photo", "Lenses"],
                "bought_together": [BOOK, BAG],
                "parent_asin": LENS,
            },
            {"title": "Bag", "store": None, "parent_asin": BAG, "bought_together": None},
        ),
    },
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("year", YEARS)
def test_each_year_gives_the_same_tables(tmp_path, year, packed):
    files = YEARS[year]
    if packed:
        files = {
            f"{name.upper()}.gz": gzip.compress(
                ("\ufeff" + text.replace("\n", "\r\n\r\n")).encode()
            )
            for name, text in files.items()
        }
    for path in (saved(tmp_path, files), *tmp_path.iterdir()):
        source = read_source(path)
        assert source.description == f"{path} (Amazon reviews and metadata)"
        assert rows(source.interactions) == INTERACTIONS
        assert list(source.reviews.text) == ["", "It's sharp.\nI <3 salt&notes", "Half a face ?"]
        assert rows(source.names) == [f"item {BOOK} Light & Shade"]
        assert set(rows(source.triples)) == {
            f"item {LENS} {'bought_together' if year == 2023 else 'also_bought'} item {BOOK}",
            f"item {LENS} belongs_to category Lenses",
            f"item {LENS} belongs_to category Photo",
            f"item {LENS} produced_by brand L'Oeil",
        }
        assert dropped(source) == {
            "metadata are products that nobody reviewed": 1,
            "triples have a placeholder, such as Unknown, for the brand": 1,
            "triples lead to a product that nobody reviewed": 1,
        }
    assert list(build_dataset(source)[0].graph.ids["item"].ids) == [BOOK, LENS]


def test_what_the_pages_of_2018_left_in_the_metadata_is_no_fact(tmp_path):
    lens = {
        "asin": LENS,
        "title": "var aPageStart = (new Date()).getTime();",
        "brand": "Visit Amazon's Ansel Adams Page",
        "category": ["Photo", "Parts & Acc.", "No expiration, no fees.", "Imported"],
    }
    book = {"asin": BOOK, "category": ["Photo", "100% paper"], "feature": ["100% paper"]}
    source = read_source(
        saved(tmp_path, YEARS[2018] | {"meta_Photo.json": lines(lens, book, book)})
    )
    assert sorted(source.triples["tail"]) == ["Ansel Adams", "Parts & Acc.", "Photo", "Photo"]
    assert source.names is None
    assert dropped(source) == {
        "metadata repeat a product; the first counts": 1,
        "names are a web page's script, not a title": 1,
        "triples have a line of the description for a category": 3,
    }


@pytest.mark.parametrize(
    ("name", "header", "order"),
    [
        ("ratings_Photo.csv", "", (0, 1, 2, 3)),
        ("Photo.csv", "", (1, 0, 2, 3)),
        ("Photo.csv", "Export of March,,,\n\n", (1, 0, 2, 3)),
        ("Photo.csv", "user_id,parent_asin,rating,timestamp\n", (0, 1, 2, 3)),
    ],
)
def test_ratings_alone_are_read_in_the_order_of_their_year(tmp_path, name, header, order):
    text = "".join(",".join(row.split()[at] for at in order) + "\n" for row in INTERACTIONS)
    assert rows(read_source(saved(tmp_path, {name: header + text})).interactions) == INTERACTIONS
    source = read_source(saved(tmp_path, {"meta_Photo.json": YEARS[2014]["meta_Photo.json"]}))
    assert (rows(source.interactions), len(source.triples)) == (INTERACTIONS, 4)
    assert source.reviews is None


def test_reviews_find_the_metadata_of_their_own_category_and_year(tmp_path):
    others = {"Toys_5.json": REVIEWS, "meta_Books.json": lines({"asin": BOOK, "title": "Other"})}
    saved(tmp_path, YEARS[2018] | YEARS[2023] | others)
    assert read_source(tmp_path / "Photo_5.json").file("triples").endswith("meta_Photo.json")
    assert read_source(tmp_path / "Photo.jsonl").file("triples").endswith("meta_Photo.jsonl")
    toys = read_source(tmp_path / "Toys_5.json")
    assert toys.triples is None
    assert toys.notes[0].startswith("no meta_… file is beside Toys_5.json")
    with pytest.raises(DataError, match=r"holds 3 datasets: Photo\.jsonl .*Toys_5\.json"):
        read_source(tmp_path)


def test_other_fields_can_be_named(tmp_path):
    saved(tmp_path, YEARS[2023], leave_out=["meta_Photo.jsonl"])
    source = read_source(tmp_path, {"item": "asin", "text": ""})
    assert (set(source.interactions.item), source.reviews) == ({"B00VARIANT"}, None)
    with pytest.raises(UsageError, match="--column text=body matches nothing"):
        read_source(tmp_path, {"text": "body"})


META, BODY = "meta_Photo.json", "reviews_Photo_5.json"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({BODY: None}, r"describes 3 products but has no users.*reviews_Photo_5\.json\.gz"),
        ({BODY: ""}, "is empty"),
        ({BODY: REVIEWS[:-20]}, r"_5\.json, line 3: .* it is not JSON"),
        ({BODY: "Export\n" + REVIEWS}, "line 1: 'Export' cannot be read"),
        ({BODY: json.dumps([review(ANN, BOOK, 4, 1)])}, "line 1: .*one whole record on each line"),
        ({BODY: REVIEWS + "[" * 100_000}, "line 4: .*nested too deeply"),
        ({BODY: REVIEWS + lines({"asin": BAG})}, "line 4: the empty user"),
        ({BODY: REVIEWS + lines(review(BOB, BAG, "top", 1))}, "line 4: rating 'top' is not a"),
        ({BODY: lines({"who": ANN, "asin": BAG})}, "line 1: the review has no reviewerID"),
        ({BODY: REVIEWS.encode("utf-16")}, "is not UTF-8"),
        ({META: ""}, "has no products"),
        ({META: None, f"{META}.gz": b"cut short"}, r"meta_Photo\.json\.gz cannot be read"),
        ({META: lines({"asin": BAG})}, f"no product in .*'{BAG}'.*'{BOOK}'"),
        ({META: lines({"title": "Bag"})}, "line 1: the product has no asin"),
        ({META: "{'a': " + "[" * 5000 + "]" * 5000 + "}"}, "line 1: .*cannot be read"),
        ({META: "{'a': " + "-" * 100_000 + "1}"}, "line 1: .*cannot be read"),
        ({META: "{'a': [" + "1," * 600_000 + "]}"}, "line 1: .*limit of 1 MiB"),
        (
            {BODY: None, "Photo.csv": f"{ANN},{BOOK},4,1\n{LENS},{BOB},5,2\n"},
            f"line 2: user '{LENS}' is a product's ID",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_named(tmp_path, change, message):
    saved(tmp_path, {name: t for name, t in (YEARS[2014] | change).items() if t is not None})
    with pytest.raises(DataError, match=message):
        read_source(tmp_path)


def test_metadata_is_never_run(tmp_path):
    mark = tmp_path / "mark"
    code = f"{{'asin': '{LENS}', 'title': open({str(mark)!r}, 'w').name}}"
    with pytest.raises(DataError, match=r"line 1: .*neither JSON nor a plain Python literal"):
        read_source(saved(tmp_path, YEARS[2014] | {META: code}))
    assert not mark.exists()
