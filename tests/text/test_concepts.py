import json
import shutil
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from click.testing import CliRunner

import kgxai
from kgxai.cli import main
from kgxai.errors import DataError, UsageError, WorkspaceError
from kgxai.text.concepts.mining import ConceptSettings
from kgxai.workflows.text.concepts import mine
from tests.text.tiny import ASPECTS, planted_tables, planted_workspace

OWN = pd.DataFrame({"concept": ["Money", "money", "sound"], "word": ["price", "battery", "sound"]})


@pytest.fixture(scope="module")
def quick(encoder):
    return {"encoder": encoder, "steps": 60, "max_reviews": 150}


@pytest.fixture(scope="module")
def first(_planted, quick, tmp_path_factory):
    folder = shutil.copytree(_planted, tmp_path_factory.mktemp("mined") / "w")
    return folder, kgxai.concepts(workspace=folder, settings=quick)


@pytest.fixture
def mined(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "mined")


def inputs(workspace):
    return kgxai.Models(workspace).text


def edit(workspace):
    file = inputs(workspace).stored_table().file
    file.write_text(file.read_text() + "price,bucks\n")
    return file


def test_opinions_are_the_informative_words_and_each_aspect_has_a_concept(first):
    folder, result = first
    assert next(iter(result.informative)) in ("great", "awful")
    assert all(aspect in result.groups[aspect] for aspect in ASPECTS)
    assert (result.reviews, result.reused, result.edited) == (150, False, False)
    assert Path(result.path) == folder / f"concepts/{inputs(folder).corpus.reviews_fingerprint}.csv"


def test_mining_without_storing_gives_the_same_table(first, planted, quick):
    found = mine(inputs(planted), ConceptSettings(**quick), seed=0)
    assert found.fingerprint == first[1].fingerprint
    assert not (planted / "concepts").exists()


def test_held_out_reviews_change_no_level_and_no_concept(first, quick, tmp_path):
    tables, held = planted_tables(), inputs(first[0]).dataset.tables
    pairs = pd.concat([held["valid"], held["test"]]).set_index(["user", "item"]).index
    out = tables["aspects"].set_index(["user", "item"]).index.isin(pairs)
    tables["aspects"].loc[out, ["aspect", "sentence"]] = ["zither", "The zither is awful great."]
    tables["interactions"].loc[out, "rating"] = 1.0
    result = kgxai.concepts(workspace=planted_workspace(tmp_path, tables), settings=quick)
    assert out.any()
    assert Path(result.path).read_bytes() == Path(first[1].path).read_bytes()


def test_without_a_bottleneck_the_commonest_words_are_kept_and_aspects_always(mined, quick):
    kgxai.concepts(workspace=mined, settings={**quick, "levels": "none", "words": 2})
    table = inputs(mined).concepts().table
    assert set(table["word"]) == {"the", "is", *ASPECTS}
    assert set(table["level"]) == {1}


def test_ratings_that_are_all_alike_give_a_note(quick, tmp_path):
    tables = planted_tables(users=20)
    tables["interactions"]["rating"] = 1.0
    result = kgxai.concepts(workspace=planted_workspace(tmp_path, tables), settings=quick)
    assert (result.tau, result.informative) == (None, {})
    assert "every level is 1" in result.notes[-1]


def test_a_chat_model_names_the_concepts_only_when_one_is_set(mined, quick, monkeypatch):
    def annotate(batches, settings, cache):
        assert set(ASPECTS) < {word for batch in batches for word in batch}
        return {"price": "Economy", "great": "Economy"}, ["a note"]

    monkeypatch.setattr("kgxai.text.concepts.mining.annotate", annotate)
    chat = {**quick, "levels": "vae", "endpoint": "http://127.0.0.1:9/v1", "chat_model": "m"}
    result = kgxai.concepts(workspace=mined, settings=chat)
    assert (result.groups, result.notes[-1]) == ({"economy": ["price", "great"]}, "a note")
    with pytest.raises(UsageError, match="annotator=chat needs"):
        kgxai.concepts(workspace=mined, settings={"annotator": "chat"})


def test_edits_take_effect_and_survive_a_rerun(first, mined, quick, tmp_path):
    edit(mined)
    for asked in ({}, {"settings": quick, "seed": 0}, {"into": tmp_path / "j", "force": True}):
        result = kgxai.concepts(workspace=mined, **asked)
        assert (result.reused, result.edited, result.groups["price"][-1]) == (True, True, "bucks")
    assert inputs(mined).concepts().fingerprint == result.fingerprint != first[1].fingerprint


