"""Progress on stderr: bars on a terminal, and lines through the `kgxai` logger everywhere."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

T = TypeVar("T")

_MUTED = ContextVar("muted", default=False)

log = logging.getLogger("kgxai")
log.addFilter(lambda record: not _MUTED.get())


@contextmanager
def muted() -> Iterator[None]:
    """Show no line and no bar inside the block."""
    token = _MUTED.set(True)
    try:
        yield
    finally:
        _MUTED.reset(token)


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=_MUTED.get() or not (console.is_terminal or console.is_jupyter),
    )


def track(steps: Sequence[T], task: str) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(steps, description=task)
