"""The three commands, as a user types them: time, peak memory and, after them, quality.

python -m benchmarks.pipeline DATA/ml-100k-kg --workspace runs/ml-100k
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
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


def three_commands(source: str | None, workspace: str, *options: str) -> Any:
    """Print what each command cost, and return what `scrutinize` found."""
    total = 0.0
    for command in (
        ["build-graph", *([source] if source else [])],
        ["distill", "--teacher", "pgpr", "--student", "kprn", *options],
        ["scrutinize", *options],
    ):
        result, seconds, peak = kgxai(*command, "-w", workspace)
        total += seconds
        reused = " (the model was already trained)" if result.get("reused") else ""
        print(f"{command[0]:<12}{seconds:>7.1f} s {peak:>6.2f} GB{reused}", flush=True)
    print(f"{'together':<12}{total:>7.1f} s")
    print(f"APC {result['apc']:.3f} (random {result['random_apc']:.3f}), {result['cases']:,} cases")
    return result


def quality(workspace: str, *options: str) -> None:
    common = "evaluate", "-w", workspace, *options
    at_10 = kgxai(*common, "--by", "random", "--top", "10")[0]
    embeddings = kgxai(*common, "--teacher", "transe", "--by", "random", "--top", "10")[0]
    for row in (at_10["teacher"], embeddings["teacher"], at_10["popularity"]):
        print(f"{row['name']:<14}HR@10 {row['hr']:.4f}  nDCG@10 {row['ndcg']:.4f}", flush=True)
    found = kgxai(*common, "--by", "kprn", "--by", "kprn-vanilla")[0]
    print(f"{found['users']:,} users; pgpr's own coverage {found['teacher']['coverage']:.0%}")
    for name, row in found["explainers"].items():
        print(f"{name:<14}" + "  ".join(f"{key} {value:.4f}" for key, value in row.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", help="a folder in the plain layout; none: the shop")
    parser.add_argument("--workspace", help="keep the models here, so that a run can be resumed")
    parser.add_argument("--users", default="5000", help="users sampled to measure quality")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    print(f"{arguments.source or 'the shop'}, seed {arguments.seed}; {hardware()}", flush=True)
    options = "--seed", arguments.seed, "--device", arguments.device
    with tempfile.TemporaryDirectory() as scratch:
        three_commands(arguments.source, arguments.workspace or scratch, *options)
        quality(arguments.workspace or scratch, "--users", arguments.users, *options)


if __name__ == "__main__":
    main()
