"""The three commands, as a user types them: time and peak memory.

python -m benchmarks.pipeline DATA/ml-100k-kg
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from benchmarks.measure import hardware


class Cost(NamedTuple):
    result: Any  # the command's JSON
    seconds: float
    peak: float  # GB of memory, on Linux


def kgxai(*arguments: str) -> Cost:
    began = time.perf_counter()
    command = [sys.executable, "-m", "kgxai", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"kgxai {' '.join(arguments)} failed")
    return Cost(json.loads(output), time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9)


def timed(commands: Iterable[list[str]], workspace: str) -> dict[str, Cost]:
    """Print and return what each command cost."""
    costs = {}
    for command in commands:
        result, seconds, peak = costs[command[0]] = kgxai(*command, "-w", workspace)
        reused = " (the model was already trained)" if result.get("reused") else ""
        print(f"{command[0]:<12}{seconds:>7.1f} s {peak:>6.2f} GB{reused}", flush=True)
    print(f"{'together':<12}{sum(cost.seconds for cost in costs.values()):>7.1f} s")
    return costs


def three_commands(source: str | None, workspace: str, *options: str) -> dict[str, Cost]:
    commands = (
        ["build-graph", *([source] if source else [])],
        ["distill", "--teacher", "pgpr", "--student", "kprn", *options],
        ["scrutinize", *options],
    )
    costs = timed(commands, workspace)
    result = costs["scrutinize"].result
    print(f"APC {result['apc']:.3f} (random {result['random_apc']:.3f}), {result['cases']:,} cases")
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", help="a folder in the plain layout; none: the shop")
    parser.add_argument("--workspace", help="keep the models here")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    print(f"{arguments.source or 'the shop'}, seed {arguments.seed}; {hardware()}", flush=True)
    options = "--seed", arguments.seed, "--device", arguments.device
    with tempfile.TemporaryDirectory() as scratch:
        three_commands(arguments.source, arguments.workspace or scratch, *options)


if __name__ == "__main__":
    main()
