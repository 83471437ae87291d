"""`kgxai report`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kgxai.report.contents import Report, contents, stored_students
from kgxai.report.file import check_out, write_out
from kgxai.report.page import page
from kgxai.workflows.lookup import check_positive, user_row
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.pairing import kind_given
from kgxai.workflows.registry import DEFAULT_WORKSPACE, check_name, entry_of


def write_report(
    out: str | os.PathLike[str] = "kgxai-report.html",
    *,
    teacher: Teacher | None = None,
    by: str | Sequence[str] = (),
    users: int | None = None,
    examples: str | Sequence[str] = (),
    probes: bool = True,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Report:
    """Write one HTML file that says how far to trust a teacher's explanations, and return its data.

    The verdict is on the first explainer in `by`. By default that is the last distilled, beside
    the teacher's other stored students of its kind. `users` is the size of the sample, which by
    default suits the kind of reason, and `examples` are the IDs of further users to show. With
    `probes`, a few budgets are tried on some users. Stored dislikes are neither used nor changed.
    """
    check_positive(users=users)
    check_out(out := Path(out))
    asked = [check_name("explainer", name) for name in _distinct(by)]
    models = Models(workspace, seed=seed, device=device)
    for user in (shown := _distinct(examples)):
        user_row(models.dataset, user)  # before any training
    teacher, default = models.names(teacher, asked[0] if asked else None)
    asked = asked or _default_explainers(models, teacher, default)
    return written(contents(models, teacher, asked, users, shown, probes), out)


def written(report: Report, out: Path) -> Report:
    write_out(out, page(report))
    return replace(report, path=str(out))


def _distinct(names: str | Sequence[str]) -> list[str]:
    return list(dict.fromkeys([names] if isinstance(names, str) else names))


def _default_explainers(models: Models, teacher: str, default: str) -> list[str]:
    """A text model is not made to rank, so it gets no student that nobody has asked for."""
    stored = stored_students(models, teacher, kind_given(default, teacher))
    if entry_of(teacher).text and default not in stored:
        return stored
    return _distinct([default, *stored])
