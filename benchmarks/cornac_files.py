"""Write Cornac's rating.zip and sentiment.zip in the plain layout.

python -m benchmarks.cornac_files DATA/amazon-toys-cornac toys
"""

import argparse
from pathlib import Path
from zipfile import ZipFile

import pandas as pd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)

    def lines(name: str) -> list[list[str]]:
        with ZipFile(arguments.source / f"{name}.zip") as archive:
            (member,) = (n for n in archive.namelist() if n.endswith(f"{name}.txt"))
            return [line.split(",") for line in archive.read(member).decode().splitlines()]

    mentions = [
        (u, i, *mention.split(":")) for u, i, *rest in lines("sentiment") for mention in rest
    ]
    for name, rows, columns in (
        ("interactions", lines("rating"), ["user", "item", "rating", "timestamp"]),
        ("aspects", mentions, ["user", "item", "aspect", "opinion", "sentiment"]),
    ):
        table = pd.DataFrame(rows, columns=columns)
        table.to_csv(arguments.out / f"{name}.tsv", sep="\t", index=False)


if __name__ == "__main__":
    main()
