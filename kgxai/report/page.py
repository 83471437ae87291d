"""A report as one HTML page, which has no script and asks for nothing."""

import shlex
from importlib.resources import files

from markupsafe import Markup

from kgxai.report import charts, verdict
from kgxai.report.contents import Report
from kgxai.report.examples import REPAIR_TOP, Example
from kgxai.report.file import MARK
from kgxai.workflows.display import pieces
from kgxai.workflows.display.templates import environment, stylesheet
from kgxai.workflows.drivers import HUB_SHARE, LEAST_SHARE
from kgxai.workflows.pairing import can_mask
from kgxai.workflows.registry import DEFAULT_PAIRS, PROBED, STUDENTS, VANILLA, entry_of
from kgxai.workflows.text.evaluate import TEXT_METRICS

_TONES = {"yes": "good", "partly": "doubt", "no": "bad", verdict.UNKNOWN: "unknown"}
_ABOUT = {
    "prince": "A published baseline, which searches a random walk for a counterfactual.",
    "counter": "A published baseline, which learns the least change that drops an item.",
    "raw": "The strongest link in the data itself.",
    "popular": "The commonest reason that fits.",
    "shared": "Any aspect that both the user and the item's reviews mention.",
    "similar": "The past item whose users overlap most with this item's.",
    "random": "A reason drawn by chance.",
    "teacher": "The recommender's own stated reason.",
    "occlusion": "Hides candidate reasons one by one, and keeps the one that matters most.",
}


def page(report: Report) -> str:
    def reasons(example: Example) -> Markup:
        assert example.explanation is not None
        return pieces.reasons(example.explanation, lambda _, a: example.quotes.get(a), report.verb)

    own = (files("kgxai.report") / "report.css").read_text("utf-8")
    return (
        environment("kgxai.report")
        .get_template("report.html")
        .render(
            vars(report),
            mark=Markup(MARK),
            style=stylesheet() + Markup(own),
            tones=_TONES,
            about=_about,
            fitting=_fitting(report),
            quoted=shlex.quote,
            charts=charts,
            rules=verdict,
            pieces=pieces,
            reasons=reasons,
            repair_top=REPAIR_TOP,
            hub_share=HUB_SHARE,
            least_share=LEAST_SHARE,
            text_metrics=TEXT_METRICS,
        )
    )


def _fitting(report: Report) -> str | None:
    """Name a student whose reasons the teacher can mask, if the explainer's are of another kind."""
    kind = entry_of(report.teacher).kind
    if not report.by or not kind or can_mask(report.teacher, True, entry_of(report.by).kind):
        return None
    return DEFAULT_PAIRS[kind][1]


def _about(name: str) -> str:
    if name.endswith(PROBED):
        return "A student that also learnt from probes: questions with a reason hidden."
    if name.endswith(VANILLA):
        return "A student that learnt from the interactions, and never saw the recommender."
    return (
        "A student: a readable model that learnt from its scores."
        if name in STUDENTS
        else _ABOUT[name]
    )
