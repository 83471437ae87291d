"""`build-graph` from the outside: its sources, review text, and what it prints."""

import pandas as pd
import pytest

import kgxai
from kgxai.data.source import Source
from kgxai.errors import DataError, UsageError, WorkspaceError
from kgxai.text.aspects import Extraction, MissingParser
from kgxai.workflows import build
from tests.helpers import TINY, dropped, run, run_json, write

ROWS = pd.DataFrame(
    [
        ("ann", "a", 5, "train", "zoom"),
        ("ann", "a", 5, "train", "zoom"),
        ("ann", "b", 1, "train", "filtered"),
        ("ann", "c", 5, "valid", "secret"),
        ("ann", "d", 5, "test", "secret"),
        ("bob", "a", 5, "train", "<br>"),
        ("bob", "e", 5, "train", " "),
    ],
    columns=["user", "item", "rating", "split", "text"],
)


@pytest.fixture
def extractor(monkeypatch, tmp_path):
    """Every source is ROWS, and the only aspect is "zoom". Returns the extractor's calls."""
    calls = []

    def extract(reviews, settings):
        calls.append((reviews, settings))
        found = reviews[reviews.text == "zoom"].assign(aspect="zoom", sentiment=1)
        return Extraction(found, {"have no text": len(reviews) - len(found)})

    source = Source("mine", ROWS.drop(columns="text"), reviews=ROWS[["user", "item", "text"]])
    monkeypatch.setattr(build, "read_source", lambda path, columns: source)
    monkeypatch.setattr(build, "extract_mentions", extract)
    monkeypatch.chdir(tmp_path)
    return calls


def failing(monkeypatch, error):
    def extract(reviews, settings):
        raise error

    monkeypatch.setattr(build, "extract_mentions", extract)


def test_only_reviews_of_training_pairs_reach_the_extractor(extractor):
    summary = kgxai.build_graph("mine", settings={"min_rating": 2, "extractor.max_aspects": "7"})
    [(reviews, settings)] = extractor
    assert (reviews.text.tolist(), settings.max_aspects) == (["zoom", "<br>"], 7)
    assert (summary.aspects, summary.mentions) == (1, 1)
    assert {d.reason: d.rows for d in summary.dropped if d.table == "reviews"} == {
        "have no text": 2,
        "are about an interaction that was filtered out": 1,
        "are held out": 2,
        "repeat another review word for word": 1,
    }


@pytest.mark.parametrize("split", ["user", "random"])
def test_reviews_follow_a_split_that_kgxai_makes(extractor, split):
    kgxai.build_graph("mine", settings={"resplit": True, "split": split})
    held_out = pd.concat(kgxai.Models("kgxai-workspace").dataset.tables.values())
    assert len(held_out) >= 2
    assert extractor[0][0].merge(held_out, on=["user", "item"]).empty


def test_reviews_can_be_skipped(extractor):
    summary = kgxai.build_graph("mine", settings={"reviews": "skip"})
    assert (extractor, summary.aspects, summary.warnings) == ([], 0, [])
    assert dropped(summary)["reviews were not read, as reviews=skip"] == len(ROWS)


def test_without_a_parser_the_graph_has_no_aspects_and_says_so(extractor, monkeypatch):
    failing(monkeypatch, MissingParser("run `pip install this`"))
    built = run("build-graph", "mine")
    assert built.exit_code == 0
    assert "WARNING" in built.stdout.splitlines()[-1]
    assert "pip install this" in built.stdout.splitlines()[-1]
    refused = run("build-graph", "mine", "--set", "reviews=extract")
    assert (refused.exit_code, "pip install this" in refused.stderr) == (2, True)


