from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import figure, print_json, print_table, say

if TYPE_CHECKING:
    from kgxai.workflows.evaluate import Evaluation, ExplainerScores, TeacherScores, Unprobed
    from kgxai.workflows.text.evaluate import TextScores

_REMOVAL = ("pos", "cdcg", "deletion", "insertion")
_KNOWN_AS = {"similar": "item similarity", "occlusion": "leave-one-out"}


@click.command()
@options.teacher
@click.option("--by", multiple=True, metavar="NAME", help=f"May be repeated. {options.BY_HELP}")
@click.option("--top", default=20, help="The length of each user's list.")
@click.option(
    "--split",
    type=click.Choice(["test", "valid"]),
    default="test",
    help="Use valid while you choose settings.",
)
@options.users
@click.option(
    "--ranked-users",
    type=int,
    metavar="N",
    help="Users for whom a student ranks every item.  [default: 200 to 5000, by kind]",
)
@click.option("--with-feedback", is_flag=True, help="Also rate the teacher under stored dislikes.")
@click.option(
    "--judge",
    is_flag=True,
    help="Add Entail and Consistency, which download two pretrained models.",
)
@options.settings
@options.seed
@options.device
@options.workspace
@options.as_json
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Measure how true the reasons are, beside references that need no learning.

    For a text model, measure its ratings and sentences. With --judge, --set nli=NAME and
    --set sentiment=NAME name other judges.
    """
    import kgxai

    (print_json if as_json else show_evaluation)(kgxai.evaluate(**arguments))


def show_evaluation(result: "Evaluation") -> None:
    teacher, top = result.teacher, result.top
    part = result.split if teacher.hr is not None else "nothing held out"
    if result.text:
        _show_text(teacher.name, result.text, result.split)
    say(f"How well {teacher.name} recommends ({result.users:,} users, {part}):", bold=True)
    rankers = {row.name: row for row in (teacher, result.with_feedback, result.popularity) if row}
    print_table(
        ["", f"HR@{top}", f"nDCG@{top}", "has own reason"],
        [
            *(
                [name, _bounded(row, "hr"), _bounded(row, "ndcg"), figure(row.coverage, ".0%")]
                for name, row in rankers.items()
            ),
            ["chance", figure(result.chance.hr), figure(result.chance.ndcg), "n/a"],
        ],
    )
    if result.explainers:
        _show_reasons(result)
        _show_masking(result)
        _show_removal(result)
        _show_unprobed(result)
        _show_rankings(result)
    say()
    say("± gives a 95% interval. n/a: not defined for this teacher and explainer.")
    if not result.explainers:
        say(f"To measure an explainer of {teacher.name}'s ranking, name it with --by.")
    elif not result.maskable:
        say(f"{teacher.name} only gives scores, so AAO, nGLD and APC are unavailable.")
    elif teacher.coverage is None:
        say(f"{teacher.name} has no reasons of its own, so AAO and nGLD are unavailable.")
    if result.findings:
        say()
        tested = "rankings by paired t-tests" if result.text else "paired t-tests by user"
        say(f"Take note ({tested}, at 0.05):", bold=True)
    for finding in result.findings:
        say(f"- {finding}")


def _show_text(name: str, text: "TextScores", split: str) -> None:
    from kgxai.workflows.registry import entry_of
    from kgxai.workflows.text.evaluate import TEXT_METRICS

    counts = f"{text.records:,} records, {text.sentences:,} with a sentence, {split}"
    say(f"How well {name} rates and writes ({counts}):", bold=True)
    columns = {name: text} | {f"{n} (floor)": row for n, row in text.floors.items() if n != name}
    print_table(
        ["", *columns],
        [
            [title, *(figure(getattr(column, metric), style) for column in columns.values())]
            for metric, (title, style) in TEXT_METRICS.items()
        ],
    )
    say("Lower is better for RMSE and MAE. USR: the share of sentences that differ. FCR: the share")
    say(f"of the {text.features:,} features that is named. FMR: how often the record's own is.")
    for why, count in text.skipped.items():
        say(f"Skipped: {count:,} rows that {why}.")
    if judges := text.judges:
        say(f"Entail is by {judges['nli']}, with the {judges['premise']} as premise.")
        say(f"Consistency is by {judges['sentiment']}.")
    elif entry_of(name).writes:
        say("For Entail and Consistency add --judge, which downloads two pretrained models.")
    say()
    if text.examples:
        say("A random few of its sentences:", bold=True)
        for example in text.examples:
            say(f"{example.user} on {example.item}")
            rating = "" if example.predicted is None else f" ({example.predicted:.1f})"
            say(f"  generated{rating}: {example.generated}")
            say(f"  reference ({example.rating:.1f}): {example.reference}")
        say()


def _show_reasons(result: "Evaluation") -> None:
    rows = result.explainers.items()
    say()
    say("Are the reasons the teacher's own?", bold=True)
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
    print_table(
        ["", *header, "coverage", "users with none"],
        [
            [name, *cells[name], figure(row.coverage, ".0%"), figure(row.users_without_reason, ",")]
            for name, row in rows
        ],
    )
    say(key)


def _show_masking(result: "Evaluation") -> None:
    rows = result.explainers.items()
    say()
    say(f"Does masking them move {result.cases:,} bad recommendations?", bold=True)
    print_table(
        ["", "APC", "median", "of occlusion's", "fell"],
        [
            [
                *(name, _bounded(row, "apc", ".2f"), figure(row.apc_median, "g")),
                *(figure(row.apc_share, ".0%"), figure(row.fell, ".1%")),
            ]
            for name, row in rows
        ],
    )
    say(
        "APC: places lost when the best reason is masked. Occlusion tries the masks on the teacher."
    )


def _show_removal(result: "Evaluation") -> None:
    rows = {name: row for name, row in result.explainers.items() if row.pos is not None}
    if not rows:
        return
    say()
    say(f"What if the past items behind them go? ({result.ranked_users:,} users)", bold=True)
    print_table(
        ["", f"POS@{result.top}", "CDCG", "DEL", "INS"],
        [
            [_KNOWN_AS.get(name, name), *(_bounded(row, metric) for metric in _REMOVAL)]
            for name, row in rows.items()
        ],
    )
    say(f"Without the best 1 to 5, how often a top-3 item stays in the top {result.top} (POS),")
    say("its discounted rank (CDCG) and its share of score left (DEL): lower is better.")
    say("INS: its share of score with those past items alone; higher is better.")


def _show_unprobed(result: "Evaluation") -> None:
    rows = [(n, row.queries, row.unprobed) for n, row in result.explainers.items() if row.unprobed]
    if not rows:
        return
    titles = {"aspects": ("aao", "AAO"), "paths": ("ngld", "nGLD"), "items": ("deletion", "DEL")}
    metric, title = titles[result.kind]
    say()
    say("And on each user's best items that no probe read?", bold=True)
    print_table(
        ["", title, "APC", "of occlusion's", "queries in training"],
        [
            [
                *(name, _bounded(row, metric), _bounded(row, "apc", ".2f")),
                *(figure(row.apc_share, ".0%"), figure(queries, ",")),
            ]
            for name, queries, row in rows
        ],
    )


def _show_rankings(result: "Evaluation") -> None:
    say()
    say(f"Do the students rank like the teacher? ({result.ranked_users:,} users)", bold=True)
    print_table(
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
    )
    say(f"AIO: items shared with the teacher's top {result.top}.")


def _bounded(
    row: "TeacherScores | ExplainerScores | Unprobed", metric: str, style: str = ".3f"
) -> str:
    mean = figure(getattr(row, metric), style)
    if metric not in row.intervals:
        return mean
    low, high = row.intervals[metric]
    return f"{mean} ±{figure((high - low) / 2, style)}"
