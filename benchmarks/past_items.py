"""How true past items are as reasons, for models that read only interactions.

    python -m benchmarks.past_items DATA/ml-1m-kg -w W

It needs the library implicit. Results are kept in W, so a stopped run goes on.
"""

import argparse
import json
from pathlib import Path

import implicit
import pandas as pd

import kgxai
from benchmarks.measure import hardware
from kgxai.adapters import TrainingData, adapted
from kgxai.core.ranking import ranks_of, sample_users, scores_of
from kgxai.graphs import ITEM, USER
from kgxai.workflows.feedback.steering import Steering

_EXPLAINERS = ["past-probed", "past", "similar", "popular", "random", "occlusion"]
_METRICS = {"pos": "POS@20", "cdcg": "CDCG", "deletion": "DEL", "insertion": "INS"}
_LISTED, _REPAIRED = 100, 200


def als() -> object:
    return implicit.als.AlternatingLeastSquares(64, 30.0, random_state=0)


def weighted() -> object:
    """With a confidence above 1, ALS is no longer linear in the history."""
    return implicit.als.AlternatingLeastSquares(64, 30.0, alpha=10.0, random_state=0)


def bpr() -> object:
    return implicit.bpr.BayesianPersonalizedRanking(64, num_threads=1, random_state=0)


def knn() -> object:
    return implicit.nearest_neighbours.CosineRecommender(100)


_TEACHERS = {"als": als, "weighted": weighted, "bpr": bpr, "knn": knn, "ease": "ease", "mf": "mf"}


def reasons(teacher: object, workspace: Path, users: int) -> list[str]:
    trained = kgxai.distill(teacher, probes=20, workspace=workspace)
    found = kgxai.evaluate(by=_EXPLAINERS[:2], users=users, ranked_users=users, workspace=workspace)
    rows = {name: found.explainers[name] for name in _EXPLAINERS}
    lines = [f"nDCG@20 {found.teacher.ndcg:.3f}; probing took {trained.training.seconds:.0f} s"]
    for name, row in (rows | {"never probed": rows["past-probed"].unprobed}).items():
        cells = [
            f"{title} {getattr(row, m):.3f} ±{(row.intervals[m][1] - row.intervals[m][0]) / 2:.3f}"
            for m, title in _METRICS.items()
        ]
        lines.append(f"{name:<13} {'  '.join(cells)}  APC share {row.apc_share:.2f}")
    tests = rows["past-probed"].p_values["similar"]
    lines.append(f"past-probed against similar: p = {tests['pos']:.1g}, {tests['deletion']:.1g}")
    repairs = kgxai.scrutinize(users=100, workspace=workspace).repairs
    return [*lines, f"repaired {repairs.repair.success:.0%} (random {repairs.random.success:.0%})"]


def from_lists(workspace: Path) -> list[str]:
    """Explain ALS from its top-100 lists alone, and check the estimated repairs on ALS itself."""
    models = kgxai.Models(workspace)
    graph, model = models.graph, adapted(als(), TrainingData.of(models.graph))
    rows = kgxai.recommend_all(teacher=model, top=_LISTED, workspace=workspace)
    lists = pd.DataFrame([(r.user, r.item, r.rank) for r in rows], columns=[USER, ITEM, "rank"])
    kgxai.distill(lists, workspace=workspace)
    fidelity = kgxai.evaluate(users=1000, workspace=workspace).explainers["past"].aio

    repairer, real, held = kgxai.Repairer(models), models.teacher(model), []
    firsts = lists[lists["rank"] == 1]
    for row in sample_users(graph.ids[USER].find(firsts[USER]), _REPAIRED).tolist():
        user, item = firsts[firsts[USER] == graph.ids[USER].ids[row]].iloc[0, :2]
        if dislike := repairer.repair(user, item).dislike():
            users, items = graph.ids[USER].find([user]), graph.ids[ITEM].find([item])[None]
            view = real.masked(Steering(models.dataset, [dislike]).mask)
            held.append(
                int(ranks_of(scores_of(view, graph, users), models.dataset.seen(users), items))
            )
    ranks = pd.Series(held)
    return [
        f"AIO {fidelity:.1f}; {len(ranks)} of {_REPAIRED} first items repaired by estimate",
        f"in ALS itself, {(ranks > 20).mean():.0%} left the top 20; median rank {ranks.median():g}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("-w", "--workspace", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=[*_TEACHERS, "lists"])
    parser.add_argument("--users", type=int, default=1000)
    arguments = parser.parse_args()
    print(hardware())
    kgxai.build_graph(arguments.source, workspace=arguments.workspace)
    for name in arguments.only:
        file = arguments.workspace / f"past-items-{name}-{arguments.users}.json"
        if not file.exists():
            if name == "lists":
                lines = from_lists(arguments.workspace)
            else:
                lines = reasons(_TEACHERS[name], arguments.workspace, arguments.users)
            file.write_text(json.dumps(lines))
        print(f"\n{name}", *json.loads(file.read_text()), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