def test_finding_no_aspect_is_an_error_with_a_way_round_it(extractor, monkeypatch):
    failing(monkeypatch, DataError("none is in English"))
    with pytest.raises(DataError, match=r"none is in English.*--set reviews=skip"):
        kgxai.build_graph("mine")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"extractor.max_aspect": 3}, "extractor.max_aspects"),
        ({"extractor.max_aspects": 0}, "max_aspects=0 is not valid"),
        ({"extractor.max_aspects": 3, "reviews": "skip"}, "reads no review"),
        ({"metapaths": "interact,made_by,rev_made_by"}, "unknown relation 'made_by'"),
        ({"split": "time", "resplit": True}, "has no times"),
    ],
)
def test_bad_settings_are_refused_before_any_review_is_read(extractor, settings, message):
    with pytest.raises(UsageError, match=message):
        kgxai.build_graph("mine", settings=settings)
    assert extractor == []


def test_an_unusable_workspace_is_refused_before_the_source_is_read(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WorkspaceError, match="file is a file"):
        kgxai.build_graph(tmp_path / "nowhere", workspace=tmp_path / "file" / "w")


@pytest.mark.parametrize("settings", [{"reviews": "extract"}, {"extractor.max_aspects": 3}])
def test_the_extractor_cannot_be_asked_for_where_it_has_nothing_to_do(tmp_path, settings):
    for source, message in (
        (ROWS[["user", "item"]], "no review text"),
        (None, "gives the aspects"),
    ):
        with pytest.raises(UsageError, match=message):
            kgxai.build_graph(source, settings=settings, workspace=tmp_path)


def test_files_and_dataframes_with_their_own_column_names_give_one_graph(tmp_path):
    plain = ROWS.drop(columns="text")
    theirs, columns = plain.rename(columns={"user": "who"}), {"user": "who"}
    theirs.to_csv(tmp_path / "mine.csv", index=False)
    found = run_json(
        "build-graph", tmp_path / "mine.csv", "--column", "user=who", "-w", tmp_path / "w"
    )
    for source, names in ((plain, None), (theirs, columns), ({"interactions": theirs}, columns)):
        summary = kgxai.build_graph(source, columns=names, workspace=tmp_path / "w")
        assert summary.fingerprint == found["fingerprint"]
    with pytest.raises(UsageError, match="give a path, a pandas DataFrame"):
        kgxai.build_graph([("ann", "a")], workspace=tmp_path / "w")


def test_an_experiment_extracts_once_for_all_seeds(extractor, tmp_path):
    (tmp_path / "plan.toml").write_text(
        'teachers = ["popularity"]\nexplainers = ["random"]\nseeds = [0, 1]\n'
        '[datasets.mine]\nsource = "."\nbuild = { extractor.max_aspects = 7 }\n'
    )
    assert kgxai.experiment("plan.toml").runs == 2
    assert [settings.max_aspects for _, settings in extractor] == [7]


def test_many_types_and_metapaths_are_cut_short(tmp_path):
    facts = [f"item {item} has{n} kind{n} x" for n in range(30) for item in ("7", "bag")]
    triples = "\n".join(["head_type head relation tail_type tail", *facts])
    folder = write(tmp_path / "data", interactions=TINY["interactions"], triples=triples)
    shown = run("build-graph", folder, "-w", tmp_path / "w").stdout
    assert "22 of 22 other types" in shown
    assert "and 23 more, which --json lists" in shown


@pytest.mark.parametrize(
    ("tables", "teachers"),
    [
        (["interactions"], ["recs.csv", "ease"]),
        (["interactions", "triples"], ["recs.csv", "ease", "pgpr"]),
        (["interactions", "aspects"], ["recs.csv", "ease", "pgpr", "efm"]),
    ],
)
def test_the_next_steps_are_those_that_the_graph_allows(tmp_path, tables, teachers):
    folder = write(tmp_path / "data", **{name: TINY[name] for name in tables})
    shown = run("build-graph", folder, "-w", tmp_path / "w").stdout
    assert [step.split()[0] for step in shown.split("--teacher")[1:]] == teachers
