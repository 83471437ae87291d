"""A result as one card of HTML, with its styles, for `_repr_html_`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import groupby
from operator import attrgetter

from markupsafe import Markup

from kgxai.data.summary import listed
from kgxai.workflows.build import Built
from kgxai.workflows.display import pieces
from kgxai.workflows.display.cells import Section, figure, labelled
from kgxai.workflows.display.evaluation import FAITHFULNESS, evaluation_sections
from kgxai.workflows.display.frames import frame, role_of
from kgxai.workflows.display.scrutiny import scrutiny_sections
from kgxai.workflows.display.templates import render, stylesheet
from kgxai.workflows.evaluate import Evaluation
from kgxai.workflows.experiments.run import Experiment
from kgxai.workflows.explain import Backdrop, Explanation, Explanations
from kgxai.workflows.feedback.manage import Dislikes, Imported
from kgxai.workflows.recommend import Recommendation, Recommendations
from kgxai.workflows.repair import words
from kgxai.workflows.repair.pair import Repair
from kgxai.workflows.scrutinize import Scrutiny
from kgxai.workflows.text.concepts import ConceptTable
from kgxai.workflows.train import Trained
from kgxai.workflows.wording import VISITOR

Parts = Iterator[Section | Markup]

_MOST_ROWS, _MOST_DRAWN, _UNFOLDED = 30, 20, 2


def html(result: object) -> str:
    shown = [
        render("section", section=_cut(part)) if isinstance(part, Section) else part
        for part in _parts(result)
    ]
    return str(render("notebook", parts=shown, style=stylesheet("notebook")))


def _cut(section: Section) -> Section:
    key = [*section.key, *_left_out(len(section.rows), _MOST_ROWS)]
    return replace(section, rows=section.rows[:_MOST_ROWS], key=key)


def _left_out(count: int, most: int) -> list[str]:
    return [f"The first {most} of {count:,} are shown; to_frame() gives all."] * (count > most)


def _facts(title: str, facts: Mapping[str, object], notes: Sequence[str] = ()) -> Section:
    rows = [[name, value] for name, value in facts.items() if value not in (None, "")]
    return Section(title, rows=rows, lines=[f"Note: {note}" for note in notes], left=2)


def _framed(title: str, result: object, columns: list[str], left: int) -> Section:
    rows = frame(result)[columns].to_numpy().tolist()
    return Section(title, columns if rows else (), rows, left=left)


def _counts(counts: Mapping[str, int]) -> str:
    return listed([f"{count:,} {name}" for name, count in counts.items()])


def _whom(user: str) -> str:
    return "the visitor" if user == VISITOR else f"user {user}"


@singledispatch
def _parts(result: object) -> Parts:
    """A result with no card of its own lists its fields."""
    yield _facts(type(result).__name__, vars(result))


@_parts.register
def _recommendations(rows: Recommendations) -> Parts:
    users = {row.user for row in rows}
    if not users:
        yield Section("Nothing is recommended.")
        return
    several = len(users) > 1
    yield Section(
        f"Recommended to {f'{len(users):,} users' if several else _whom(rows[0].user)}",
        [*["user"] * several, "rank", "item", "score"],
        [[*[r.user] * several, r.rank, labelled(r.name, r.item), f"{r.score:#.4g}"] for r in rows],
        left=2 + several,
    )


@_parts.register
def _recommendation(row: Recommendation) -> Parts:
    return _parts(Recommendations([row]))


@_parts.register
def _explanations(rows: Explanations) -> Parts:
    if not rows:
        yield from _parts(Recommendations())
    for user, own in groupby(rows[:_MOST_DRAWN], attrgetter("user")):
        yield render(
            "explanations",
            title=f"Ranks and reasons for {_whom(user)}",
            rows=[(row, _drawn(row)) for row in own],
            unfolded=_UNFOLDED,
        )
    if key := _left_out(len(rows), _MOST_DRAWN):
        yield Section(key=key)


def _drawn(row: Explanation) -> Markup:
    backdrop = getattr(row, "_backdrop", Backdrop(pieces.ANY_VERB, {}))
    return pieces.reasons(row, lambda _, aspect: backdrop.quotes.get(aspect), backdrop.verb)


@_parts.register
def _explanation(row: Explanation) -> Parts:
    yield Section(f"{labelled(row.name, row.item)}: rank {row.rank:,} for {_whom(row.user)}")
    yield _drawn(row)


@_parts.register
def _repair(result: Repair) -> Parts:
    yield Section(words.request_text(result))
    yield pieces.repair(result)
    if result.stored is not None:
        undo = f"kgxai.undo_feedback({result.stored}) removes it."
        yield Section(key=[words.stored_text(result), undo])
    elif result.dislike():
        yield Section(key=["Nothing was stored. apply=True keeps this."])


@_parts.register
def _dislikes(rows: Dislikes) -> Parts:
    columns = ["number", "user", "item", "name", "masked", "scope", "top", "hidden"]
    yield _framed(f"Dislikes: {len(rows):,}", rows, columns, left=len(columns))


@_parts.register
def _imported(result: Imported) -> Parts:
    facts = {
        "Outcomes": _counts(result.outcomes),
        "Columns that were not read": listed(result.ignored_columns),
    }
    yield _facts(f"Stored {result.stored:,} of {len(result.rows):,} dislikes.", facts)
    yield _framed("", result, ["line", "user", "item", "scope", "outcome"], left=5)


@_parts.register
def _evaluation(result: Evaluation) -> Parts:
    own, title = FAITHFULNESS[result.kind]
    better = "lower" if own == "deletion" else "higher"
    charts = {
        own: (f"Faithfulness to {result.teacher.name} ({title}; {better} is better)", ".3f"),
        "apc": ("Places lost when the best reason is masked (APC; higher is better)", ".2f"),
    }
    for metric, (title, style) in charts.items():
        if rows := list(_estimates(result, metric)):
            yield from (Section(title), pieces.intervals(rows, style))
    yield from evaluation_sections(result)


def _estimates(result: Evaluation, metric: str) -> Iterable[pieces.Estimate]:
    for name, row in result.explainers.items():
        if (mean := getattr(row, metric)) is not None:
            low, high = row.intervals.get(metric, (None, None))
            yield pieces.Estimate(name, mean, low, high, role_of(name))


@_parts.register
def _scrutiny(result: Scrutiny) -> Parts:
    return scrutiny_sections(result)


@_parts.register
def _trained(result: Trained) -> Parts:
    training = result.training
    facts = {
        "Teacher": result.teacher,
        f"Best {training.metric}": None if training.best is None else figure(training.best, ".4f"),
        "Best epoch": f"{training.best_epoch} of {training.epochs}" * (training.epochs > 1),
        "Masked queries": f"{training.queries:,}" * (training.queries > 0),
        "Training took": f"{training.seconds:,.1f} s",
        "Seed": result.seed,
        "Settings": ", ".join(f"{n}={v}" for n, v in result.settings.items() if n != "notes"),
    }
    state = "was already trained" if result.reused else "is ready"
    yield _facts(f"{result.model} {state}.", facts, result.notes)


@_parts.register
def _built(result: Built) -> Parts:
    nodes = {"users": result.users, "items": result.items, "aspects": result.aspects}
    facts = {
        "Nodes": _counts(nodes),
        "Entities": _counts(dict(Counter(result.entities).most_common())),
        "Edges": _counts({"triples": result.triples, "mentions": result.mentions}),
        "Interactions": _counts(result.interactions),
        "Split": result.split,
        "Metapaths": len(result.metapaths),
    }
    yield _facts(f"The graph of {result.source}", facts, result.notes)
    if result.dropped:
        rows = [[d.table, d.reason, f"{d.rows:,}"] for d in result.dropped]
        yield Section("Dropped", ["table", "the rows that", "rows"], rows, left=2)
    if result.warnings:
        yield Section("Warning", lines=result.warnings)


@_parts.register
def _concepts(result: ConceptTable) -> Parts:
    joined = result.joined
    facts = {
        "File": result.path + " (with your edits)" * result.edited,
        "Adopted from": result.source,
        "Mined from": f"{result.reviews:,} training reviews" * (result.reviews > 0),
        "Most informative": ", ".join(result.informative),
        "Joined": joined
        and f"{joined.workspace}: {joined.aspects:,} aspects in {joined.concepts:,}",
    }
    notes = [*result.notes, *(joined.notes if joined else ())]
    yield _facts(f"{result.words:,} words in {result.concepts:,} concepts", facts, notes)
    rows = [[name, listed(group)] for name, group in result.groups.items()]
    yield Section("", ["concept", "words"], rows, left=2)


@_parts.register
def _experiment(result: Experiment) -> Parts:
    facts = {"Measured": result.runs - result.reused, "Reused": result.reused, "Files": result.out}
    yield _facts("The experiment's runs", facts)
    for table in result.tables.values():
        if table.cells:
            yield Section(
                table.title, table.header, table.cells, [table.note], left=len(table.header)
            )
