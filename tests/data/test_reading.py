import csv
import gzip
import io

import pandas as pd
import pytest

from kgxai.data.build import build_dataset
from kgxai.data.dislikes import read_dislikes
from kgxai.data.plain import read_frames, read_plain
from kgxai.errors import DataError, UsageError
from tests.helpers import INTERACTIONS, TINY, build, cells, tsv, write


def as_csv(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(cells(table))
    return text.getvalue()


def with_header(table, change):
    header, _, rows = tsv(table).partition("\n")
    return f"{change(header)}\n{rows}"


SAVED_AS = {
    "commas": as_csv,
    "semicolons and decimal commas": lambda t: as_csv(t, delimiter=";").replace("4.5", "4,5"),
    "bars": lambda t: as_csv(t, delimiter="|"),
    "all quoted": lambda t: as_csv(t, delimiter="\t", quoting=csv.QUOTE_ALL),
    "a spreadsheet's tabs": lambda t: as_csv(t, delimiter="\t"),
    "byte-order mark": lambda t: "\ufeff" + tsv(t),
    "CRLF": lambda t: tsv(t).replace("\n", "\r\n"),
    "title lines": lambda t: 'Export, "March\n\n' + tsv(t),
    "empty rows": lambda t: tsv(t).replace("\n", "\n\n\t\t\n"),
    "padded cells": lambda t: tsv(t).replace("\t", " \t "),
    "trailing separators": lambda t: tsv(t).replace("\n", "\t\n"),
    "trailing separators below the header": lambda t: (
        tsv(t).replace("\n", "\t\n").replace("\t\n", "\n", 1)
    ),
    "header case": lambda t: with_header(t, lambda h: h.title().replace("_", " ")),
    "reversed rows": lambda t: "".join(
        tsv(t).splitlines(True)[:1] + tsv(t).splitlines(True)[:0:-1]
    ),
    "repeated header": lambda t: tsv(t) + tsv(t).splitlines()[0],
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them_give_the_clean_files_graph(tmp_path, way):
    clean, _ = build(write(tmp_path / "clean", **TINY))
    for name, table in TINY.items():
        (tmp_path / f"{name}.csv").write_bytes(SAVED_AS[way](table).encode())
    saved, _ = build(tmp_path)
    assert saved.fingerprint == clean.fingerprint
    assert list(saved.graph.ids["item"].names) == ["Spy Camera", "7", "bag", '50" Lens']


def test_ids_are_text(tmp_path):
    graph = build(write(tmp_path, **TINY))[0].graph
    assert list(graph.ids["user"].ids) == ["NA", "ann"]
    assert list(graph.ids["item"].ids) == ["007", "7", "bag", "lens"]
    assert list(graph.ids["brand"].ids) == ["7", "Acme"]


def test_a_stray_quote_in_a_tab_separated_file_is_an_ordinary_character(tmp_path):
    names = 'type id name \n item 007 "Spy \n item lens Lens" \n item bag "Heroes"'
    assert list(read_plain(write(tmp_path, **TINY | {"names": names})).names.name) == [
        '"Spy',
        'Lens"',
        '"Heroes"',
    ]


def test_one_gzipped_file_is_a_source(tmp_path):
    (tmp_path / "log.tsv.gz").write_bytes(gzip.compress(tsv(INTERACTIONS).encode()))
    assert build(tmp_path / "log.tsv.gz")[1].interactions == {"train": 5, "valid": 1, "test": 2}


@pytest.mark.parametrize(
    "times",
    [
        ["999999999", "1706745600", "1707782400"],
        ["999,999,999", "1,706,745,600", "1,707,782,400"],
        ["999999999000", "1706745600", "1707782400000"],
        ["2023-12-31", "2024-02-01~09:00", "2024-02-01T08:30:00-02:00"],
        ["31/12/2023", "01/02/2024", "13/02/2024"],
        ["12/31/2023", "2/1/2024", "2/13/2024"],
        ["31.12.2023", "01.02.2024", "13.02.2024"],
        ["Dec~31,~2023", "May~1,~2024", "Jun~3,~2024"],
        ["12/31/23~9:05~PM", "2/1/24~11:00~AM", "2/1/24~1:00~PM"],
    ],
)
def test_times_in_any_usual_spelling_keep_their_order(tmp_path, times):
    rows = "user item timestamp\n" + "\n".join(f"u i{n} {times[n]}" for n in (2, 0, 1))
    dataset, _ = build(write(tmp_path, interactions=rows))
    assert [list(dataset.tables[part].item) for part in ("valid", "test")] == [["i1"], ["i2"]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("interactions", "", "is empty"),
        ("interactions", "user\titem\n\n", "a header but no rows"),
        (
            "interactions",
            "user\tproduct\na\tb\n",
            "line 1: no column is called 'item' .found 'user', 'product'",
        ),
        ("interactions", "user,asin,itemId\na,b,c\n", "--column item=asin or --column item=itemId"),
        ("interactions", 'user,item\na,b\nc,"d\ne,f\n', "line 3.*not closed"),
        ("interactions", 'user,item\na,b\nc,"d', "line 3.*not closed"),
        ("interactions", 'user,item,text\na,b,"so\nc,d,a 5" pad\n', "line 2.*not closed"),
        ("interactions", 'user,item\na,"b\nc,d"\n', "line 2.*runs over several lines"),
        ("interactions", "user,item,Item\na,b,c\n", "two columns are called 'item'"),
        ("interactions", "title\nuser\titem\na\tb\n\nc\t\n", "line 5: the empty item"),
        ("interactions", "user\titem\na\tb\tc\n", "line 2"),
        (
            "interactions",
            'user,item,text,split\na,c,"a\nb",train\nd,e,,tset\n',
            "line 4: split 'tset' must be one of",
        ),
        ("interactions", "user,item,split\na,b,test\n", "no interaction has the split 'train'"),
        ("interactions", "user,item,rating\na,b,good\n", "line 2: rating 'good' is not a number"),
        ("interactions", "user;item;rating\na;b;1,234\n", "could be a decimal or thousands"),
        ("interactions", "user,item,timestamp\na,b,01/02/2024\n", "line 2.*day or its month first"),
        ("interactions", "user,item,timestamp\na,b,5\na,c,soon\n", "line 3: timestamp 'soon'"),
        ("aspects", "user,item,aspect,sentiment\nann,7,zoom,5\n", "line 2.*from -1 to"),
        (
            "aspects",
            "user,item,aspect,sentiment\nann,70,zoom,1\n",
            "such as '70'.*such as '007'.*belong together",
        ),
        (
            "triples",
            "head_type,head,relation,tail_type,tail\nitem,70,r,t,x\n",
            "such as '70'.*such as '007'",
        ),
        ("triples", "head_type,head,relation,tail_type,tail\nfilm,7,r,t,x\n", "the type 'item'"),
        (
            "triples",
            "head_type,head,relation,tail_type,tail\nuser,ann,r,item,bag\n",
            "joins a user and an item",
        ),
        ("triples", "head_type,head,relation,tail_type,tail\nitem,7,interact,t,x\n", "rename it"),
        ("names", "type,id,name\nitem,70,x\n", "such as '70'"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(tmp_path, name, text, message):
    (write(tmp_path, **TINY) / f"{name}.tsv").write_text(text)
    with pytest.raises(DataError, match=message):
        build(tmp_path)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("interactions.tsv", "user\titem\nZoë\tb\n".encode("latin-1"), "line 2.*again as UTF-8"),
        ("interactions.tsv", "user\titem\na\tb\n".encode("utf-16"), "save it again as UTF-8"),
        ("interactions.tsv.gz", gzip.compress(b"user\titem\na\tb\n")[:-9], "cannot be read"),
        ("ratings.xlsx", b"PK", "has no interactions.tsv"),
        ("log.csv", b"who,what\na,b\n", "found 'who', 'what'.*--column user=NAME"),
        ("ratings.parquet", b"user,item\na,b\n", "cannot be read as Parquet"),
        ("ratings.csv.zip", b"user,item\na,b\n", "cannot be read"),
    ],
)
def test_unreadable_files_are_named(tmp_path, file, content, message):
    (tmp_path / file).write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_plain(tmp_path)


def folder_of(folder, **files):
    """`ratings_csv="…"` writes ratings.csv."""
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text, encoding="utf-8")
    return folder


def rows(frame):
    return frame.to_numpy().tolist()


@pytest.mark.parametrize(
    "header",
    [
        "userId,movieId,rating,timestamp",
        "reviewerID,asin,overall,unixReviewTime",
        "Customer ID,Product-ID,Stars,Date",
        "user_id:token,item_id:token,rating:float,timestamp:float",
        "# uid,iid,score,time",
    ],
)
def test_the_usual_column_names_need_no_option(tmp_path, header):
    found = read_plain(folder_of(tmp_path, export_csv=f"{header}\na,b,4,9\n")).interactions
    assert found.to_dict("records") == [{"user": "a", "item": "b", "rating": 4, "timestamp": 9}]


def test_a_column_with_kgxais_own_name_wins_and_the_other_is_named(tmp_path):
    source = read_plain(folder_of(tmp_path, ratings_csv="user_id,user,item\n1,ann,b\n"))
    assert rows(source.interactions) == [["ann", "b"]]
    assert source.notes[0].endswith("columns not used: user_id")


def test_a_named_column_applies_to_every_table_that_has_it(tmp_path):
    folder_of(
        tmp_path,
        sales_csv="id,Customer No,article,date\n1,ann,b,soon\n",
        aspects_csv="customer_no,item,aspect,sentiment\nann,b,fit,1\n",
        products_csv="id,sku,brand\nb,X1,Acme\n",
    )
    columns = {"user": "customer_no", "item": "article", "timestamp": ""}
    with pytest.raises(DataError, match=r"--column items\.item=id or"):
        read_plain(tmp_path, columns)
    source = read_plain(tmp_path, columns | {"items.item": "id"})
    assert rows(source.interactions) == rows(source.aspects[["user", "item"]]) == [["ann", "b"]]
    assert set(source.triples["head"]) == {"b"}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"rating": "starz"}, "--column rating=starz matches nothing.*has 'user', 'item'"),
        ({"user": "nobody"}, "--column user=nobody matches nothing"),
        ({"usr": "user"}, "unknown column 'usr'.*user"),
        ({"item.item": "id"}, "unknown table 'item'"),
    ],
)
def test_a_named_column_that_matches_nothing_is_refused(tmp_path, columns, message):
    with pytest.raises(UsageError, match=message):
        read_plain(folder_of(tmp_path, ratings_csv="user,item\na,b\n"), columns)


