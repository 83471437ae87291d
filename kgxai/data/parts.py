"""A table that Spark, Dask or a warehouse has exported as a folder of parts."""

import re
from pathlib import Path

from kgxai.errors import DataError

# Spark and Dask; Snowflake; BigQuery, Hive and Redshift.
_PART = re.compile(r"(?:part[-._]?\d|data_\d+_\d+_\d|0{4}[\d_]*(?:part_\d+)?(?:\.|$)).*")
_PARTITION = "*=*/"


def is_part(path: Path) -> bool:
    return bool(_PART.fullmatch(path.name)) and path.suffix != ".crc" and path.is_file()


def is_parted(path: Path) -> bool:
    return any(map(is_part, path.glob("*"))) or any(path.glob(_PARTITION))


def parts_of(folder: Path) -> list[Path]:
    """Return the parts that hold anything, in the order of their numbers."""
    if partition := min(folder.glob(_PARTITION), default=None):
        raise DataError(
            f"{folder} is partitioned into folders such as {partition.name}/, so its files lack "
            f"the column {partition.name.partition('=')[0]!r}; export it without partitionBy, or "
            "join it into one file with pandas.read_parquet(folder).to_parquet(file)"
        )
    if (folder / "_delta_log").exists():
        raise DataError(
            f"{folder} is a Delta table, whose parts may hold deleted rows; export it as Parquet"
        )
    # Spark writes an empty file for a partition with no rows.
    if not (parts := [p for p in folder.glob("*") if is_part(p) and p.stat().st_size]):
        raise DataError(
            f"{folder} is a folder with no rows in files such as part-0.csv or part-0.parquet; "
            "give a table's file, or the folder of its parts"
        )
    return sorted(parts, key=lambda p: ([*map(int, re.findall(r"\d+", p.name)[:1])], p.name))
