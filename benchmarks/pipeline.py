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
from typing import Any

from benchmarks.measure import hardware


def kgxai(*arguments: str) -> tuple[Any, float, float]:
    """Run a command; return its JSON, its seconds, and its peak memory in GB (on Linux)."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "kgxai", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"kgxai {' '.join(arguments)} failed")
    return json.loads(output), time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


def timed(commands: Iterable[list[str]], workspace: str) -> Any:
    """Print what each command cost, and return the last one's result."""
    total = 0.0
    for command in commands:
        result, seconds, peak = kgxai(*command, "-w", workspace)
        total += seconds
        reused = " (the model was already trained)" if result.get("reused") else ""
        print(f"{command[0]:<12}{seconds:>7.1f} s {peak:>6.2f} GB{reused}", flush=True)
    print(f"{'together':<12}{total:>7.1f} s")
    return result


def three_commands(source: str | None, workspace: str, *options: str) -> None:
    commands = (
        ["build-graph", *([source] if source else [])],
        ["distill", "--teacher", "pgpr", "--student", "kprn", *options],
        ["scrutinize", *options],
    )
    result = timed(commands, workspace)
    print(f"APC {result['apc']:.3f} (random {result['random_apc']:.3f}), {result['cases']:,} cases")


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
