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
    is_foreign,
)

# The built-in teachers that can be masked, and those of them that have reasons of their own.
MASKABLE = [name for name in TEACHERS if entry_of(name).kind]
EXPLAINING = [name for name in MASKABLE if entry_of(name).kind != "items"]


def check_teacher(name: str) -> str:
    try:
        return name if is_foreign(name) else check_name("teacher", name)
    except UsageError as error:
        raise UsageError(f"{error}; or give a file of scores, or module:factory") from None


def default_names(
    last: tuple[str, str] | None, teacher: str | None, by: str | None
) -> tuple[str, str]:
    """Check the names. One not given is the last distilled, or else fits the other's kind."""
    kind = entry_of(check_name("explainer", by)).kind if by else None
    teacher = check_teacher(teacher or (last or DEFAULT_PAIRS[kind or "paths"])[0])
    kind = entry_of(teacher).kind
    if not by and last and (teacher == last[0] or kind in (None, entry_of(last[1]).kind)):
        # Probes cost a teacher many queries, and another one may not even allow them.
        by = last[1].removesuffix(PROBED if teacher != last[0] else "")
    return teacher, check_name("explainer", by or DEFAULT_PAIRS[kind or "paths"][1])


def shared_kind(teacher: str | None, explainers: Iterable[str]) -> Kind:
    """Return the kind for explainers that can give either: the teacher's, if it has one."""
    kinds = (entry_of(name).kind for name in (teacher, *explainers) if name)
    return next(filter(None, kinds), "paths")


def kind_given(explainer: str, teacher: str | None, wanted: Kind | None = None) -> Kind:
    """Return the kind of an explainer's reasons. One that lacks the kind wanted gives paths."""
    entry = entry_of(explainer)
    kind = entry.kind or wanted or shared_kind(teacher, [])
    return kind if kind in entry.classes else "paths"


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


def check_access(teacher: str, maskable: bool, by: str) -> None:
    """Refuse an explainer that asks more of the teacher than it gives."""
    if by.endswith(PROBED):
        student = by.removesuffix(PROBED)
        check_maskable(teacher, maskable, student, "probed", "leave out --probes", "--student")
    if by in CEILINGS and not allows_ceiling(teacher, maskable, by):
        gives = "has no reasons of its own" if maskable else "only gives scores"
        raise UsageError(
            f"{by!r} looks inside the teacher, and {teacher!r} {gives}; use a student, or one of "
            f"the teachers {', '.join(EXPLAINING if by == 'teacher' else MASKABLE)}"
        )


def allows_ceiling(teacher: str, maskable: bool, ceiling: str) -> bool:
    return teacher in EXPLAINING if ceiling == "teacher" else maskable


def can_mask(teacher: str, maskable: bool, kind: Kind | None) -> bool:
    return maskable and (kind is None or entry_of(teacher).kind in (kind, "items"))


def check_maskable(
    teacher: str, maskable: bool, by: str, verb: str, instead: str, option: str = "--by"
) -> None:
    kind, given = entry_of(teacher).kind, entry_of(by).kind
    if not maskable or kind is None:
        own = "give the model itself, with `score_histories`"
        other = f"use a teacher that can be masked: {', '.join(MASKABLE)}"
        raise UsageError(
            f"the teacher {teacher!r} only gives scores and cannot be masked, so no reason can be "
            f"{verb} in it; {instead}, or {own if is_foreign(teacher) else other}"
        )
    if not can_mask(teacher, maskable, given):
        raise UsageError(
            f"{by} gives {given} as reasons, and only {kind} can be masked in {teacher}; "
            f"use {option} {DEFAULT_PAIRS[kind][1]}"
        )
