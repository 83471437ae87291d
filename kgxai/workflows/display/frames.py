"""Results as tidy tables: a row for each observation, and the same columns whatever was found."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import singledispatch
from operator import attrgetter

import pandas as pd

from kgxai.workflows.build import Built
from kgxai.workflows.display.cells import Role
from kgxai.workflows.evaluate import METRICS, Evaluation, Unprobed
from kgxai.workflows.experiments.run import Experiment
from kgxai.workflows.explain import Explanation, Explanations
from kgxai.workflows.feedback.manage import Dislikes, Imported
from kgxai.workflows.recommend import Recommendation, Recommendations
from kgxai.workflows.registry import CEILINGS, REFERENCES
from kgxai.workflows.repair.pair import Repair
from kgxai.workflows.scrutinize import Scrutiny
from kgxai.workflows.text.concepts import ConceptTable
from kgxai.workflows.text.evaluate import TEXT_METRICS
from kgxai.workflows.train import Trained
from kgxai.workflows.wording import PathReason, Reason, called

# A capital, or "boolean", allows missing values.
_TEXT, _INT, _FLOAT = "string", "int64", "float64"
_LISTED = {"user": _TEXT, "item": _TEXT, "name": _TEXT, "rank": _INT, "score": _FLOAT}
_REASON = {
    "reason": "Int64",
    "text": _TEXT,
    "weight": _FLOAT,
    "estimate": "boolean",
    "aspect": _TEXT,
    "past_item": _TEXT,
    "path": _TEXT,
    "relations": _TEXT,
    "rank_after": "Int64",
    "score_change": _FLOAT,
}


@singledispatch
def frame(result: object) -> pd.DataFrame:
    """A result with no table of its own is one row."""
    return pd.DataFrame([vars(result)])


def role_of(explainer: str) -> Role:
    if explainer in CEILINGS:
        return "ceiling"
    return "reference" if explainer in (*REFERENCES, "random") else "explainer"


def _table(rows: Iterable[Sequence[object]], **types: str) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(types)).astype(types)


def _attributes(rows: Iterable[object], **types: str) -> pd.DataFrame:
    return _table(map(attrgetter(*types), rows), **types)


@frame.register
def _recommendations(rows: Recommendations) -> pd.DataFrame:
    return _attributes(rows, **_LISTED)


@frame.register
def _recommendation(row: Recommendation) -> pd.DataFrame:
    return frame(Recommendations([row]))


@frame.register
def _explanations(rows: Explanations) -> pd.DataFrame:
    def lines() -> Iterator[tuple[object, ...]]:
        listed = attrgetter(*_LISTED)
        for row in rows:
            generated = row.text if getattr(row, "generated", False) else None
            for place, reason in enumerate(row.reasons, 1):
                yield *listed(row), place, *_reason(reason), generated if place == 1 else None
            if not row.reasons:
                yield *listed(row), None, row.text, *[None] * (len(_REASON) - 1)

    return _table(lines(), **_LISTED, **_REASON, generated_text=_TEXT)


def _reason(reason: Reason) -> tuple[object, ...]:
    path = relations = None
    if isinstance(reason, PathReason):
        path, relations = " > ".join(n.name for n in reason.nodes), " > ".join(reason.relations)
    effect = reason.effect
    return (
        *(reason.text, reason.weight, reason.estimate),
        *(getattr(reason, "aspect", None), getattr(reason, "past_item", None), path, relations),
        *((effect.rank_after, effect.score_change) if effect else (None, None)),
    )


@frame.register
def _explanation(row: Explanation) -> pd.DataFrame:
    return frame(Explanations([row]))


@frame.register
def _repair(repair: Repair) -> pd.DataFrame:
    lists = repair.before, repair.after
    before, after = ({node.id: rank for rank, node in enumerate(own, 1)} for own in lists)
    names = {node.id: node.name for own in lists for node in own} | {repair.item: repair.name}
    ranks = {item: (before.get(item), after.get(item)) for item in names}
    return _table(
        (
            (repair.user, item, names[item], item == repair.item, *own)
            for item, own in (
                ranks | {repair.item: (repair.rank_before, repair.rank_after)}
            ).items()
        ),
        **dict.fromkeys(["user", "item", "name"], _TEXT),
        disliked="bool",
        rank_before="Int64",
        rank_after="Int64",
    )


@frame.register
def _dislikes(rows: Dislikes) -> pd.DataFrame:
    names = dict.fromkeys(["user", "item", "name", "scope", "teacher"], _TEXT)
    table = _attributes(rows, number=_INT, **names, top=_INT, hidden="bool")
    return table.assign(
        masked=pd.array(["; ".join(map(called, row.masked_nodes)) for row in rows], _TEXT),
        time=pd.to_datetime([row.time for row in rows], utc=True).as_unit("s"),
    )


@frame.register
def _imported(result: Imported) -> pd.DataFrame:
    return _attributes(result.rows, line=_INT, user=_TEXT, item=_TEXT, scope=_TEXT, outcome=_TEXT)


@frame.register
def _evaluation(result: Evaluation) -> pd.DataFrame:
    """A metric that is not defined has no row."""
    teacher, accuracy = result.teacher, ["hr", "ndcg", "coverage"]
    parts: list[tuple[str, str, object, Iterable[str]]] = [
        *((r.name, "teacher", r, accuracy) for r in (teacher, result.with_feedback) if r),
        *((r.name, "floor", r, accuracy) for r in (result.popularity, result.chance)),
    ]
    if text := result.text:
        parts.append((teacher.name, "teacher", text, TEXT_METRICS))
        parts += [(name, "floor", row, TEXT_METRICS) for name, row in text.floors.items()]
    for name, row in result.explainers.items():
        parts.append((name, role_of(name), row, METRICS))
        if row.unprobed:
            parts.append((name, "unprobed", row.unprobed, [f.name for f in fields(Unprobed)[:-1]]))
    return _table(
        (
            (name, role, metric, value, *getattr(row, "intervals", {}).get(metric, (None, None)))
            for name, role, row, metrics in parts
            for metric in metrics
            if (value := getattr(row, metric)) is not None
        ),
        **dict.fromkeys(["model", "role", "metric"], _TEXT),
        **dict.fromkeys(["value", "low", "high"], _FLOAT),
    )


@frame.register
def _scrutiny(result: Scrutiny) -> pd.DataFrame:
    repairs = result.repairs
    parts = [
        (result.by, {"apc": result.apc, "fell": result.fell} | vars(repairs.repair)),
        ("random", {"apc": result.random_apc, "fell": result.random_fell} | vars(repairs.random)),
    ]
    rows = ((by, *figure) for by, figures in parts for figure in figures.items())
    return _table(rows, by=_TEXT, metric=_TEXT, value=_FLOAT)


@frame.register
def _trained(result: Trained) -> pd.DataFrame:
    model = _attributes([result], model=_TEXT, teacher=_TEXT, reused="bool", seed=_INT)
    counts = dict.fromkeys(["best_epoch", "epochs", "queries"], _INT)
    return model.join(
        _attributes([result.training], metric=_TEXT, best=_FLOAT, **counts, seconds=_FLOAT)
    )


@frame.register
def _built(result: Built) -> pd.DataFrame:
    nodes = {"user": result.users, "item": result.items, "aspect": result.aspects}
    parts = {
        "nodes": (nodes | result.entities).items(),
        "edges": [("triples", result.triples), ("mentions", result.mentions)],
        "interactions": result.interactions.items(),
        "dropped": [(f"{d.table} rows, which {d.reason}", d.rows) for d in result.dropped],
    }
    rows = ((part, *count) for part, counts in parts.items() for count in counts)
    return _table(rows, part=_TEXT, name=_TEXT, count=_INT)


@frame.register
def _concepts(result: ConceptTable) -> pd.DataFrame:
    rows = ((concept, word) for concept, words in result.groups.items() for word in words)
    return _table(rows, concept=_TEXT, word=_TEXT)


@frame.register
def _experiment(result: Experiment) -> pd.DataFrame:
    """The tables' own columns follow `table`, so these do depend on what was run."""
    rows = [{"table": name, **row} for name, table in result.tables.items() for row in table.rows]
    return pd.DataFrame(rows, columns=None if rows else ["table"])
