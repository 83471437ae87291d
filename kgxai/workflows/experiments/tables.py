"""An experiment's results, arranged and numbered as the tables of Xu et al. 2023."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from kgxai.workflows.figures import TITLES, Figures
from kgxai.workflows.measure import CHANCE
from kgxai.workflows.registry import CEILINGS, PROBED, REFERENCES, STUDENTS

Row = dict[str, Any]
_MARKS = (
    "± gives a 95% interval over users, with seeds pooled. † is above every other student and "
    "baseline, and ‡ above every reference that needs no learning, each by a paired t-test at 0.05."
)


@dataclass(frozen=True)
class Table:
    """`rows` hold the full figures, one to a row. `header` and `cells` are the table to read."""

    title: str
    note: str
    rows: list[Row]
    header: list[str]
    cells: list[list[str]]


@dataclass
class Block:
    """One teacher on one dataset, with a stored result for each seed."""

    dataset: str
    teacher: str
    runs: list[dict[str, Any]]

    @property
    def explainers(self) -> list[str]:
        return self.runs[0]["explainers"]

    @cached_property
    def pooled(self) -> Figures:
        return Figures(pd.concat(run["table"] for run in self.runs))

    @cached_property
    def _by_seed(self) -> list[Figures]:
        return [Figures(run["table"]) for run in self.runs]

    def figure(self, model: str, metric: str) -> Row:
        values = self.pooled.of(model).get(metric)
        low, high = (values and values.interval()) or (None, None)
        spread = pd.Series([seed.mean(model, metric) for seed in self._by_seed], dtype=float).std()
        contenders = [name for name in self.explainers if name not in (*REFERENCES, *CEILINGS)]
        tested = model in contenders and metric in TITLES and values is not None
        return {
            "dataset": self.dataset,
            "teacher": self.teacher,
            "model": model,
            "metric": metric,
            "mean": self.pooled.mean(model, metric),
            "low": low,
            "high": high,
            "seeds": len(self.runs),
            "sd_over_seeds": None if pd.isna(spread) else float(spread),
            "users": values and values.users,
            "best": (
                not self.pooled.unbeaten(model, metric, contenders)
                if tested and len(contenders) > 1
                else None
            ),
            "above_references": not self.pooled.unbeaten(model, metric, REFERENCES)
            if tested
            else None,
        }


def summarise(blocks: Sequence[Block], others: list[Row], trials: list[Row]) -> dict[str, Table]:
    """Return the tables that every experiment has. `others` are the findings on text models."""
    findings = [
        {"dataset": block.dataset, "teacher": block.teacher, "finding": sentence}
        for block in blocks
        for sentence in block.pooled.findings(block.teacher, block.explainers)
    ]
    note = "By paired t-tests over users at 0.05" + "; for text models, by the means" * bool(others)
    return {
        "findings": _long("Findings", f"{note}.", findings + others),
        "tuning": _long("Tuning", "Changes are from each model's first trial.", trials),
    }


def tabulate(blocks: Sequence[Block]) -> dict[str, Table]:
    top = blocks[0].runs[0]["top"]
    removal = _wide(
        f"Past items: POS@{top} / DEL",
        "Lower is better. They are measured for teachers that read only interactions.",
        _per_explainer(blocks, "pos", "cdcg", "deletion", "insertion", having="pos"),
        lambda row: f"{_bounded(row['pos'], '.3f')} / {_bounded(row['deletion'], '.3f')}",
    )
    return {
        "table-3": _wide(
            "Table 3. Faithfulness: AAO for aspects, nGLD for paths",
            _MARKS,
            _per_explainer(blocks, "aao", "ngld", "exact_match", "same_metapath", "coverage"),
            lambda row: _bounded(row["ngld" if row["aao"]["mean"] is None else "aao"], ".3f"),
        ),
        "table-4": _wide(
            "Table 4. Scrutability: APC, and its share of occlusion's",
            _MARKS,
            _per_explainer(blocks, "apc", "apc_median", "apc_share", "fell"),
            lambda row: (
                f"{_bounded(row['apc'], '.2f')} ({_plain(row['apc_share'], '.0%')})".replace(
                    " (n/a)", ""
                )
            ),
        ),
        "table-5": _cases("Table 5. Case studies with aspects", blocks, "aspects"),
        "table-6": _cases("Table 6. Case studies with paths", blocks, "paths"),
        "table-7": _wide(
            f"Table 7. Accuracy: HR@{top} / nDCG@{top}, in %",
            "A student's figures are for the users for whom it ranks every item.",
            _per_ranker(blocks),
            lambda row: f"{_bounded(row['hr'], '.2f', 100)} / {_plain(row['ndcg'], '.2f', 100)}",
        ),
        "table-8": _wide(
            "Table 8. Fidelity: Spearman's ρ / AIO",
            f"AIO is the number of items shared with the teacher's top {top}.",
            _per_explainer(blocks, "spearman", "aio", having="aio"),
            lambda row: f"{_plain(row['spearman'], '.2f')} / {_plain(row['aio'], '.2f')}",
        ),
        **({"past-items": removal} if removal.rows else {}),
    }


# A row's labels, and its figures by metric on one dataset.
_Entry = tuple[tuple[str, str], dict[str, Row]]


def _per_explainer(blocks: Sequence[Block], *metrics: str, having: str = "") -> Iterator[_Entry]:
    for block in blocks:
        for name in block.explainers:
            if not having or having in block.pooled.of(name):
                yield (block.teacher, name), {m: block.figure(name, m) for m in metrics}


def _per_ranker(blocks: Sequence[Block]) -> Iterator[_Entry]:
    """Only a distilled student's ranking depends on the teacher, so the others stand once."""
    done = set()
    for block in blocks:
        for name in (CHANCE, "popularity", block.teacher, *block.explainers):
            labels = block.teacher if name.removesuffix(PROBED) in STUDENTS else "", name
            if "hr" in block.pooled.of(name) and (block.dataset, labels) not in done:
                done.add((block.dataset, labels))
                owner = {"teacher": labels[0] or None}
                yield labels, {m: block.figure(name, m) | owner for m in ("hr", "ndcg")}


