"""The work behind each row. Its amount follows from the graph and the seed, never from a clock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kgxai.core.dataset import in_history
from kgxai.core.ranking import ranks_of, scores_of, top_items
from kgxai.graphs import ITEM, Graph, paths_from, random_walks, sample_paths
from kgxai.metrics.scrutability import position_change
from kgxai.teachers.profile import path_counts
from kgxai.workflows.benchmark.subject import Made, Subject
from kgxai.workflows.benchmark.timing import Job
from kgxai.workflows.failures import FAILURE_TOP
from kgxai.workflows.pairing import check_graph

_WALKS, _PATHS, _TRIAL_WALKS = 2_000_000, 2**28, 2**14
_PAIR_USERS, _ITEMS, _CAP = 1024, 20, 50
_BEAM_USERS, _USERS = 512, 256
_SCORES = 2**24  # for all the users of a job that scores every item


@dataclass(frozen=True)
class Work:
    """`inputs` are what a peer needs to do the same."""

    run: Job
    unit: str
    what: str
    made: Made | None = None
    inputs: dict[str, Any] = field(default_factory=dict)


def walks(subject: Subject) -> Work:
    graph = _with_paths(subject, "walks")
    rng = torch.Generator().manual_seed(subject.seed)
    starts = torch.randint(graph.num_users, (subject.amount(_WALKS),), generator=rng)
    starts = starts.to(graph.device, torch.int32)
    walk = partial(random_walks, graph, starts, seed=subject.seed)
    # A walk at a dead end takes no more steps.
    steps = sum(int((walk(metapath)[:, 1:] >= 0).count_nonzero()) for metapath in graph.metapaths)

    def run() -> int:
        for metapath in graph.metapaths:
            walk(metapath)
        return steps

    what = f"{len(starts):,} walks along each of {len(graph.metapaths)} metapaths"
    return Work(run, "steps", what, inputs={"starts": starts})


def sampling(subject: Subject) -> Work:
    graph = _with_paths(subject, "sampling")
    users, items = _joined_pairs(subject, subject.amount(_PAIR_USERS))
    return Work(
        lambda: len(sample_paths(graph, users, items, _CAP, seed=subject.seed)),
        "paths",
        f"up to {_CAP} paths for each of {len(users):,} pairs",
    )


def enumeration(subject: Subject) -> Work:
    graph = _with_paths(subject, "enumeration")
    users = subject.users(subject.amount(_PATHS / max(1.0, _paths_per_user(subject))))

    def run() -> int:
        return sum(paths.shape[0] for m in graph.metapaths for paths in paths_from(graph, users, m))

    return Work(run, "paths", f"all paths from {len(users):,} users", inputs={"users": users})


def pgpr(subject: Subject) -> Work:
    made, users = subject.model("pgpr"), subject.users(subject.amount(_BEAM_USERS))
    beam = ", ".join(map(str, made.model.settings.beam))
    what = f"a beam of {beam} for {len(users):,} users"
    return Work(_for_users(made.model.search, users), "users", what, made)


def cafe(subject: Subject) -> Work:
    made, users = subject.model("cafe"), _scored_users(subject)
    if made.record is None:  # training would have counted each user's paths
        made.model.counts[users] = path_counts(subject.graph, users)
    what = f"profile, search and scores for {len(users):,} users"
    return Work(_for_users(made.model.score, users), "users", what, made)


def kprn(subject: Subject) -> Work:
    made = subject.model("kprn")
    pairs = _joined_pairs(subject, subject.amount(_USERS))
    paths = sample_paths(subject.graph, *pairs, _CAP, seed=subject.seed)

    @torch.no_grad()
    def run() -> int:
        return made.model.path_scores(paths).shape[1]

    what = f"the sampled paths of {len(pairs[0]):,} pairs"
    return Work(run, "paths", what, made, {"paths": paths})


def message_passing(name: str, subject: Subject) -> Work:
    made, users = subject.model(name), _scored_users(subject)
    graph = made.model.graph
    what = f"{len(users):,} users to {graph.num_items:,} items over {graph.num_aspects:,} aspects"
    return Work(_for_users(made.model.score, users), "users", what, made, {"users": users})


def masks(subject: Subject) -> Work:
    """As for APC: mask the best reason of each top item, for it alone, and find its new place."""
    made, users = subject.model(name := subject.masked_teacher), _scored_users(subject)
    teacher, graph = made.model, subject.graph
    if name == "cafe" and made.record is None:
        teacher.counts[users] = path_counts(graph, users)
    scores, seen = scores_of(teacher, graph, users), in_history(graph, users)
    top = top_items(scores, seen, FAILURE_TOP)
    owner, place = (top >= 0).nonzero(as_tuple=True)
    pairs = users[owner], top[owner, place]
    with torch.no_grad():
        hidden = teacher.explain(*pairs, 1).interior[:, :1]
    count, ranks = int((hidden >= 0).any(2).sum()), ranks_of(scores, seen, top)

    @torch.no_grad()
    def run() -> int:
        change = teacher.score_change(*pairs, hidden)[:, 0]
        after = scores.index_put((owner, pairs[1]), change, accumulate=True)
        position_change(scores, after, seen, top, ranks)
        return count

    what = f"{name}'s best reason for the top {FAILURE_TOP} of {len(users):,} users"
    return Work(run, "masks", what, made)


JOBS: dict[str, Callable[[Subject], Work]] = {
    "walks": walks,
    "sampling": sampling,
    "enumeration": enumeration,
    "pgpr": pgpr,
    "cafe": cafe,
    "kprn": kprn,
    "ham": partial(message_passing, "ham"),
    "sam": partial(message_passing, "sam"),
    "masks": masks,
}


def _with_paths(subject: Subject, name: str) -> Graph:
    check_graph(subject.graph, name, "paths")
    return subject.graph


def _for_users(method: Callable[[Tensor], object], users: Tensor) -> Job:
    @torch.no_grad()
    def run() -> int:
        method(users)
        return len(users)

    return run


def _scored_users(subject: Subject) -> Tensor:
    return subject.users(subject.amount(min(_USERS, _SCORES / subject.graph.num_items)))


def _joined_pairs(subject: Subject, users: int) -> tuple[Tensor, Tensor]:
    """Pair each user with the ends of some walks: in a large graph, random items have no paths."""
    graph, owners = subject.graph, subject.users(users).repeat_interleave(_ITEMS)
    ends = [random_walks(graph, owners, m, seed=subject.seed)[:, -1] for m in graph.metapaths]
    turn = torch.arange(len(owners), device=graph.device)
    items = torch.stack(ends)[turn % len(ends), turn].long() - graph.start[ITEM]
    keys = (owners << 32 | items)[items >= 0].unique()
    return keys >> 32, keys & 0xFFFFFFFF


def _paths_per_user(subject: Subject) -> float:
    """Knuth's estimate: the mean, over random walks, of the product of their degrees."""
    graph, users = subject.graph, subject.users(_TRIAL_WALKS)
    users, total = users.repeat(_TRIAL_WALKS // len(users)), 0.0
    for metapath in graph.metapaths:
        nodes = random_walks(graph, users, metapath, seed=subject.seed)
        nodes = nodes[nodes[:, -1] >= 0]
        degrees = [graph.csr.degrees(nodes[:, n], graph.number(r)) for n, r in enumerate(metapath)]
        total += float(torch.stack(degrees).double().prod(0).sum())
    return total / len(users)