def test_a_folder_as_movielens_publishes_it(tmp_path):
    folder_of(
        tmp_path,
        ratings_csv="userId,movieId,rating,timestamp\n1,1,4.0,9\n1,2,3.5,8\n",
        movies_csv='movieId,title,genres\n1,"Up, Up (1995)",War|Drama\n2,No,(no genres listed)\n',
        tags_csv="userId,movieId,tag,timestamp\n1,1,fun,9\n",
        README_txt="Summary",
    )
    source = read_plain(tmp_path)
    assert rows(source.interactions) == [["1", "1", 4, 9], ["1", "2", 3.5, 8]]
    assert rows(source.triples) == [
        ["item", "1", "has_genre", "genre", g] for g in ("War", "Drama")
    ]
    assert list(source.names["name"]) == ["Up, Up (1995)", "No"]
    assert source.notes[-1].endswith("no such name: tags.csv")


def test_an_item_table_with_several_ids_is_joined_by_that_of_the_interactions(tmp_path):
    folder_of(tmp_path, plays_csv="user,track_id\na,t\n", items_csv="artist_id,trackId\nx,t\n")
    assert rows(read_plain(tmp_path).triples) == [["item", "t", "has_artist", "artist", "x"]]


def test_a_date_may_be_a_spreadsheets_count_of_days(tmp_path):
    source = read_plain(folder_of(tmp_path, ratings_csv="user;item;date\na;b;45322,39583333\n"))
    assert list(source.interactions.timestamp) == [1706693400]


