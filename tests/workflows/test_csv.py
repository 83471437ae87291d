import csv
import io

import pandas as pd
import pytest

import kgxai
from kgxai.workflows.formats import write_csv
from tests.helpers import run, run_json


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+A1", "'+A1"),
        ("-2+3", "'-2+3"),
        ("\r\n@A1", "'  @A1"),
        ("＝A1", "'＝A1"),
        ('"=A1', "'\"=A1"),
        ("a;=A1", "a;'=A1"),
        ("a,=A1", "a,=A1"),
        ("Jay-Z; live", "Jay-Z; live"),
        ("-7", "-7"),
        (-1e-9, "-1e-09"),
        (float("nan"), ""),
    ],
)
def test_no_cell_is_a_formula_and_numbers_stay_numbers(value, cell):
    text = io.StringIO()
    write_csv(text, ["=name", "n"], [[value, 1]])
    assert list(csv.reader(io.StringIO(text.getvalue()))) == [["'=name", "n"], [cell, "1"]]


@pytest.mark.parametrize(("command", "more"), [("recommend", []), ("explain", ["text"])])
def test_a_csv_has_the_rows_of_the_json(trained, tmp_path, command, more):
    common = command, "--user", "u001", "--top", 3, "-w", trained
    assert run_json(*common, "--out", tmp_path / "x.csv")["rows"] == 3
    expected = pd.DataFrame(run_json(*common))[["user", "item", "name", "rank", "score", *more]]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "x.csv"), expected)


def test_peoples_ids_and_names_are_made_inert(tmp_path):
    frames = {
        "interactions": pd.DataFrame({"user": ["@ann", "bob"], "item": ["a", "=b"]}),
        "names": pd.DataFrame({"type": ["item"], "id": ["=b"], "name": ["+SUM(A1)"]}),
    }
    kgxai.build_graph(frames, workspace=tmp_path / "w")
    arguments = "--teacher", "popularity", "--user", "@ann", "-w", tmp_path / "w"
    run("recommend", *arguments, "--out", tmp_path / "x.csv")
    assert (tmp_path / "x.csv").read_text().splitlines()[1].startswith("'@ann,'=b,'+SUM(A1),1,")