def _wide(
    title: str, note: str, entries: Iterator[_Entry], cell: Callable[[dict[str, Row]], str]
) -> Table:
    rows: list[Row] = []
    lines: dict[tuple[str, str], dict[str, str]] = {}
    for labels, figures in entries:
        rows += figures.values()
        lines.setdefault(labels, {})[rows[-1]["dataset"]] = cell(figures)
    datasets = list(dict.fromkeys(row["dataset"] for row in rows))
    teachers = ["", *(teacher for teacher, _ in lines)]
    cells = [
        [*labels, *(lines[labels].get(dataset, "") for dataset in datasets)]
        for labels in sorted(lines, key=lambda labels: teachers.index(labels[0]))
    ]
    return Table(title, note, rows, ["teacher", "model", *datasets], cells)


def _cases(title: str, blocks: Sequence[Block], kind: str) -> Table:
    rows = [
        {"dataset": block.dataset, "teacher": block.teacher} | case
        for block in blocks
        if block.runs[0]["kind"] == kind
        for case in block.runs[0]["cases"]
    ]
    return _long(title, "From the first seed. The median is among the items that fell.", rows)


def _long(title: str, note: str, rows: list[Row]) -> Table:
    def text(value: object) -> str:
        return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)

    header = [name.replace("_", " ") for name in (rows[0] if rows else ())]
    return Table(title, note, rows, header, [list(map(text, row.values())) for row in rows])


def _plain(row: Row, style: str, scale: int = 1) -> str:
    return "n/a" if row["mean"] is None else format(scale * row["mean"], style)


def _bounded(row: Row, style: str, scale: int = 1) -> str:
    text = _plain(row, style, scale)
    if row["low"] is not None:
        text += f" ±{scale * (row['high'] - row['low']) / 2:{style}}"
    return text + "†" * bool(row["best"]) + "‡" * bool(row["above_references"])
