"""Which teachers, explainers and graphs go together. All of it is known before any training."""

from collections.abc import Iterable

from kgxai.errors import UsageError
from kgxai.graphs import Graph
from kgxai.workflows.registry import (
    CEILINGS,
    DEFAULT_PAIRS,
    PROBED,
    TEACHERS,
    Kind,
    check_name,
    entry_of,
)

# The teachers that have reasons of their own, which can also be masked.
MASKABLE = [name for name in TEACHERS if entry_of(name).kind]


def default_names(
    last: tuple[str, str] | None, teacher: str | None, by: str | None
) -> tuple[str, str]:
    """Check the names. One not given is the last distilled, or else fits the other's kind."""
    kind = entry_of(check_name("explainer", by)).kind if by else None
    teacher = check_name("teacher", teacher or (last or DEFAULT_PAIRS[kind or "paths"])[0])
    kind = entry_of(teacher).kind
    if not by and last and (teacher == last[0] or kind in (None, entry_of(last[1]).kind)):
        by = last[1]
    return teacher, check_name("explainer", by or DEFAULT_PAIRS[kind or "paths"][1])


def shared_kind(teacher: str | None, explainers: Iterable[str]) -> Kind:
    """Return the kind for explainers that can give either: the teacher's, if it has one."""
    kinds = (entry_of(name).kind for name in (teacher, *explainers) if name)
    return next(filter(None, kinds), "paths")


def check_graph(graph: Graph, name: str, kind: Kind | None) -> None:
    if kind == "paths" and not graph.metapaths:
        raise UsageError(
            f"{name} follows paths, and none leads from a user to a new item in this graph; "
            "add triples or aspects that items share, or more interactions"
        )
    if kind == "aspects" and not graph.has_mentions:
        raise UsageError(
            f"{name} needs review aspects, and this graph has none; add an aspects.tsv (user, "
            "item, aspect, sentiment) with training reviews and build the graph again, or use a "
            f"model that follows paths: {' with '.join(DEFAULT_PAIRS['paths'])}"
        )


def check_access(teacher: str, by: str) -> None:
    """Refuse an explainer that asks more of the teacher than it gives."""
    if by.endswith(PROBED):
        check_maskable(
            teacher, by.removesuffix(PROBED), "probed", "leave out --probes", "--student"
        )
    if by in CEILINGS and teacher not in MASKABLE:
        raise UsageError(
            f"{by!r} looks inside the teacher, and {teacher!r} only gives scores; "
            f"use a student, or one of the teachers {', '.join(MASKABLE)}"
        )


def check_maskable(teacher: str, by: str, verb: str, instead: str, option: str = "--by") -> None:
    kind, given = entry_of(teacher).kind, entry_of(by).kind
    if kind is None:
        raise UsageError(
            f"the teacher {teacher!r} only gives scores and cannot be masked, so no reason can be "
            f"{verb} in it; {instead}, or use a teacher that can be masked: {', '.join(MASKABLE)}"
        )
    if given not in (None, kind):
        raise UsageError(
            f"{by} gives {given} as reasons, and only {kind} can be masked in {teacher}; "
            f"use {option} {DEFAULT_PAIRS[kind][1]}"
        )
