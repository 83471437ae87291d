"""Which search finds a repair, by the teacher and the kind of reason."""

from functools import cache
from typing import Any

from kgxai.baselines.candidates import CAP
from kgxai.baselines.references import RawPaths
from kgxai.core.protocols import Explainer, Maskable, Traceable
from kgxai.graphs import Graph
from kgxai.workflows.registry import Kind
from kgxai.workflows.repair.goal import Fix, Goal
from kgxai.workflows.repair.merging import merged
from kgxai.workflows.repair.nodes import fix_aspects, fix_past_items, fix_path_nodes
from kgxai.workflows.repair.paths import fix_paths

_CREDITED = 100  # of the explainer's reasons


def find_fix(
    graph: Graph, teacher: Maskable, explainer: Explainer, kind: Kind, goal: Goal, widen: bool
) -> Fix | None:
    """Search among reasons of the explainer's `kind`.

    `widen` is for a teacher in which any kind can be masked: if that fails, past items are tried,
    and then facts, as one genre can stand for far more past items than five.
    """

    @cache
    def credit() -> Any:
        return explainer.explain(goal.user, goal.item, _CREDITED)

    if isinstance(teacher, Traceable):
        fix = fix_paths(teacher, goal, credit)
        return fix and merged(graph, goal, fix)
    if kind == "paths":
        fix = fix_path_nodes(graph, teacher, goal, credit())
    else:
        fix = (fix_aspects if kind == "aspects" else fix_past_items)(graph, teacher, goal, credit)
    if fix or not widen:
        return fix
    if kind != "items" and (fix := fix_past_items(graph, teacher, goal, credit)):
        return fix
    if not (graph.metapaths and (graph.num_triples or graph.has_mentions)):
        return None
    return fix_path_nodes(graph, teacher, goal, RawPaths(graph).explain(goal.user, goal.item, CAP))
