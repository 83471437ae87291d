"""IDs that an export has damaged, and columns that could be mistaken for them."""

from decimal import Decimal

import pandas as pd
import pytest

from kgxai.data.build import build_dataset
from kgxai.data.formats.detect import read_source
from kgxai.data.ids import require_same_spelling
from kgxai.data.plain import read_frames
from kgxai.errors import DataError
from tests.data.test_reading import folder_of, rows


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ("001 002 100", "1 2 100", "a has the ID '001' where b has '1'.*2 such.*leading zeros"),
        ("1 2 3 4 5", "2.0", "'2' where b has '2.0'.*floats"),
        ("b00x k", "B00X k", "'b00x' where b has 'B00X'.*letter case"),
    ],
)
def test_ids_spelt_in_two_ways_are_refused_with_the_cause(ours, theirs, message):
    with pytest.raises(DataError, match=message):
        require_same_spelling(ours.split(), theirs.split(), "a", "b")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("007 7", "7 8"), ("007 7", "07"), ("a 1 2 3 4", "A 5 6 7 8"), ("1", "")],
)
def test_ids_that_only_resemble_each_other_pass(ours, theirs):
    require_same_spelling(set(ours.split()), set(theirs.split()), "a", "b")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"ratings_csv": "user,item\na,01\na,10\n", "items_csv": "item,brand\n1,x\n10,x\n"},
            r"items\.csv has the item '1' where .*ratings\.csv has '01'",
        ),
        (
            {"train_csv": "user,item\n1,a\n", "test_csv": "user,item\n1.0,b\n"},
            r"train\.csv has the user '1' where .*test\.csv has '1\.0'",
        ),
        ({"r_csv": "user,isbn\na,9.78014E+12\n"}, "line 2: item .*loses digits"),
        ({"r_csv": "user,item\na,b\n\\N,b\n"}, "line 3: user .*missing value"),
        ({"r_csv": "user,item\na,NULL\n"}, "line 2: item 'NULL'"),
        ({"rating_txt": '1,a,5\n1,"b,4\n2,c",3\n'}, "line 2.*over several lines"),
        ({"a_inter": 'user_id:token,item_id:token\n1,"b\n2,c"\n'}, "line 2.*over several lines"),
        ({"r_tsv": '"user"\t"item"\t"rating"\n"4"\t1\t1\t\n"2"\t1\t2\t\n'}, "R's row names"),
        ({"r_tsv": "user\titem\n1\tann\tmug\n"}, "R's row names"),
        ({"r_csv": "user,item_id,item\na,1,Mug\na,2,Mug\n"}, "line 3.*--column item=item_id"),
        ({"r_csv": "user,user_id,item\nann,1,a\nAnn,1,b\n"}, "line 3.*one to one"),
        ({"r_csv": "1,2,5\n1,3,4\n"}, "line 1.*no header; add .*such as user,item,rating,"),
        ({"r_csv": "user,item,label\na,b,0\n"}, "every label is 0"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        build_dataset(read_source(folder_of(tmp_path, **files)))


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ("user,item\n----,----\nNA,b\nNA,c\n", []),
        (" user | item\n------+-----\n NA | b\n NA | c\n", []),
        ("user,item,artist_id\nNA,b,1\nNA,c,1\n", []),
        ("user,item,label\nNA,b,1\nNA,x,0\nNA,c,1.0\n", [1]),
        ("user,item,label\nNA,b,Motown\nNA,c,\n", []),
        ("Export,Shop,2024\nuser,item\nNA,b\nNA,c\n", []),
    ],
)
def test_only_what_a_user_chose_is_an_interaction(tmp_path, text, left_out):
    source = read_source(folder_of(tmp_path, rating_csv=text))
    assert rows(source.interactions) == [["NA", "b"], ["NA", "c"]]
    assert [entry.rows for entry in source.dropped] == left_out
    assert source.description.endswith("(plain layout)")


def test_whole_decimals_are_the_ids_that_integers_would_be():
    ids = [Decimal(n).quantize(Decimal("1.0000000000")) for n in (0, 10)]
    source = read_frames(pd.DataFrame({"user": ids, "item": "a"}))
    assert list(source.interactions.user) == ["0", "10"]