@pytest.mark.parametrize("asked", [{"seed": 1}, {"source": OWN}])
def test_replacing_edits_needs_force_and_keeps_a_copy(mined, asked):
    mine = (file := edit(mined)).read_bytes()
    with pytest.raises(WorkspaceError, match="--force"):
        kgxai.concepts(workspace=mined, **asked)
    assert file.read_bytes() == mine
    assert not kgxai.concepts(workspace=mined, force=True, **asked).edited
    assert [kept.read_bytes() for kept in file.parent.glob("*.before-*")] == [mine]


def test_a_table_of_other_reviews_is_neither_used_nor_deleted(mined, quick):
    old = edit(mined)
    kgxai.build_graph(planted_tables(users=20), workspace=mined, force=True)
    result = kgxai.concepts(workspace=mined, settings={**quick, "levels": "none"})
    assert "bucks" not in result.groups["price"]
    assert "bucks" in old.read_text()
    assert any(str(old) in note for note in result.notes)


def test_a_bad_table_replaces_nothing(first, mined):
    with pytest.raises(DataError, match="one concept"):
        kgxai.concepts(workspace=mined, source=OWN.assign(word="price"), force=True)
    assert inputs(mined).concepts().fingerprint == first[1].fingerprint


@pytest.mark.parametrize("dropped", [[], ["rating"]])
def test_your_own_table_needs_no_text_and_no_ratings(tmp_path, dropped):
    tables = planted_tables(users=20)
    tables["interactions"] = tables["interactions"].drop(columns=dropped)
    tables["aspects"] = tables["aspects"].drop(columns="sentence")
    folder = planted_workspace(tmp_path / "w", tables)
    with pytest.raises(UsageError, match="--from FILE"):
        kgxai.concepts(workspace=folder)
    assert kgxai.concepts(workspace=folder, source=OWN).groups["money"] == ["price", "battery"]
    joined = kgxai.concepts(workspace=folder, into=tmp_path / "joined").joined
    assert (joined.aspects, joined.concepts) == (4, 3)


def test_mining_on_demand_says_how_to_name_a_local_encoder(planted, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no network")

    monkeypatch.setattr("transformers.AutoModel.from_pretrained", offline)
    with pytest.raises(UsageError, match=r"'bert-base-uncased'.*`kgxai concepts --set encoder=FOL"):
        inputs(planted).concepts()


def test_the_command_prints_the_table_and_what_to_do_next(first, mined):
    def run(*options):
        return CliRunner().invoke(main, ["concepts", "-w", str(mined), *options]).stdout

    assert all(text in run() for text in (".csv", "Most informative", "kgxai train ceer"))
    assert json.loads(run("--json"))["groups"] == first[1].groups
    assert "4 aspects are now 4" in run("--into", str(mined.parent / "joined"))


def test_new_aspects_in_the_same_reviews_renew_a_mined_table(mined):
    tables = planted_tables()
    tables["aspects"]["aspect"] = tables["aspects"]["aspect"].replace("strap", "comfort")
    kgxai.build_graph(tables, workspace=mined, settings={"split": "time"}, force=True)
    found = kgxai.concepts(workspace=mined)
    assert not found.reused
    assert any("comfort" in words for words in found.groups.values())


def test_joining_again_keeps_the_edits_made_in_the_target(mined, tmp_path):
    kgxai.concepts(workspace=mined, into=tmp_path / "joined")
    file = inputs(tmp_path / "joined").stored_table().file
    file.write_text("concept,word\nmine,price\n")
    kgxai.concepts(workspace=mined, into=tmp_path / "joined", force=True)
    assert [kept.read_text() for kept in file.parent.glob("*.before-*.csv")] == [
        "concept,word\nmine,price\n"
    ]


def test_an_endpoint_that_only_the_workspace_names_is_never_asked(mined):
    file = inputs(mined).stored_table().file.with_suffix(".json")
    origin = json.loads(file.read_text())
    origin["settings"] |= {"endpoint": "http://service.invalid/v1", "chat_model": "theirs"}
    file.write_text(json.dumps(origin))
    with mock.patch("kgxai.text.concepts.mining.annotate") as annotate:
        with pytest.raises(UsageError, match="unless you name it"):
            kgxai.concepts(workspace=mined, seed=1)
        annotate.assert_not_called()
