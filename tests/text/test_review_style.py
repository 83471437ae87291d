"""`explain --style review`."""

import csv
from types import SimpleNamespace

import pandas as pd
import pytest

import kgxai
from kgxai.core.aspects import members
from kgxai.errors import UsageError
from kgxai.text.faithful import NO_SENTENCE, NO_VERDICT, NO_WORD, FaithfulWriter, says
from kgxai.text.models.guided import Cue, Guided
from kgxai.text.reading import read_texts
from kgxai.text.words import words
from kgxai.workflows.text.review_style import ReviewStyle
from tests.helpers import run, run_json
from tests.text.tiny import (
    CONCEPTS,
    OPINIONS,
    QUICK,
    aspect_of,
    planted_tables,
    planted_workspace,
    sign_of,
)


@pytest.fixture(scope="module")
def written(tmp_path_factory, parser):
    """A few reviews of each item judge the price too: the other way from its own aspect."""
    tables = planted_tables()
    extra = tables["aspects"].query("aspect != 'price'")[::4]
    extra = extra.assign(aspect="price", sentiment=-extra["sentiment"])
    extra["sentence"] = "The price is " + extra["sentiment"].map(OPINIONS) + ", and it lasts."
    tables["aspects"] = pd.concat([tables["aspects"], extra])
    workspace = planted_workspace(tmp_path_factory.mktemp("written"), tables)
    kgxai.concepts(source=CONCEPTS, workspace=workspace)
    kgxai.train("ceer", workspace=workspace, settings=QUICK | {"epochs": 4})
    kgxai.train("ceer-guided", workspace=workspace, settings={"batch": 32, "epochs": 8})
    kgxai.distill("efm", "sam", workspace=workspace, settings={"epochs": 2})
    return workspace


def test_a_sentence_has_the_students_aspect_and_the_items_own_verdict(written):
    plain = list(kgxai.explain_all(workspace=written, top=5))
    rows = list(kgxai.explain_all(workspace=written, top=5, style="review"))
    assert [row.reasons for row in rows] == [row.reasons for row in plain]
    seen = set()
    for row, template in zip(rows, plain, strict=True):
        aspect = row.reasons[0].aspect
        assert row.generated == (aspect in ("price", aspect_of(row.item)))
        if row.generated:
            sign = sign_of(row.item) * (1 if aspect == aspect_of(row.item) else -1)
            assert row.text.endswith(f"he {aspect} is {OPINIONS[sign]}.")
            seen.add(sign)
        else:
            assert (row.text, row.fallback) == (template.text, NO_VERDICT)
    assert seen == {1, -1}


def test_the_cue_overrules_what_ceer_would_write(written):
    style = ReviewStyle(kgxai.Models(written))
    cases = [("u00", "i01", aspect) for aspect in ("sound", "price", "strap")]
    expected = [("The sound is great.", ""), ("The price is awful.", ""), ("", NO_VERDICT)]
    assert style.sentences(cases) == expected
    assert style.sentences([]) == []


def test_a_writer_that_gets_it_wrong_gives_way_to_the_template(written, monkeypatch):
    def wrong(self, users, items, cues, attempt):
        return [("the", cue.feature, "is", OPINIONS[-cue.sentiment]) for cue in cues]

    monkeypatch.setattr(Guided, "write_about", wrong)
    found = ReviewStyle(kgxai.Models(written)).sentences([("u00", "i01", "sound")])
    assert found == [("", NO_SENTENCE)]


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("These strings are great.", True),
        ("The strings are not great.", False),
        ("I bought the strings.", False),
        ("The case for the strings is great.", False),
        ("The strings are great, but the case is awful.", False),
    ],
)
def test_what_counts_as_praise_of_the_strings(parser, text, right):
    (reading,) = read_texts([text], "en_core_web_sm")
    assert says(Cue("string", "strings", 1), words(text), reading.mentions) == right


def test_too_good_is_no_complaint(parser):
    texts = ["The strings are too good.", "The strings are too thin."]
    readings = read_texts(texts, "en_core_web_sm")
    found = [
        says(Cue("string", "strings", -1), words(t), r.mentions)
        for t, r in zip(texts, readings, strict=True)
    ]
    assert found == [False, True]


def test_a_rare_word_must_be_in_the_items_own_reviews(planted):
    models = kgxai.Models(planted)
    corpus = models.text.corpus
    corpus.reviews[0] += " It is an Acme."
    writer = FaithfulWriter(SimpleNamespace(corpus=corpus), members(models.graph), "")
    item, case = (
        int(corpus.train.items[0]),
        (Cue("price", "price", 1), words("The Acme price is great")),
    )
    assert [writer.grounded(row, *case) for row in (item, (item + 1) % 16)] == [True, False]


def test_generated_sentences_are_marked_in_every_output(written, tmp_path):
    command = "explain", "-w", written, "--style", "review", "--user", "u00"
    rows = run_json(*command)
    shown = run(*command).stdout
    assert shown.count("Generated: ") == sum(row["generated"] for row in rows) > 0
    assert all(row["reasons"][0]["text"] in shown for row in rows)
    run(*command, "--out", tmp_path / "rows.csv")
    marks = [
        row["generated"] for row in csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    ]
    assert marks == [str(row["generated"]) for row in rows]


def test_reasons_that_are_not_aspects_are_refused_before_any_training(planted):
    with pytest.raises(UsageError, match="add --teacher efm --by anchored"):
        kgxai.explain("u00", workspace=planted, teacher="pgpr", style="review")
    assert not (planted / "models").exists()


def test_a_concept_is_never_named_by_a_member_that_the_item_lacks(tmp_path):
    tables = planted_tables()
    said = tables["aspects"]
    said.loc[said["aspect"] == "strap", "sentence"] = "It sits well on the shoulder."
    plain = planted_workspace(tmp_path / "plain", tables)
    kgxai.concepts(source=CONCEPTS, workspace=plain, into=tmp_path / "joined")
    models = kgxai.Models(tmp_path / "joined")
    model = SimpleNamespace(corpus=models.text.corpus)
    writer, parts = (
        FaithfulWriter(model, members(models.graph), ""),
        models.graph.ids["aspect"].row("parts"),
    )
    assert [writer.cue(item, parts) for item in (2, 3)] == [NO_WORD, Cue("battery", "battery", 1)]
