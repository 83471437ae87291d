"""`kgxai feedback list`, `undo` and `import`."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kgxai.core.progress import track
from kgxai.data.dislikes import read_dislikes
from kgxai.errors import NotFoundError, UsageError
from kgxai.graphs import ITEM, USER
from kgxai.workflows.display.shown import Rows, Shown
from kgxai.workflows.feedback.store import Dislike, FeedbackStore, Scope
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.repair.pair import Repairer, check_goal
from kgxai.workflows.workspace import Workspace

_STORED = ("repaired", "hidden")


@dataclass(frozen=True)
class ImportedRow:
    """`outcome` is that of a repair, or "unknown_user" or "unknown_item"."""

    line: int
    user: str
    item: str
    scope: Scope
    outcome: str


@dataclass(frozen=True)
class Imported(Shown):
    """`outcomes` counts the rows by outcome, and `stored` those that became feedback."""

    stored: int
    outcomes: dict[str, int]
    rows: list[ImportedRow]
    ignored_columns: Sequence[str]


class Dislikes(Rows[Dislike]):
    """A list, oldest first."""


def list_feedback(
    user: str | None = None, *, workspace: WorkspacePath = DEFAULT_WORKSPACE
) -> Dislikes:
    """Return the stored dislikes of one user or of all, oldest first."""
    return Dislikes(FeedbackStore(Workspace(workspace)).read(None if user is None else str(user)))


def undo_feedback(
    number: int | None = None,
    *,
    user: str | None = None,
    item: str | None = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
) -> Dislikes:
    """Remove and return the last dislike, the one with this `number`, or those of a user."""
    if (user is None and item is not None) or (user is not None and number is not None):
        raise UsageError("give a dislike's number, or --user with or without --item, or nothing")
    chosen: list[Dislike] = list_feedback(user, workspace=workspace)
    if number is not None:
        chosen = [dislike for dislike in chosen if dislike.number == number]
    elif item is not None:
        chosen = [dislike for dislike in chosen if dislike.item == str(item)]
    elif user is None:
        chosen = chosen[-1:]
    if not chosen:
        raise NotFoundError(
            "no such dislike is stored, so nothing was undone; see `kgxai feedback list`"
        )
    FeedbackStore(Workspace(workspace)).remove(chosen)
    return Dislikes(chosen)


def import_feedback(
    file: str | os.PathLike[str],
    *,
    teacher: Teacher | None = None,
    by: str | None = None,
    scope: Scope = "item",
    top: int = 20,
    hide: bool = False,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Imported:
    """Repair each dislike in a file with the columns user, item and perhaps scope.

    All are stored in one step at the end, so a command that is stopped stores none.
    """
    check_goal(scope, top)
    table, ignored = read_dislikes(Path(file), scope)
    models = Models(workspace, seed=seed, device=device)
    table["outcome"] = ""
    for kind in (ITEM, USER):
        table.loc[(models.graph.ids[kind].find(table[kind]) < 0).numpy(), "outcome"] = (
            f"unknown_{kind}"
        )
    rows = {row[0]: ImportedRow(*row) for row in table.itertuples()}

    store, repairer = models.feedback, Repairer(models, teacher, by, hide)
    earlier: dict[str, list[Dislike]] = {}
    for dislike in store.read():
        earlier.setdefault(dislike.user, []).append(dislike)
    new: dict[int, Dislike] = {}
    for user, lines in track(
        list(table[table["outcome"] == ""].groupby(USER).groups.items()), "repairing"
    ):
        own, waiting = earlier.get(user, []), list(lines)
        # A repair lets another item into the list, so rows that changed nothing get another turn.
        while waiting:
            known = len(own)
            for line in waiting:
                result = repairer.repair(user, rows[line].item, rows[line].scope, top, own)
                rows[line] = replace(rows[line], outcome=result.outcome)
                if found := result.dislike():
                    own.append(new.setdefault(line, found))
            done = (*_STORED, "already_disliked")
            waiting = [n for n in waiting if len(own) > known and rows[n].outcome not in done]

    stored = {(d.user, d.item) for d in store.add([new[line] for line in sorted(new)])}
    for line, dislike in new.items():
        if (dislike.user, dislike.item) not in stored:  # another command was quicker
            rows[line] = replace(rows[line], outcome="already_disliked")
    outcomes = Counter(row.outcome for row in rows.values())
    return Imported(len(stored), dict(outcomes), list(rows.values()), ignored)
