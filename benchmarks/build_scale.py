"""Time and peak memory of `kgxai build-graph` on generated files of two sizes.

python -m benchmarks.build_scale [--rows 10000000] [--repeats 3] [--set core=5]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import hardware

ROWS_PER_USER, ROWS_PER_ITEM = 20, 100
# Writing in pieces keeps this process small: a child's peak memory starts at its parent's.
PIECE = 250_000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def generate(file: Path, rows: int) -> None:
    """Write interactions in no order. A user's or an item's share falls as a power of its rank."""
    rng = np.random.default_rng(0)

    def population(prefix: str, size: int, exponent: float) -> tuple[pa.Array, np.ndarray]:
        weights = np.arange(1, size + 1) ** -exponent
        ids = [f"{prefix}{number:010X}" for number in rng.choice(2**40, size, replace=False)]
        return pa.array(ids), weights / weights.sum()

    kinds = {
        "user": population("U", max(rows // ROWS_PER_USER, 1), 0.6),
        "item": population("B", max(rows // ROWS_PER_ITEM, 1), 0.8),
    }
    with file.open("wb") as stream:
        for start in range(0, rows, PIECE):
            size = min(PIECE, rows - start)
            piece = {k: ids.take(rng.choice(len(p), size, p=p)) for k, (ids, p) in kinds.items()}
            piece["rating"] = rng.integers(1, 6, size)
            piece["timestamp"] = rng.integers(1_400_000_000, 1_700_000_000, size)
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(piece), stream, options)


def build(file: Path, settings: list[str]) -> tuple[Cost, dict]:
    """Run the command in a process of its own, from its start to the stored workspace."""
    command = [sys.executable, "-m", "kgxai", "build-graph", file, "-w", file.with_suffix("")]
    command += ["--json", "--device", "cpu", *(f"--set={setting}" for setting in settings)]
    shutil.rmtree(file.with_suffix(""), ignore_errors=True)
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"build-graph failed on {file.name}")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cost = Cost(time.perf_counter() - began, used.ru_utime + used.ru_stime, peak / 1e9)
    return cost, json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the larger file")
    parser.add_argument("--repeats", type=int, default=3, help="the median run is reported")
    parser.add_argument("--set", action="append", default=[], help="a setting of build-graph")
    arguments = parser.parse_args()
    print(hardware())
    costs, counts = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        # The tiny file shows what starting costs, which would flatter the ratio.
        for name, rows in enumerate((1000, arguments.rows // 10, arguments.rows)):
            file = Path(folder, f"{name}.csv")
            generate(file, rows)
            runs = [build(file, arguments.set if name else []) for _ in range(arguments.repeats)]
            costs[f"{rows:,} rows"], summary = sorted(runs, key=itemgetter(0))[len(runs) // 2]
            counts[f"{rows:,} rows"] = summary["users"], summary["items"], file.stat().st_size
    table = pd.DataFrame(costs.values(), index=list(costs))
    start, small, large = table.to_numpy()
    table.loc["ratio"] = large / small
    table.loc["ratio, less the start"] = (large - start) / (small - start)
    print(table.round(2).to_string())
    for size, (users, items, length) in counts.items():
        print(f"{size}: {users:,} users, {items:,} items, a file of {length / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
