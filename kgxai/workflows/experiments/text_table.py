"""The table of text models: every model, variant and floor, with the spread over seeds."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from kgxai.workflows.experiments.tables import Row, Table
from kgxai.workflows.experiments.text_plan import Published
from kgxai.workflows.experiments.text_runs import TextBlock
from kgxai.workflows.registry import entry_of
from kgxai.workflows.text.evaluate import (
    FLOORS,
    TEXT_METRICS,
    TextMetrics,
    model_findings,
    sample_findings,
)

_COLUMNS = TEXT_METRICS | {"seconds": ("training s", ".0f")}
_JUDGES = {"entail": "nli", "consistency": "sentiment"}
_NOTE = (
    "Mean ± standard deviation over seeds. Lower is better for RMSE and MAE. A variant starts from "
    "the settings tuned for its model. Notes give the settings that are not the defaults. Training "
    "seconds leave out tuning, concepts and review vectors."
)


def text_table(blocks: Sequence[TextBlock], published: Mapping[str, Published | None]) -> Table:
    """`published` is by dataset."""
    lines: list[list[Row]] = []
    notes = [_NOTE]
    for dataset, own in _by_dataset(blocks).items():
        lines += [line for block in own for line in _measured(block)]
        notes.append(_protocol(dataset, own[0].runs[0]))
        if theirs := published[dataset]:
            lines += _published(dataset, theirs)
            notes.append(f"Its published rows are context only, from {theirs.source.rstrip('.')}.")
    titles = [title for title, _ in _COLUMNS.values()]
    cells = [
        [
            *(line[0][name] for name in ("dataset", "model")),
            *map(_cell, line),
            *(str(line[0][name] or "") for name in ("seeds", "trials", "notes")),
        ]
        for line in lines
    ]
    return Table(
        "Ratings and sentences",
        " ".join(notes),
        [row for line in lines for row in line],
        ["dataset", "model", *titles, "seeds", "trials", "notes"],
        cells,
    )


def findings_of(blocks: Sequence[TextBlock]) -> Iterator[Row]:
    """Say what `evaluate` would, of the means over seeds."""
    for dataset, own in _by_dataset(blocks).items():
        means = {
            line[0]["model"]: TextMetrics(**{row["metric"]: row["mean"] for row in line[:-1]})
            for block in own
            for line in _measured(block)
        }
        floors = {name: means[name] for name in FLOORS if name in means}
        found = [(n, s) for n, figures in means.items() for s in model_findings(n, figures, floors)]
        if any(entry_of(block.contender.model).writes for block in own):
            sentences = own[0].runs[0]["counts"]["sentences"]
            found += [("text models", s) for s in sample_findings(sentences, "test")]
        yield from ({"dataset": dataset, "teacher": n, "finding": s} for n, s in found)


def _by_dataset(blocks: Sequence[TextBlock]) -> dict[str, list[TextBlock]]:
    return {b.dataset: [own for own in blocks if own.dataset == b.dataset] for b in blocks}


def _measured(block: TextBlock) -> Iterator[list[Row]]:
    """Yield a line of the table for each of the model's decoders."""
    contender, first = block.contender, block.runs[0]
    entry = entry_of(contender.model)
    defaults = entry.settings_class().model_dump(mode="json") if entry.settings else {}
    notes = [
        *["floor"] * (contender.name in FLOORS),
        *[f"{contender.model} with"] * (contender.name != contender.model),
        *(f"{key}={value}" for key, value in first["settings"].items() if value != defaults[key]),
        *(f"concepts.{key}={value}" for key, value in contender.mined_with.items()),
    ]
    for decoder in first["figures"]:
        runs = [run["figures"][decoder] | {"seconds": run["seconds"]} for run in block.runs]
        yield [
            _row(
                block.dataset,
                f"{contender.name} ({decoder})" if decoder else contender.name,
                metric,
                [run[metric] for run in runs if run[metric] is not None],
            )
            | {"seeds": len(runs), "trials": block.trials, "notes": " ".join(notes)}
            | {name: first["counts"][name] for name in ("records", "sentences")}
            | {"judge": (first["judges"] or {}).get(_JUDGES.get(metric))}
            for metric in _COLUMNS
        ]


def _published(dataset: str, published: Published) -> Iterator[list[Row]]:
    for name, figures in published.figures.items():
        yield [
            _row(dataset, f"{name} (published)", m, [figures[m]] if m in figures else [])
            | {"defined_in": None, "published": True}
            for m in _COLUMNS
        ]


def _row(dataset: str, model: str, metric: str, values: Sequence[float]) -> Row:
    return {
        "dataset": dataset,
        "model": model,
        "metric": metric,
        "mean": fmean(values) if values else None,
        "sd_over_seeds": stdev(values) if len(values) > 1 else None,
        "defined_in": len(values),
        "seeds": None,
        "trials": None,
        "published": False,
        "notes": None,
    }


def _cell(row: Row) -> str:
    if row["mean"] is None:
        return "" if row["published"] else "n/a"
    style = _COLUMNS[row["metric"]][1]
    text = format(row["mean"], style)
    if row["sd_over_seeds"] is not None:
        text += f" ±{row['sd_over_seeds']:{style}}"
    if row["defined_in"] != row["seeds"]:
        text += f" ({row['defined_in']} of {row['seeds']} seeds)"
    return text


def _protocol(dataset: str, run: Mapping[str, Any]) -> str:
    counts, judges = run["counts"], run["judges"]
    skipped = [f"; {count:,} more {why}" for why, count in counts["skipped"].items()]
    judged = (
        f"Entail is by {judges['nli']}, with the {judges['premise']} as premise, and Consistency "
        f"by {judges['sentiment']}."
        if judges
        else "For Entail and Consistency, set judge = true."
    )
    return (
        f"{dataset} has {counts['records']:,} test records, {counts['sentences']:,} of them with a "
        f"sentence{''.join(skipped)}. {judged}"
    )
