"""The rows of `kgxai benchmark` on the CPU, beside their peers and the machine's limits.

python -m benchmarks.peers WORKSPACE --only walks enumeration pairs --threads 1 2
python -m benchmarks.peers --edges 6000000 --only ham sam efm

All sides of a row take turns in one run. hopwise needs an environment of its own: see
`pgpr_search` and `cafe_search`.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial

import torch

from benchmarks import model_peers, path_search
from benchmarks.measure import Contest, hardware
from kgxai.errors import KgxaiError, UsageError
from kgxai.graphs.kernels.cpu.common import compile_times
from kgxai.workflows.benchmark.jobs import JOBS
from kgxai.workflows.benchmark.results import short
from kgxai.workflows.benchmark.subject import Subject
from kgxai.workflows.benchmark.timing import rounds, threads_restored

CONTESTS: dict[str, Callable[[Subject], Contest]] = {
    **{name: partial(model_peers.alone, name) for name in JOBS},
    "walks": path_search.walks,
    "enumeration": path_search.from_users,
    "kprn": model_peers.kprn,
    "ham": model_peers.ham,
    "pairs": path_search.between_pairs,
    "efm": model_peers.efm,
}


def compare(name: str, subject: Subject, threads: Sequence[int], repeats: int) -> None:
    with threads_restored(), compile_times() as compiling:
        contest = CONTESTS[name](subject)
        sides = {"kgxai": contest.work.run, **contest.peers, **contest.limits}
        jobs = {(count, side): job for count in threads for side, job in sides.items()}
        found = rounds(jobs, repeats, lambda key: torch.set_num_threads(key[0]))
    work, units = contest.work, found[threads[0], "kgxai"].units
    state = f", {'stored' if work.made.record else 'untrained'} model" if work.made else ""
    print(f"\n{name}: {work.what}{state}; {units:,} {work.unit}; compiling {sum(compiling):.1f} s")
    medians = {key: statistics.median(timed.rates) for key, timed in found.items()}
    for (count, side), timed in found.items():
        ratio = medians[count, "kgxai"] / medians[count, side]
        if side in contest.peers:
            if timed.units != (wanted := contest.fewer.get(side, units)):
                raise SystemExit(f"{side} made {timed.units:,} {work.unit}, not {wanted:,}")
            note = f"kgxai is {ratio:,.1f}x as fast"
        elif side in contest.limits:
            note = f"kgxai reaches {ratio:.0%}"
        else:
            gain = medians[count, side] / medians[threads[0], side]
            note = f"{gain:.2f}x that on {threads[0]}" if count != threads[0] else ""
        rate = f"{short(medians[count, side])} {work.unit}/s"
        spread = f"({short(min(timed.rates))} to {short(max(timed.rates))})"
        print(f"  {count} thr.  {side:<54}{rate:>18} {spread:<24}{note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("workspace", nargs="?")
    source.add_argument("--edges", type=int, help="generate a graph of this size")
    parser.add_argument("--only", nargs="+", choices=list(CONTESTS), default=list(CONTESTS))
    parser.add_argument("--threads", nargs="+", type=int, default=[torch.get_num_threads()])
    parser.add_argument("--repeats", type=int, default=5)
    arguments, cpu = parser.parse_args(), torch.device("cpu")
    try:
        if arguments.edges is None:
            subject = Subject.of_workspace(arguments.workspace, cpu)
        else:
            subject = Subject.of_size(arguments.edges, cpu)
    except KgxaiError as error:
        raise SystemExit(str(error)) from None
    print(f"{len(subject.graph.csr.indices) // 2:,} edges; {hardware()}")
    for name in arguments.only:
        try:
            compare(name, subject, sorted(set(arguments.threads)), arguments.repeats)
        except UsageError as error:
            print(f"\nSkipped: {error}")


if __name__ == "__main__":
    main()