def test_interactions_are_told_by_their_columns_unless_two_tables_have_them(tmp_path):
    folder_of(tmp_path, may_csv="user,item\na,b\n", people_csv="user,age\na,3\n")
    assert rows(read_plain(tmp_path).interactions) == [["a", "b"]]
    with pytest.raises(DataError, match=r"both june\.csv and may\.csv"):
        read_plain(folder_of(tmp_path, june_csv="user,item\na,c\n"))


def test_files_called_train_and_test_give_the_split(tmp_path):
    folder_of(tmp_path, train_csv="user,item\na,b\n", test_csv="item,user\nc,a\n")
    assert rows(read_plain(tmp_path).interactions) == [["a", "b", "train"], ["a", "c", "test"]]
    with pytest.raises(DataError, match="has the column 'rating'"):
        read_plain(folder_of(tmp_path, val_csv="user,item,rating\na,d,1\n"))


@pytest.mark.parametrize("separator", ",;\t")
def test_review_text_may_span_lines(tmp_path, separator):
    texts = ['Good "zoom",\n\nbad; strap', "", "a\ttab", '"Quoted" start']
    frame = pd.DataFrame({"user": "ann", "item": list("abcd"), "reviewText": texts})
    frame.to_csv(tmp_path / "reviews.txt", sep=separator, index=False)
    source = read_plain(tmp_path)
    assert list(source.interactions.index) == [2, 5, 6, 7]
    assert rows(source.reviews.iloc[:, :3]) == [row for row in rows(frame) if row[2]]
    assert "span several lines, from line 2 on" in source.notes[0]


