import csv
import gzip
import zipfile
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgxai.data import delimited, files
from kgxai.data.files import MIB, read_lines
from kgxai.data.tables import read_table
from kgxai.errors import DataError

PAIR, RATED = ("user", "item"), ("user", "item", "rating")


def zipped(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_lines_keep_their_numbers_however_the_file_is_packed(tmp_path):
    data = "\ufeffa b\r\n\r\n \r\né\r\n".encode()
    (tmp_path / "x.txt").write_bytes(data)
    (tmp_path / "x.txt.GZ").write_bytes(gzip.compress(data))
    zipped(tmp_path / "x.zip", {"d/": b"", "d/x.txt": data, "__MACOSX/d/._x.txt": b"\0"})
    for path in tmp_path.iterdir():
        assert list(read_lines(path)) == [(1, "a b"), (4, "é")]


def test_a_zip_of_several_files_is_refused(tmp_path):
    with pytest.raises(DataError, match="holds 2 files, not one; unzip it"):
        list(read_lines(zipped(tmp_path / "x.zip", {"a": b"1", "b": b"2"})))


def test_a_line_may_be_as_long_as_the_limit_and_no_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LINE", 2 * MIB)
    (tmp_path / "x").write_bytes(b"a\n" + b"b" * 2 * MIB + b"\n" + b"c" * (2 * MIB + 1))
    lines = read_lines(tmp_path / "x")
    assert [len(next(lines)[1]) for _ in range(2)] == [1, 2 * MIB]
    with pytest.raises(DataError, match="line 3: the line is longer than the limit of 2 MiB"):
        next(lines)


def test_a_gzip_bomb_is_refused_early_even_behind_an_ordinary_start(tmp_path):
    start = np.random.default_rng(0).bytes(MIB).hex("\n", 40).encode()
    filler = gzip.compress((b"a" * 1023 + b"\n") * 4096)
    (tmp_path / "x.gz").write_bytes(gzip.compress(start, 1) + filler * 2500)
    with files.open_input(tmp_path / "x.gz") as stream:
        sizes = []
        with pytest.raises(DataError, match="limit of 200 times its size"):
            sizes.extend(map(len, iter(lambda: stream.read(MIB), b"")))
    assert sum(sizes) < 100 * MIB


def test_zip_and_parquet_bombs_are_refused_by_their_metadata(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_FREE_BYTES", 0)
    zipped(tmp_path / "x.zip", {"x.csv": b"user,item\n" + b"a,b\n" * MIB})
    many = pa.repeat(1, MIB)
    pq.write_table(pa.table({"user": many, "item": many}), tmp_path / "rows.parquet")
    # A long text is stored once, however many rows hold it.
    long = pa.DictionaryArray.from_arrays([0] * 2000, ["a" * 10_000])
    pq.write_table(pa.table({"user": long, "item": long}), tmp_path / "text.parquet")
    for path in tmp_path.iterdir():
        with pytest.raises(DataError, match="limit of 200 times its size"):
            read_table(path, PAIR)


@pytest.mark.parametrize("block", [1, 7, 20, MIB])
def test_rows_and_their_lines_do_not_depend_on_where_blocks_end(tmp_path, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    text = 'Title\nuser,item,text\na,1,x\n\nb,2,"y,\n\n""z"""\nc,3\n,,\n'
    text += '\ufeffuser,item,text\nd, "4" ,w,\ne,5,v'
    (tmp_path / "x.csv").write_text(text, encoding="utf-8")
    table = read_table(tmp_path / "x.csv", PAIR, ["text"])
    assert list(table.rows.itertuples(name=None)) == [
        (3, "a", "1", "x"),
        (5, "b", "2", 'y,\n\n"z"'),
        (8, "c", "3", ""),
        (11, "d", "4", "w"),
        (12, "e", "5", "v"),
    ]
    assert table.notes[0].endswith("taken for a title and skipped: line 1")


@pytest.mark.parametrize("separator", ["\t", ",", ";", " ", "  ", "::"])
@pytest.mark.parametrize("top", ["", "user|item|rating\n", "who|what|how\n", "Export of 2024\n\n"])
def test_a_file_without_a_header_may_have_been_given_one(tmp_path, separator, top):
    (tmp_path / "x.txt").write_text((top + "A1|007|4.5\nB|7|3 \n\nC|8|1\n").replace("|", separator))
    table = read_table(
        tmp_path / "x.txt", PAIR, ["rating", "timestamp"], header=[*RATED, "timestamp"]
    )
    assert table.rows.to_numpy().tolist() == [
        ["A1", "007", "4.5"],
        ["B", "7", "3"],
        ["C", "8", "1"],
    ]
    assert table.rows.index[0] == top.count("\n") + 1


def test_decimal_commas_do_not_part_the_cells_of_a_file_without_a_header(tmp_path):
    (tmp_path / "x.txt").write_text("Export, May\na;b;4,5\nc;d;3,0\n")
    table = read_table(tmp_path / "x.txt", PAIR, ["rating"], header=RATED)
    assert list(table.rows.rating) == ["4,5", "3,0"]


def test_a_bad_first_row_without_a_header_is_not_taken_for_a_title(tmp_path):
    for first in ("1,,", "u1,i1,good", "NA,i1,3"):
        (tmp_path / "x.txt").write_text(f"{first}\nu2,i2,4\nu3,i3,5\n")
        assert list(read_table(tmp_path / "x.txt", RATED, header=RATED).rows.index) == [1, 2, 3]


def test_other_columns_are_kept_with_their_declared_types(tmp_path):
    (tmp_path / "x.item").write_text("item_id:token\tClass:token_seq\tRelease Year\n1\tA B\t1995\n")
    table = read_table(tmp_path / "x.item", ["item"], others=True)
    assert table.rows.to_dict("records") == [{"item": "1", "class": "A B", "release_year": "1995"}]
    assert table.types == {"item": "token", "class": "token_seq"}


@given(
    rows=st.lists(st.tuples(*[st.text('a ,"\n\t;', max_size=5)] * 2), min_size=1, max_size=6),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.integers(1, 40),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, quoting, block):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, quoting=quoting).writerows([PAIR, *rows])
    with mock.patch.object(delimited, "BLOCK", block):
        found = read_table(path, PAIR).rows.to_numpy().tolist()
    stripped = [[cell.strip() for cell in row] for row in rows]
    assert found == [row for row in stripped if any(row)]
