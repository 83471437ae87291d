"""What APC costs for all failure cases, beside ranking the same users once.

python -m benchmarks.apc WORKSPACE pgpr --by kprn

The reasons are ready before the clock starts. APC's side includes its own ranking of the users.
"""

import argparse

import torch

import kgxai
from benchmarks.measure import hardware, rates, report
from kgxai.core.ranking import sample_users, scores_of, top_items, user_batches
from kgxai.workflows.failures import Failures, evaluated_users

_TOP = 20


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workspace", help="missing models are trained here")
    parser.add_argument("teacher")
    parser.add_argument("--by", default="teacher", help="whose reasons are masked; `ease` has none")
    parser.add_argument("--users", type=int, default=2000, help="a sample of at most this many")
    arguments = parser.parse_args()
    models = kgxai.Models(arguments.workspace, device="cpu")
    dataset, graph, teacher = models.dataset, models.graph, models.teacher(arguments.teacher)
    explainer = models.explainer(arguments.by, arguments.teacher)
    users = sample_users(evaluated_users(dataset, "test", arguments.teacher), arguments.users)
    batches, reasons = list(user_batches(graph, users)), []
    for batch in batches:
        cases = Failures(dataset, "test", batch, scores_of(teacher, graph, batch))
        reasons.append(explainer.explain(cases.users, cases.items, 1))

    def rank(batch: torch.Tensor) -> torch.Tensor:
        scores = scores_of(teacher, graph, batch)
        top_items(scores, dataset.seen(batch, "test"), _TOP)
        return scores

    def ranking() -> int:
        return sum(len(rank(batch)) for batch in batches)

    falls = []

    def apc() -> int:
        falls[:] = [
            Failures(dataset, "test", batch, rank(batch)).falls(teacher, ready)
            for batch, ready in zip(batches, reasons, strict=True)
        ]
        return len(users)

    print(hardware())
    measured = rates({"ranking": ranking, "ranking and APC": apc}, repeats=5)
    every = torch.cat(falls).float()
    title = f"{len(users):,} users with {len(every):,} failure cases, APC {every.mean():.2f}"
    report(f"{arguments.teacher}, {title}", "users", measured)


if __name__ == "__main__":
    main()
