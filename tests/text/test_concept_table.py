import io

import pandas as pd
import pytest

from kgxai.data.concepts import read_concepts
from kgxai.errors import DataError
from kgxai.workflows.formats import write_csv

ROWS = [["price", "cheap", 0.5], ["price", "cost", 0.25], ["sound", "sound quality", 1.0]]


@pytest.fixture
def read(tmp_path):
    def rows(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_concepts(tmp_path / "t.csv")[0].to_numpy().tolist()

    return rows


@pytest.mark.parametrize(
    "text",
    [
        "concept,word,level\nprice,cheap,0.5\nprice,cost,.25\nsound,sound quality,1\n",
        "\ufeffConcept;Word;Level\r\nPrice;CHEAP;0,5\r\n;;\r\nprice;cost;0,25\r\n"
        "Sound; Sound  Quality ;1\r\n",
        "My concepts\n\nlevel\tword\tconcept\tnote\n50%\tcheap\tprice\n25%\tcost\tprice\tok\n"
        "100%\tsound quality\tsound\n25%\tcost\tprice\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == ROWS


def test_words_stay_text_through_writing_and_reading(read):
    words = [
        "null",
        "nan",
        "true",
        "n/a",
        "1/4",
        "007",
        "1,000",
        "$9.50",
        "-ish",
        "=x",
        "'em",
        "#1",
    ]
    rows = [[word, word, 0.1234] for word in [*words, "word", "it's", "é"]]
    write_csv(text := io.StringIO(), ["concept", "word", "level"], rows)
    assert read(text.getvalue()) == rows


def test_a_cell_may_list_words_and_levels_may_be_left_out(read):
    rows = read('concept,words\nprice,"cheap, cost;$1,000,"\n')
    assert rows == [["price", word, 1.0] for word in ("cheap", "cost", "$1,000")]


def test_an_empty_level_is_that_of_its_neighbours(read):
    rows = read("concept,word,level\na,u,0.1\na,v,\nb,w,0.3\nb,x,0.5\nc,y,\n")
    assert [level for *_, level in rows] == [0.1, 0.1, 0.3, 0.5, 0.3]


def test_a_dataframe_is_read_too():
    given = pd.DataFrame(ROWS, columns=["concept", "word", "level"])
    assert read_concepts(given)[0].to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("concept,word\na,x\nb,y\nc,X\n", "line 4: the word 'x' is in .*'c', and in 'a' on line 2"),
        ("concept,word,level\na,x,7\n", "line 2: level '7' must be from 0 to 1"),
        ("concept,word,level\na,x,high\n", "line 2: level 'high' is not a number"),
        ("concept,word\na,x\n,y\n", "line 3: the empty concept"),
        ("concept,word\n", "lists no word"),
        ("name,word\na,x\n", "no column is called 'concept'"),
    ],
)
def test_a_bad_table_gives_the_line_and_the_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)
