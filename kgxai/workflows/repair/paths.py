"""The fewest paths, or nodes that paths share, that take an item out.

An item keeps its score while one of the teacher's paths to it stands, and once they are all cut the
search may find another way. So sets grow a reason at a time, and the teacher is asked only about
those that cut every path known to them. Its answer either ends the search or gives new paths.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.protocols import Traceable
from kgxai.core.reasons import PathReasons
from kgxai.workflows.repair.goal import MOST_MASKED, Credit, Fix, Goal, credited

# Sets of each size that are kept, and tried on the teacher; and the ways in which one grows.
_KEPT, _TRIED, _WAYS = 24, 6, 3


class _Path(NamedTuple):
    inner: frozenset[int]
    nodes: list[int]
    relations: list[int]
    weight: float


class _Set(NamedTuple):
    masked: frozenset[int]
    reasons: tuple[_Path, ...]
    standing: list[_Path]  # the teacher's paths that are known not to be cut
    lead: float = torch.inf


def fix_paths(teacher: Traceable, goal: Goal, credit: Credit) -> Fix | None:
    trace = teacher.tracer(goal.user, goal.item)

    def tried(sets: Sequence[_Set]) -> list[_Set]:
        if not sets:
            return []
        scores, paths = trace(goal.blocked(_rows(sets, goal.user)))
        answers = zip(sets, _listed(paths), goal.leads(scores).tolist(), strict=True)
        return [s._replace(standing=own, lead=lead) for s, own, lead in answers]

    sets = tried([_Set(frozenset(), (), [])])
    for _ in range(MOST_MASKED):
        grown = {new.masked: new for old in sets for new in _grown(old)}
        sets = sorted(grown.values(), key=lambda s: (len(s.standing), -len(s.masked)))
        asked = tried([s for s in sets if not s.standing][:_TRIED])
        if working := [s for s in asked if s.lead < 0]:
            return _fix(_best(_trimmed(working, tried), goal, credit), goal.user)
        if goal.scope == "item" and not all(s.standing for s in asked):
            return None  # it stays even with no path at all
        sets = sorted((s for s in asked + sets if s.standing), key=lambda s: len(s.standing))[
            :_KEPT
        ]
    return None


def _grown(old: _Set) -> Iterator[_Set]:
    """Add a whole path, or one node of it: those that the most standing paths share."""
    shared = Counter(node for path in old.standing for node in path.inner - old.masked)
    paths = sorted(old.standing, key=lambda path: -sum(shared[node] for node in path.inner))
    cuts = [(path.inner, path) for path in paths[:_WAYS]]
    for node, _ in shared.most_common(_WAYS):
        cuts.append((frozenset([node]), next(p for p in old.standing if node in p.inner)))
    for nodes, path in cuts:
        if not nodes <= old.masked:
            standing = [other for other in old.standing if other.inner.isdisjoint(nodes)]
            yield _Set(old.masked | nodes, (*old.reasons, path), standing)


def _trimmed(working: list[_Set], tried: Callable[[Sequence[_Set]], list[_Set]]) -> list[_Set]:
    """Return the working sets with the fewest nodes, once needless nodes are left out."""
    while True:
        fewest = min(len(s.masked) for s in working)
        working = [s for s in working if len(s.masked) == fewest]
        first = working[0]
        if fewest == len(first.reasons):
            return working
        smaller = [first._replace(masked=first.masked - {node}) for node in sorted(first.masked)]
        if not (smaller := [s for s in tried(smaller) if s.lead < 0]):
            return working
        working = smaller


def _best(working: list[_Set], goal: Goal, credit: Credit) -> _Set:
    if len(working) == 1:
        return working[0]
    return working[int(credited(credit(), _rows(working, goal.user)).argmax())]


def _rows(sets: Sequence[_Set], like: Tensor) -> Tensor:
    width = max(1, *(len(s.masked) for s in sets))
    return like.new_tensor([[*s.masked] + [-1] * (width - len(s.masked)) for s in sets])


def _listed(paths: PathReasons) -> list[list[_Path]]:
    columns = paths.interior, paths.nodes, paths.relations, paths.weights
    return [
        [
            _Path(frozenset(inner) - {-1}, *rest)
            for inner, *rest in zip(*row, strict=True)
            if inner[0] >= 0
        ]
        for row in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _fix(found: _Set, like: Tensor) -> Fix:
    paths = [path for path in found.reasons if path.inner & found.masked]
    _, nodes, relations, weights = zip(*paths, strict=True)
    more = MOST_MASKED - len(paths)
    reasons = PathReasons(
        pad(like.new_tensor([nodes]), (0, 0, 0, more), value=-1),
        pad(like.new_tensor([relations]), (0, 0, 0, more), value=-1),
        pad(torch.tensor([weights], device=like.device), (0, more)),
    )
    masked = torch.isin(reasons.interior, _rows([found], like))
    return Fix(reasons, reasons.interior.masked_fill(~masked, -1))
