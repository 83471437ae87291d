"""An evaluation's tables and their keys, which the terminal and notebooks share."""

from collections.abc import Iterator

from kgxai.workflows.display.cells import Section, figure
from kgxai.workflows.evaluate import Evaluation, ExplainerScores, TeacherScores, Unprobed
from kgxai.workflows.registry import entry_of
from kgxai.workflows.text.evaluate import TEXT_METRICS, TextScores

# By the kind of reason, the metric that says best whether a reason is the teacher's.
FAITHFULNESS = {"aspects": ("aao", "AAO"), "paths": ("ngld", "nGLD"), "items": ("deletion", "DEL")}

_REMOVAL = ("pos", "cdcg", "deletion", "insertion")
_KNOWN_AS = {"similar": "item similarity", "occlusion": "leave-one-out"}


def evaluation_sections(result: Evaluation) -> Iterator[Section]:
    if result.text:
        yield from _text(result.teacher.name, result.text, result.split)
    yield _accuracy(result)
    if result.explainers:
        yield from (_reasons(result), _masking(result))
        yield from (part for part in (_removal(result), _unprobed(result)) if part.rows)
        yield _rankings(result)
    yield Section(key=list(_caveats(result)))
    if result.findings:
        tested = "rankings by paired t-tests" if result.text else "paired t-tests by user"
        yield Section(f"Take note ({tested}, at 0.05):", lines=[f"- {f}" for f in result.findings])


def _accuracy(result: Evaluation) -> Section:
    teacher, top = result.teacher, result.top
    part = result.split if teacher.hr is not None else "nothing held out"
    rankers = {row.name: row for row in (teacher, result.with_feedback, result.popularity) if row}
    return Section(
        f"How well {teacher.name} recommends ({result.users:,} users, {part}):",
        ["", f"HR@{top}", f"nDCG@{top}", "has own reason"],
        [
            *(
                [name, _bounded(row, "hr"), _bounded(row, "ndcg"), figure(row.coverage, ".0%")]
                for name, row in rankers.items()
            ),
            ["chance", figure(result.chance.hr), figure(result.chance.ndcg), "n/a"],
        ],
    )


def _caveats(result: Evaluation) -> Iterator[str]:
    teacher = result.teacher
    yield "± gives a 95% interval. n/a: not defined for this teacher and explainer."
    if not result.explainers:
        yield f"To measure an explainer of {teacher.name}'s ranking, name it with --by."
    elif not result.maskable:
        yield f"{teacher.name} only gives scores, so AAO, nGLD and APC are unavailable."
    elif teacher.coverage is None:
        yield f"{teacher.name} has no reasons of its own, so AAO and nGLD are unavailable."


def _text(name: str, text: TextScores, split: str) -> Iterator[Section]:
    counts = f"{text.records:,} records, {text.sentences:,} with a sentence, {split}"
    columns = {name: text} | {f"{n} (floor)": row for n, row in text.floors.items() if n != name}
    key = [
        "Lower is better for RMSE and MAE. USR: the share of sentences that differ. FCR: the share",
        f"of the {text.features:,} features that is named. FMR: how often the record's own is.",
        *(f"Skipped: {count:,} rows that {why}." for why, count in text.skipped.items()),
    ]
    if judges := text.judges:
        key.append(f"Entail is by {judges['nli']}, with the {judges['premise']} as premise.")
        key.append(f"Consistency is by {judges['sentiment']}.")
    elif entry_of(name).writes:
        key.append("For Entail and Consistency add --judge, which downloads two pretrained models.")
    yield Section(
        f"How well {name} rates and writes ({counts}):",
        ["", *columns],
        [
            [title, *(figure(getattr(column, metric), style) for column in columns.values())]
            for metric, (title, style) in TEXT_METRICS.items()
        ],
        key,
    )
    lines = []
    for example in text.examples:
        rating = "" if example.predicted is None else f" ({example.predicted:.1f})"
        lines += [
            f"{example.user} on {example.item}",
            f"  generated{rating}: {example.generated}",
            f"  reference ({example.rating:.1f}): {example.reference}",
        ]
    if lines:
        yield Section("A random few of its sentences:", lines=lines)


