import numpy as np
import pandas as pd
import pytest

from kgxai.data.scores import read_scores
from kgxai.errors import DataError, UsageError


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        (tmp_path / "recs.csv").write_text(text.replace(" ", "\n"))
        return read_scores(tmp_path / "recs.csv", columns)

    return read


def rows(found):
    return found.rows.to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        "user,item,score NA,007,1.5 NA,7,-2.125",
        "Item_ID;userId;Prediction;rating 7;NA;-2,125;5 007;NA;1,5;1",
        "user,item,rating NA,007,1.5 NA,7,-2.125",
        "Recs user,item,position,score NA,7,1,-2.125  NA,007,0,15e-1",
    ],
)
def test_scores_as_systems_write_them(read, text):
    found = read(text)
    assert rows(found) == [["NA", "007", 1.5], ["NA", "7", -2.125]]
    assert found.dropped == []


@pytest.mark.parametrize(
    "text",
    [
        "user,item,rank a,y,1001 a,x,1",
        "user,item,pos a,y,1000 a,x,0",
        "user;item;rank a;y;1.001 a;x;1",
        "user,item,score,rank a,y,,1001 a,x,,1",
    ],
)
def test_ranks_count_from_one_and_are_negated(read, text):
    found = read(text)
    assert rows(found) == [["a", "x", -1], ["a", "y", -1001]]


def test_frames_and_parquet_give_the_same_rows(tmp_path):
    frame = pd.DataFrame({"who": [1, 1, 2], "item": [7, 8, None], "p": [1 / 3, 0.5, None]})
    frame.to_parquet(tmp_path / "recs.parquet")
    for given in (frame, str(tmp_path / "recs.parquet")):
        found = read_scores(given, {"user": "who", "score": "p"})
        assert rows(found) == [["1", "8", 0.5], ["1", "7", 1 / 3]]
        assert [(d.rows, d.reason) for d in found.dropped] == [(1, "have no score")]


def test_every_row_is_kept_or_accounted_for(read):
    found = read(
        "user,item,score a,x,1 a,x,3 a,x,3 a,y,3 a,z, a,w,NaN b,x,-inf b,y,-3.4028235e+38 b,z,3"
    )
    assert rows(found) == [["a", "x", 3], ["a", "y", 3], ["b", "z", 3]]
    assert [d.rows for d in found.dropped] == [2, 2, 1, 1]
    assert "line 2" in found.dropped[-1].reason
    assert found.notes[-1].endswith("rows that tie with another of the same user: 1")


def test_ranks_order_scores_that_were_rounded_to_the_same(read):
    found = read("user,item,score,rank a,x,.5,3 a,y,.5,2 a,w,.4999999,4 a,z,.9,1 b,x,0,2 b,y,0,1")
    assert list(found.rows.item) == list("zyxwyx")
    assert (found.rows.groupby("user").score.diff().dropna() < 0).all()
    np.testing.assert_allclose(found.rows.score, [0.9, 0.5, 0.5, 0.5, 0, 0], atol=1e-6)


def test_a_rank_that_contradicts_the_score_is_refused_until_one_is_chosen(read):
    text = "user,item,score,rank a,x,0.2,1 a,y,0.7,2"
    with pytest.raises(DataError, match=r"line 2.*0\.2 at rank 1.*0\.7 at rank 2 .*line 3"):
        read(text)
    assert list(read(text, score="").rows.item) == ["x", "y"]
    assert list(read(text, rank="").rows.item) == ["y", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item a,x a,y", "order of the rows could mean anything; add a column rank"),
        ("user,item,pred,probability a,x,1,1", "--column score=pred or --column score=probability"),
        ("user,item,score", "no row with a score"),
        ("user,item,score a,x,1 a,,2", "line 3: the empty item"),
        ("user,item,score a,x,high", "line 2: score 'high' is not a number"),
        ("user,item,score a,x,inf", "line 2: score 'inf' is too large"),
        ("user,item,rank a,x,0.93", "line 2: rank '0.93' is not a place"),
        ("user,item,rank a,x,-1", "line 2: rank '-1' is not a place"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_a_named_column_must_exist(read):
    with pytest.raises(UsageError, match="--column score=p matches nothing"):
        read("user,item,score a,x,1", score="p")


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("lists", "scores"),
    [
        ({"items": [[8, 7], [], [9]], "seen": [[1], [2], [3]]}, [-1, -2, -1]),
        ({"item": [["7", "8"], None, ["9"]], "scores": [[1, 4], None, [2]]}, [4, 1, 2]),
        (
            {
                "recommendations": [
                    [{"movieId": 8, "rating": 4.0}, {"movieId": 7, "rating": 1.0}],
                    [],
                    [{"movieId": 9, "rating": 2.0}],
                ]
            },
            [4, 1, 2],
        ),
    ],
)
def test_a_row_may_hold_a_users_whole_list(tmp_path, lists, scores, stored):
    frame = pd.DataFrame({"userId": ["a", "b", "c"], **lists})
    frame.to_parquet(tmp_path / "part-0.parquet")
    found = read_scores(tmp_path if stored else frame)
    assert [row[:2] for row in rows(found)] == [["a", "8"], ["a", "7"], ["c", "9"]]
    assert list(found.rows.score) == scores
    assert any(note.endswith("an empty list: 1") for note in found.notes)


def test_lists_that_cannot_be_paired_are_refused(read):
    with pytest.raises(DataError, match=r"row 1.*differ in length"):
        read_scores(pd.DataFrame({"user": [1], "items": [[7, 8]], "scores": [[0.5]]}))
    with pytest.raises(DataError, match=r"line 2.*is a list"):
        read('user,item,score 1,"[7,8]",1')
