"""Errors that the person running kgxai can fix. Each message gives the cause and the fix."""

from collections.abc import Collection

_MOST_LISTED = 12


class KgxaiError(Exception):
    """Base of every expected error. The command line prints it without a traceback."""

    exit_code = 1


class UsageError(KgxaiError):
    """An unknown name, a bad setting, or parts that do not fit together."""

    exit_code = 2


class NotFoundError(UsageError):
    """A user, an item or a dislike that the workspace does not have."""


class TeacherError(UsageError):
    """A user's own model raised an exception."""


class DataError(KgxaiError):
    """An input file that cannot be used as it is."""


class WorkspaceError(KgxaiError):
    """A workspace that is missing, damaged, too new, or holds something else."""


def unknown(what: str, name: str, choices: Collection[str]) -> UsageError:
    """Build the error for a name that is not among `choices`.

    >>> print(unknown("teacher", "pgrp", ["transe", "pgpr"]))
    unknown teacher 'pgrp'; choose from pgpr, transe
    """
    if len(choices) <= _MOST_LISTED:
        hint = f"choose from {', '.join(sorted(choices))}" if len(choices) else "there are none"
    else:
        from rapidfuzz import fuzz, process

        near = process.extract(name, list(choices), scorer=fuzz.ratio, processor=str.lower, limit=3)
        hint = f"the closest are {', '.join(repr(match[0]) for match in near)}"
    return UsageError(f"unknown {what} {name!r}; {hint}")
