"""From a table of reviews to a table of mentions."""

import subprocess
import sys

import pandas as pd
import pytest

from kgxai.errors import DataError, UsageError
from kgxai.text import parser as loading
from kgxai.text import reading
from kgxai.text.aspects import ExtractorSettings, MissingParser, extract_mentions
from kgxai.text.vocabulary import name_aspects

SPANISH = "El producto es muy bueno"


def table(*texts):
    users = [f"u{number:03}" for number in range(len(texts))]
    return pd.DataFrame({"user": users, "item": "kettle", "text": list(texts)})


def aspects(*texts, **settings):
    found = extract_mentions(table(*texts), ExtractorSettings(**settings))
    return found.mentions["aspect"].tolist()


def test_each_mention_is_a_row_with_its_review(parser):
    reviews = table("The lids are great.The handle isn't sturdy.", "I love the <b>lid</b>")
    found = extract_mentions(reviews.set_axis([7, 7]))
    assert found.mentions.to_dict("split", index=False) == {
        "columns": ["user", "item", "aspect", "sentiment", "opinion", "sentence", "place"],
        "data": [
            ["u000", "kettle", "handle", -1, "not sturdy", "The handle isn't sturdy.", 1],
            ["u000", "kettle", "lid", 1, "great", "The lids are great.", 0],
            ["u001", "kettle", "lid", 1, "love", "I love the lid", 0],
        ],
    }
    assert found.skipped == {}


def test_every_review_gives_a_mention_or_is_counted(parser):
    useful = ["The lid is great."] * 2
    others = [None, "", "<br />", ":-) 5", SPANISH, "It came on Monday.", "The handle is ugly."]
    found = extract_mentions(table(*useful, *others), ExtractorSettings(min_reviews=2))
    assert found.mentions["user"].tolist() == ["u000", "u001"]
    assert found.skipped == {
        "have no text": 4,
        "are not in English": 1,
        "give no opinion on an aspect": 1,
        "judge only rare aspects": 1,
    }


def test_a_very_long_review_is_read_to_its_end(parser):
    assert aspects("It came on Monday. " * 600 + "The lid is great.") == ["lid"]


def test_the_commonest_aspects_are_kept_and_a_review_counts_once(parser):
    texts = ["The lid is great."] * 2 + ["The handle is ugly, awkward and flimsy."]
    assert aspects(*texts, max_aspects=1) == ["lid", "lid"]
    assert aspects(*texts, min_reviews=2) == ["lid", "lid"]


def test_a_larger_corpus_asks_more_of_an_aspect(parser):
    assert "handle" in aspects("The handle is ugly.", *["The lid is great."] * 9)
    assert "handle" not in aspects("The handle is ugly.", *["The lid is great."] * 99)


def test_a_compound_is_an_aspect_where_it_is_usual_or_its_noun_needs_it():
    rows = [
        *[("supply", "power supply")] * 2,
        *[("lid", "")] * 4,
        ("lids", ""),
        *[("lid", "kettle lid")] * 2,
        *[("quality", "")] * 5,
        *[("quality", "sound quality")] * 2,
        ("", "shelf life"),
    ]
    found = pd.DataFrame(rows, columns=["noun", "compound"]).reset_index(names="review")
    assert name_aspects(found, least=2).value_counts().to_dict() == {
        "power supply": 2,
        "lid": 7,
        "quality": 5,
        "sound quality": 2,
        "": 1,
    }


def test_a_missed_plural_joins_its_singular_and_other_words_in_s_do_not():
    folded = {"batteries": "battery", "knives": "knife", "boxes": "box"}
    nouns = [*folded, *folded.values(), "shorts", "short", "lens", "len", "bass", "bas"]
    found = pd.DataFrame({"noun": nouns, "compound": ""}).reset_index(names="review")
    assert name_aspects(found, least=1).tolist() == [folded.get(noun, noun) for noun in nouns]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([], "there are no reviews"),
        ([None, ""], "of the 2 reviews, 2 have no text;"),
        ([SPANISH, ""], "1 have no text, 1 are not in English;"),
        (["It came on Monday."], "1 give no opinion on an aspect;"),
        (["The lid is great.", "The handle is ugly."], "2 or more.*'handle', is in 1.*min_reviews"),
    ],
)
def test_finding_nothing_says_why(parser, texts, cause):
    with pytest.raises(DataError, match=cause):
        aspects(*texts, min_reviews=2)


def test_a_missing_column_is_named():
    with pytest.raises(DataError, match="no column 'text'"):
        extract_mentions(table("Nice lid").rename(columns={"text": "body"}))


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(MissingParser, match=r"pip install '\.\[text\]'"):
        aspects("Nice lid", parser="en_core_web_absent")


def test_a_missing_model_gives_its_install_command(parser, tmp_path):
    with pytest.raises(MissingParser, match="python -m spacy download en_core_web_absent"):
        aspects("Nice lid", parser="en_core_web_absent")
    with pytest.raises(MissingParser, match="nor the folder of one"):
        aspects("Nice lid", parser=str(tmp_path))


def test_a_model_can_be_a_folder_and_must_parse_english(parser):
    assert aspects("The lid is great.", parser=str(parser.path)) == ["lid"]
    with pytest.raises(UsageError, match="has no parser"):
        aspects("Nice lid", parser="blank:en")
    with pytest.raises(UsageError, match="is not for English"):
        aspects("Nice lid", parser="blank:de")


def test_a_parser_that_has_seen_too_many_strings_is_replaced(parser, monkeypatch):
    before = loading.load_parser(loading.DEFAULT_PARSER)
    monkeypatch.setattr(reading, "_MOST_STRINGS", 0)
    assert aspects("The lid is great.") == ["lid"]
    assert loading.load_parser(loading.DEFAULT_PARSER) is not before


def test_the_signs_planted_in_the_shop_are_found(parser, shop):
    planted = shop.source.aspects.drop_duplicates("sentence")
    found = extract_mentions(table(*planted["sentence"]), ExtractorSettings(min_reviews=1))
    both = found.mentions.merge(planted, on="sentence")
    assert len(both) > 0.5 * len(planted)
    assert (both["sentiment_x"] == both["sentiment_y"]).all()


def test_row_order_and_processes_change_nothing_in_a_script_with_no_main_guard(parser, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import pandas as pd, torch
from kgxai.text import reading
from kgxai.text.aspects import ExtractorSettings, extract_mentions

torch.ones(300, 300) @ torch.ones(300, 300)
reading.CHUNK = 100
texts = [f"The {a} is {b}." for a in ("lid", "handle", "cord") for b in ("great", "poor", "ugly")]
reviews = pd.DataFrame({"user": list("abcdefghi"), "item": "kettle", "text": texts})
one = extract_mentions(reviews, ExtractorSettings(processes=1))
two = extract_mentions(reviews[::-1], ExtractorSettings(processes=2))
print(one.mentions.equals(two.mentions), len(two.mentions))
""")
    assert subprocess.check_output([sys.executable, script], text=True) == "True 9\n"


def test_ten_real_reviews_give_something(parser, real_data):
    path = real_data / "format-samples/amazon-2023/Gift_Cards.sample.jsonl"
    found = extract_mentions(table(*pd.read_json(path, lines=True)["text"])).mentions
    assert {"gift", "tin"} <= set(found["aspect"])
    assert (found["sentiment"] == 1).all()