def test_reviews_may_be_a_table_of_their_own(tmp_path):
    folder_of(tmp_path, orders_csv="user,item\na,b\na,c\n", reviews_csv="uid,sku,review\na,c,Hm\n")
    source = read_plain(tmp_path)
    assert (len(source.interactions), rows(source.reviews)) == (2, [["a", "c", "Hm"]])


def typed_frames():
    times = pd.to_datetime(["2024-01-31 23:30", "2024-02-01 00:15", "2024-02-02 08:00"])
    interactions = {
        "userId": pd.Categorical([3, 3, 4]),
        "movieId": [7.0, 12345678901234.0, 7.0],
        "rating": pd.array([4.1, None, 2], "Float32"),
        "date": times.tz_localize("Asia/Tokyo"),
    }
    items = {"genres": [["War", "Drama"], None], "year": [1995, None], "title": ["Up", 1917]}
    items = pd.DataFrame(items, pd.Index([7, 12345678901234], name="movieId"))
    return {"ratings": pd.DataFrame(interactions).set_index("userId"), "movies": items}


@pytest.mark.parametrize("way", ["frames", "parquet", "gzipped parquet", "to_csv"])
def test_typed_columns_give_the_text_files_graph(tmp_path, way):
    text = folder_of(
        tmp_path / "text",
        ratings_csv="user,item,rating,timestamp\n3,7,4.1,1706711400\n"
        "3,12345678901234,,1706714100\n4,7,2,1706828400\n",
        items_csv="item,genres,year,title\n7,War|Drama,1995,Up\n12345678901234,,,1917\n",
    )
    frames = typed_frames()
    for name, frame in frames.items() if way != "frames" else ():
        frame = frame.astype({"title": str}) if name == "movies" else frame
        if way == "to_csv":
            frame = frame.astype({"movieId": int}) if name == "ratings" else frame
            frame.to_csv(tmp_path / f"{name}.csv")
        elif way == "parquet":
            frame.to_parquet(tmp_path / f"{name}.parquet")
        else:
            (tmp_path / f"{name}.parquet.gz").write_bytes(gzip.compress(frame.to_parquet()))
    source = read_frames(frames) if way == "frames" else read_plain(tmp_path)
    expected = read_plain(text)
    for table in ("interactions", "triples", "names"):
        found, wanted = (getattr(s, table).reset_index(drop=True) for s in (source, expected))
        pd.testing.assert_frame_equal(found, wanted)
    assert build_dataset(source)[0].fingerprint == build_dataset(expected)[0].fingerprint
    pd.testing.assert_frame_equal(frames["ratings"], typed_frames()["ratings"])


def test_parquet_keeps_an_index_of_consecutive_ids_as_metadata(tmp_path):
    frame = pd.DataFrame({"item": ["a", "b"]}, pd.RangeIndex(5, 7, name="user"))
    frame.to_parquet(tmp_path / "log.parquet.gzip", compression="gzip")
    source = read_plain(tmp_path / "log.parquet.gzip")
    assert rows(source.interactions) == [["5", "a"], ["6", "b"]]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (pd.DataFrame({"user": [1, 2], "item": [7, None]}), "DataFrame, row 2: the empty item"),
        (pd.DataFrame({"user": [1], "item": [[7, 8]]}), "must have one item"),
        (pd.DataFrame({"user": [2.0**60], "item": [7]}), "too large to keep every digit"),
        (pd.DataFrame({"user": [], "item": []}), "no rows"),
        (pd.DataFrame([[1, 2]]), "no column is called 'user' or 'item' .found '0', '1'"),
        ({"interactoins": pd.DataFrame()}, "unknown table 'interactoins'"),
        ({"interactions": [1]}, "is a list; give a pandas DataFrame"),
        ({"items": pd.DataFrame()}, "give the interactions"),
    ],
)
def test_frames_that_cannot_be_used_are_refused(frames, message):
    with pytest.raises((DataError, UsageError), match=message):
        read_frames(frames)


def test_dislikes_may_be_parquet_with_the_usual_names(tmp_path):
    frame = pd.DataFrame({"movieId": [7.0, 8.0], "userId": [1, 2], "Scope": ["USER", None]})
    frame.assign(why="dull").to_parquet(tmp_path / "no.parquet")
    found, ignored = read_dislikes(tmp_path / "no.parquet", "item")
    assert (rows(found), ignored) == ([["1", "7", "user"], ["2", "8", "item"]], ("why",))
