"""Results for each workspace of an experiment, kept so that a stopped benchmark can go on."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from kgxai import Models

TEACHERS = {
    "office": ("efm", "a2cf"),
    "electronics": ("efm", "a2cf"),
    "ml-100k": ("pgpr", "cafe"),
    "beauty": ("pgpr", "cafe"),
}


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("workspaces", type=Path, help="the `workspaces` folder of teachers.toml")
    made.add_argument("--out", type=Path, required=True, help="where results are kept and reused")
    made.add_argument("--only", nargs="+", default=list(TEACHERS), help="datasets")
    made.add_argument("--split", choices=["test", "valid"], default="test")
    return made


def runs(arguments: argparse.Namespace) -> Iterator[tuple[str, str, list[Models]]]:
    """Yield each dataset and teacher, with the workspace of each seed."""
    for dataset in arguments.only:
        folders = sorted((arguments.workspaces / dataset).glob("seed-*"))
        for teacher in TEACHERS[dataset]:
            seeds = [int(folder.name.removeprefix("seed-")) for folder in folders]
            yield dataset, teacher, [Models(f, seed=n) for f, n in zip(folders, seeds, strict=True)]


def kept(
    arguments: argparse.Namespace, key: tuple[object, ...], work: Callable[[], pd.DataFrame]
) -> pd.DataFrame:
    file = arguments.out / ("-".join(map(str, (*key, arguments.split))) + ".parquet")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        work().to_parquet(file.with_suffix(".part"))
        file.with_suffix(".part").replace(file)
    return pd.read_parquet(file)
