from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kgxai.data import split
from kgxai.data.build import BuildSettings, build_dataset
from kgxai.data.source import Source
from kgxai.errors import UsageError
from tests.data.test_building import training_pairs
from tests.helpers import TINY, build, pairs, run, write

DAY, NEW_YEAR = 86_400, 1_704_067_200


def timed(times):
    """Row n is item n, and the users take turns."""
    rows = [("ab"[n % 2], str(n), float(time)) for n, time in enumerate(times)]
    return Source("", pd.DataFrame(rows, columns=["user", "item", "timestamp"]))


def held_out(source, **settings):
    tables = build_dataset(source, BuildSettings(**settings))[0].tables
    return [sorted(map(int, tables[part].item)) for part in ("valid", "test")]


def test_one_time_divides_all_users():
    source = timed(NEW_YEAR + DAY * day for day in reversed(range(10)))
    assert held_out(source, split="time", test=0.3) == [[3], [0, 1, 2]]
    assert held_out(source, split="time", test=1, valid=0) == [[], [0]]
    assert held_out(source, split="time", order="rows") == [[8], [9]]
    assert build_dataset(source, BuildSettings(split="time"))[1].split == (
        "across all users, by time; "
        "valid from 2024-01-09 00:00:00 UTC; test from 2024-01-10 00:00:00 UTC"
    )


def test_rows_of_the_same_time_stay_together():
    source = timed([1, 1, 1, 1, 2, 2, 2, 3, 3, 3])
    assert held_out(source, split="time") == [[4, 5, 6], [7, 8, 9]]
    with pytest.raises(UsageError, match=r"nothing to train on.*2 different times"):
        held_out(timed([1, 1, 2, 2]), split="time")


def test_a_random_split_has_exact_shares_and_follows_only_the_seed(shop):
    rows, settings = shop.source.interactions, BuildSettings(split="random", test=0.2)
    dataset, summary = build_dataset(shop.source, settings)
    assert summary.interactions == {"train": 1869, "valid": 267, "test": 534}
    changed = replace(shop.source, interactions=rows[::-1].assign(timestamp=0.0))
    assert pairs(build_dataset(changed, settings)[0].tables["test"]) == pairs(
        dataset.tables["test"]
    )
    assert build_dataset(shop.source, settings, seed=1)[0].fingerprint != dataset.fingerprint


def test_each_users_rows_can_be_drawn_at_random_although_they_have_times(shop):
    timeless = replace(shop.source, interactions=shop.source.interactions.drop(columns="timestamp"))
    drawn = build_dataset(shop.source, BuildSettings(order="random"))[0]
    assert drawn.fingerprint == build_dataset(timeless)[0].fingerprint


def test_the_split_of_stored_workspaces_and_published_figures_stays_the_same(monkeypatch):
    n = np.arange(600)
    rows = pd.DataFrame({"user": n % 23, "item": n * n % 101}).astype("str")
    monkeypatch.setattr(split, "_BLOCK", 50)
    assert [
        build_dataset(Source("", table), seed=7)[0].fingerprint
        for table in (rows, rows.assign(timestamp=n % 4.0, rating=n % 5.0))
    ] == ["bca2095dcbe68e53", "0a7bfabc0b899205"]


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [("amazon-office", "52bb3c5443b5a2ee"), ("ml-100k-kg", "3d713d8f04b0d86a")],
)
def test_public_data_keeps_its_fingerprint(real_data, name, fingerprint):
    assert build(real_data / name)[1].fingerprint == fingerprint


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "random"}, "the split is given by"),
        ({"split": "time", "resplit": True}, "has no times"),
        ({"split": "random", "order": "rows"}, "follows no order"),
        ({"split": "time", "order": "random"}, "is not random"),
        ({"split": "random", "test": 0.5, "valid": 0.5}, "add up to less than 1"),
        ({"split": "random", "resplit": True, "test": 8}, "nothing to train on of the 8"),
        ({"split": "random", "resplit": True, "test": 1e30}, "nothing to train on of the 8"),
    ],
)
def test_a_split_that_cannot_apply_says_why(tmp_path, settings, message):
    with pytest.raises(UsageError, match=message):
        build(write(tmp_path, **TINY), **settings)


def leaky(folder, leaked, clean):
    rows = [f"u {n} train" for n in range(20)] + [f"u {n} test" for n in range(leaked)]
    rows += [f"u new{n} test" for n in range(clean)]
    return write(folder, interactions="\n".join(["user item split", *rows]))


@pytest.mark.parametrize(("leaked", "clean", "warned"), [(4, 0, 1), (3, 1, 1), (1, 19, 0)])
def test_test_pairs_that_are_in_training_are_not_scored(tmp_path, leaked, clean, warned):
    dataset, summary = build(leaky(tmp_path, leaked, clean), valid=0)
    assert not pairs(dataset.tables["test"]) & training_pairs(dataset.graph)
    assert summary.interactions == {"train": 20, "valid": 0, "test": clean}
    said = f"has a leak: {leaked} of its {leaked + clean} test pairs"
    assert [said in warning for warning in summary.warnings] == [True] * warned


def test_a_leak_is_the_last_thing_printed_and_a_new_split_mends_it(tmp_path):
    command = "build-graph", leaky(tmp_path / "data", 4, 0), "-w", tmp_path / "w", "--force"
    assert run(*command).stdout.splitlines()[-1].startswith("WARNING: the given split has a leak")
    assert "leak" in run(*command, "--json").stderr
    assert run("evaluate", "-w", tmp_path / "w").exit_code == 2
    mended = run(*command, "--set", "resplit=true").stdout
    assert "16 train, 2 valid, 2 test" in mended
    assert "WARNING" not in mended
