"""Teacher, student and evaluation for each pair of aspect models: time and peak memory.

python -m benchmarks.aspect_pairs DATA/amazon-office

Each pair starts from an empty workspace, so its `distill` trains the teacher too.
"""

import argparse
import tempfile
from itertools import product

from benchmarks.measure import hardware
from benchmarks.pipeline import timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder in the plain layout, with aspects")
    parser.add_argument("--teachers", nargs="+", default=["efm", "a2cf"])
    parser.add_argument("--students", nargs="+", default=["ham", "sam"])
    arguments = parser.parse_args()
    print(f"{arguments.source}; {hardware()}")
    for teacher, student in product(arguments.teachers, arguments.students):
        print(f"\n{teacher} and {student}", flush=True)
        commands = (
            ["build-graph", arguments.source],
            ["distill", "--teacher", teacher, "--student", student, "--device", "cpu"],
            ["evaluate", "--device", "cpu"],
        )
        with tempfile.TemporaryDirectory() as workspace:
            result = timed(commands, workspace)["evaluate"].result
        print(
            f"HR@20 {result['teacher']['hr']:.4f}, AAO {result['explainers'][student]['aao']:.3f}"
        )


if __name__ == "__main__":
    main()
