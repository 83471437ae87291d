"""Repair beside an oracle and beside random masks, and the time that one repair takes.

python -m benchmarks.repair WORKSPACES --out DIR [--time]
"""

import time
from dataclasses import asdict
from functools import partial
from random import Random

import pandas as pd
import torch

from benchmarks.measure import hardware
from benchmarks.oracle import fewest_aspects, fewest_paths
from benchmarks.stored import kept, parser, runs
from kgxai import Models, Repairer
from kgxai.core.dataset import Split
from kgxai.core.ranking import sample_users
from kgxai.workflows.failures import evaluated_users
from kgxai.workflows.feedback.store import SCOPES
from kgxai.workflows.registry import DEFAULT_PAIRS, entry_of
from kgxai.workflows.repair.survey import failure_goals, survey

TOP, _TIMED_USERS = 20, 40


def _open(models: Models, teacher: str, users: int, split: Split) -> tuple[Repairer, torch.Tensor]:
    student = DEFAULT_PAIRS[entry_of(teacher).kind][1]
    chosen = sample_users(evaluated_users(models.dataset, split), users, models.seed)
    return Repairer(models, teacher, student), chosen


def sizes(models: Models, teacher: str, users: int, split: Split) -> pd.DataFrame:
    """Return the number of reasons that the repair and the oracle need for each failure case."""
    (repairer, chosen), rows = _open(models, teacher, users, split), []
    torch.manual_seed(models.seed)
    aspects = entry_of(teacher).kind == "aspects"
    oracle = partial(fewest_aspects, models.graph) if aspects else fewest_paths
    for goal in failure_goals(repairer, chosen, "item", TOP, split):
        fix = repairer.fix(goal)
        size = fix and int(fix.reasons.present.sum())
        rows.append(
            {"repair": size, "oracle": size if size == 1 else oracle(repairer.teacher, goal)}
        )
    return pd.DataFrame(rows, dtype=float)


def surveys(models: Models, teacher: str, users: int, split: Split) -> pd.DataFrame:
    repairer, chosen = _open(models, teacher, users, split)
    found = [survey(repairer, chosen, scope, TOP, split) for scope in SCOPES]
    return pd.DataFrame(
        {"scope": one.scope, "mask": mask} | asdict(getattr(one, mask))
        for one in found
        for mask in ("repair", "random")
    )


def milliseconds(models: Models, teacher: str, split: Split) -> pd.DataFrame:
    """Time the whole call: reading the feedback, the search, and the lists before and after."""
    (repairer, chosen), rows = _open(models, teacher, _TIMED_USERS, split), []
    goals, ids = failure_goals(repairer, chosen, "item", TOP, split), models.graph.ids
    pairs = [(ids["user"].ids[int(g.user)], ids["item"].ids[int(g.item)]) for g in goals]
    Random(0).shuffle(pairs)  # so that no repair finds its user's plan ready
    for pair in pairs[:10]:  # which loads the kernels
        repairer.repair(*pair)
    for scope in SCOPES:
        for pair in pairs:
            began = time.perf_counter()
            repairer.repair(*pair, scope, TOP)
            rows.append({"scope": scope, "ms": 1000 * (time.perf_counter() - began)})
    return pd.DataFrame(rows).groupby("scope")["ms"].quantile([0.5, 0.95, 1]).unstack()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--users", type=int, default=100, help="for each seed")
    options.add_argument("--time", action="store_true", help="only time it, with the first seed")
    arguments = options.parse_args()
    print(hardware())
    for dataset, teacher, seeds in runs(arguments):
        print(f"\n{teacher} on {dataset}")
        if arguments.time:
            print(milliseconds(seeds[0], teacher, arguments.split).round(1), flush=True)
            continue
        size, table = (
            pd.concat(
                kept(
                    arguments,
                    (job.__name__, dataset, teacher, models.seed, arguments.users),
                    partial(job, models, teacher, arguments.users, arguments.split),
                )
                for models in seeds
            )
            for job in (sizes, surveys)
        )
        fixable, fixed = size.notna().any(axis=1), size["repair"].notna()
        larger = (size["oracle"] < size["repair"]).sum()
        print(f"{len(size)} cases, {fixable.sum()} fixable, {fixed.sum()} repaired")
        print(f"{larger} repairs use more reasons than the oracle")
        print(table.groupby(["scope", "mask"], sort=False).mean().round(4).to_string(), flush=True)


if __name__ == "__main__":
    main()