def _reasons(result: Evaluation) -> Section:
    rows = result.explainers.items()
    if result.kind == "items":
        header, key = ["AAO", "nGLD"], "coverage: the share of recommendations that get a reason."
        cells = {name: [_bounded(row, "aao"), _bounded(row, "ngld")] for name, row in rows}
    elif result.kind == "aspects":
        header, key = ["AAO"], "AAO: the share of the teacher's five aspects that are named."
        cells = {name: [_bounded(row, "aao")] for name, row in rows}
    else:
        header = ["nGLD", "same path", "same metapath"]
        key = "nGLD: how like the teacher's own path the reason is; 1 is the same path."
        cells = {
            name: [
                _bounded(r, "ngld"),
                *(figure(x, ".1%") for x in (r.exact_match, r.same_metapath)),
            ]
            for name, r in rows
        }
    return Section(
        "Are the reasons the teacher's own?",
        ["", *header, "coverage", "users with none"],
        [
            [name, *cells[name], figure(row.coverage, ".0%"), figure(row.users_without_reason, ",")]
            for name, row in rows
        ],
        [key],
    )


def _masking(result: Evaluation) -> Section:
    key = "APC: places lost when the best reason is masked."
    return Section(
        f"Does masking them move {result.cases:,} bad recommendations?",
        ["", "APC", "median", "of occlusion's", "fell"],
        [
            [
                *(name, _bounded(row, "apc", ".2f"), figure(row.apc_median, "g")),
                *(figure(row.apc_share, ".0%"), figure(row.fell, ".1%")),
            ]
            for name, row in result.explainers.items()
        ],
        [f"{key} Occlusion tries the masks on the teacher."],
    )


def _removal(result: Evaluation) -> Section:
    return Section(
        f"What if the past items behind them go? ({result.ranked_users:,} users)",
        ["", f"POS@{result.top}", "CDCG", "DEL", "INS"],
        [
            [_KNOWN_AS.get(name, name), *(_bounded(row, metric) for metric in _REMOVAL)]
            for name, row in result.explainers.items()
            if row.pos is not None
        ],
        [
            f"Without the best 1 to 5, how often a top-3 item stays in the top {result.top} (POS),",
            "its discounted rank (CDCG) and its share of score left (DEL): lower is better.",
            "INS: its share of score with those past items alone; higher is better.",
        ],
    )


def _unprobed(result: Evaluation) -> Section:
    rows = [(n, row.queries, row.unprobed) for n, row in result.explainers.items() if row.unprobed]
    metric, title = FAITHFULNESS[result.kind]
    return Section(
        "And on each user's best items that no probe read?",
        ["", title, "APC", "of occlusion's", "queries in training"],
        [
            [
                *(name, _bounded(row, metric), _bounded(row, "apc", ".2f")),
                *(figure(row.apc_share, ".0%"), figure(queries, ",")),
            ]
            for name, queries, row in rows
        ],
    )


def _rankings(result: Evaluation) -> Section:
    return Section(
        f"Do the students rank like the teacher? ({result.ranked_users:,} users)",
        ["", "AIO", "Spearman", f"HR@{result.top}", f"nDCG@{result.top}"],
        [
            [
                name,
                _bounded(row, "aio", ".1f"),
                *(_bounded(row, m) for m in ("spearman", "hr", "ndcg")),
            ]
            for name, row in result.explainers.items()
            if row.aio is not None
        ],
        [f"AIO: items shared with the teacher's top {result.top}."],
    )


def _bounded(
    row: TeacherScores | ExplainerScores | Unprobed, metric: str, style: str = ".3f"
) -> str:
    mean = figure(getattr(row, metric), style)
    if metric not in row.intervals:
        return mean
    low, high = row.intervals[metric]
    return f"{mean} ±{figure((high - low) / 2, style)}"
