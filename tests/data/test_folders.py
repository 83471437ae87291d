"""Tables in parts, splits in files, and MovieLens's folders."""

import pandas as pd
import pytest

from kgxai.data.formats.detect import read_source
from kgxai.errors import DataError
from tests.data.test_reading import folder_of, rows

ITEMS = "item,brand\nb,Acme\n"


@pytest.mark.parametrize("name", ["", "ratings.parquet", "export"])
@pytest.mark.parametrize("ending", ["csv", "snappy.parquet"])
def test_a_folder_of_parts_is_one_table(tmp_path, name, ending):
    parts = folder_of(folder_of(tmp_path, items_csv=ITEMS) / name)
    for number, item in ((10, "c"), (2, "b")):
        frame, path = pd.DataFrame({"user": "a", "item": [item]}), parts / f"part-{number}.{ending}"
        frame.to_csv(path, index=False) if ending == "csv" else frame.to_parquet(path)
    for empty in ("_SUCCESS", f"part-3.{ending}"):
        (parts / empty).touch()
    source = read_source(tmp_path)
    assert (rows(source.interactions), len(source.triples)) == ([["a", "b"], ["a", "c"]], 1)
    assert not any("not read" in note for note in source.notes)


@pytest.mark.parametrize(
    ("second", "text", "message"),
    [
        ("part-1.csv", "user,item\na,c\na,\n", r"part-1\.csv, line 3: the empty item"),
        ("part-1.csv", "user,item,rating\na,c,1\n", "has the column 'rating'"),
        ("split=test/part-1.csv", "user,item\na,c\n", "partitioned.*the column 'split'"),
        ("_delta_log/0.json", "{}", "Delta table"),
    ],
)
def test_parts_that_cannot_be_joined_are_named(tmp_path, second, text, message):
    (tmp_path / "part-0.csv").write_text("user,item\na,b\n")
    (tmp_path / second).parent.mkdir(exist_ok=True)
    (tmp_path / second).write_text(text)
    with pytest.raises(DataError, match=message):
        read_source(tmp_path)


@pytest.mark.parametrize(
    ("name", "metadata"), [("log_{}.csv", False), ("{}_log.csv", False), ("Toys.{}.csv", True)]
)
def test_files_named_after_their_part_give_the_split(tmp_path, name, metadata):
    parts = ["train", "valid", "test"]
    for part in parts:
        text = f"user_id,parent_asin,rating,timestamp,history\na,{part},5,1,\n"
        (tmp_path / name.format(part)).write_text(text)
    if metadata:
        (tmp_path / "meta_Toys.jsonl").write_text('{"parent_asin": "test", "title": "Ball"}')
    source = read_source(tmp_path)
    assert list(source.interactions.item) == list(source.interactions.split) == parts
    assert (source.names is not None) == metadata


def test_a_lone_file_with_train_in_its_name_gives_no_split(tmp_path):
    source = read_source(folder_of(tmp_path, sales_train_csv="user,item\na,b\n"))
    assert "split" not in source.interactions


def test_one_file_says_what_was_left_beside_it(tmp_path):
    folder_of(tmp_path, ratings_csv="user,item\na,b\n", movies_csv=ITEMS, meta_Toys_jsonl="{}")
    tables, metadata = read_source(tmp_path / "ratings.csv").notes
    assert tables.endswith(f"movies.csv; to read them too, give the folder {tmp_path}")
    assert "meta_Toys.jsonl" in metadata


@pytest.mark.parametrize("name", ["r.xlsx", "r.pkl", "r.csv.bz2"])
def test_a_kind_of_file_that_is_not_read_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x80")
    with pytest.raises(DataError, match="not read; give CSV, TSV or Parquet"):
        read_source(tmp_path / name)


DAT = {"ratings.dat": "1::7::5::9\n", "movies.dat": "7::Léon: II (1994)::Action|Western\n"}
FLAGGED = "7|Léon: II (1994)|01-Jan-1994||http://example.org|0|1" + "|0" * 16 + "|1\n"


@pytest.mark.parametrize(
    ("files", "encoding"),
    [
        ({"u.data": "1\t7\t5\t9\n", "u.item": FLAGGED}, "latin-1"),
        (DAT | {"users.dat": "1::F::1::10::48067\n"}, "latin-1"),
        (DAT | {"tags.dat": "1::7::fun::9\n"}, "utf-8"),
    ],
)
def test_movielens_as_grouplens_publishes_it(tmp_path, files, encoding):
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding)
    source = read_source(tmp_path)
    assert rows(source.interactions) == [["1", "7", 5, 9]]
    assert rows(source.names) == [["item", "7", "Léon: II (1994)"]]
    assert list(source.triples["tail"]) == ["Action", "Western"]
