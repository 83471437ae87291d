import csv
import gzip
import io

import pytest

from kgxai.data.plain import read_plain
from kgxai.errors import DataError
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
        ("interactions", "user,item,Item\na,b,c\n", "two columns are called 'item'"),
        ("interactions", "title\nuser\titem\na\tb\n\nc\t\n", "line 5: the empty item"),
        ("interactions", "user\titem\na\tb\tc\n", "line 2"),
        (
            "interactions",
            'user,item,split\n"a\nb",c,train\nd,e,tset\n',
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
            "such as '70'.*such as '007'.*zeros",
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
        ("interactions.tsv", "user\titem\nZoë\tb\n".encode("latin-1"), "save it again as UTF-8"),
        ("interactions.tsv", "user\titem\na\tb\n".encode("utf-16"), "save it again as UTF-8"),
        ("interactions.tsv.gz", gzip.compress(b"user\titem\na\tb\n")[:-9], "cannot be read"),
        ("ratings.tsv", b"user\titem\na\tb\n", "has no interactions.tsv"),
    ],
)
def test_unreadable_files_are_named(tmp_path, file, content, message):
    (tmp_path / file).write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_plain(tmp_path)
