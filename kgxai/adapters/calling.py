"""Calling people's own code."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from kgxai.errors import KgxaiError, TeacherError


@contextmanager
def their_code(name: str) -> Iterator[None]:
    """Keep its prints out of a command's JSON, and say where it failed if it does."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KgxaiError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__)[2:] if f.filename[0] != "<"]
        own = [f for f in frames if "-packages" not in f.filename and "/lib/" not in f.filename]
        where = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        raise TeacherError(
            f"the teacher {name} raised {type(error).__name__}{where}: {error}"
        ) from error
