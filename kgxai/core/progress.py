"""Progress on stderr: bars on a terminal, and lines through the `kgxai` logger everywhere."""

import logging
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

T = TypeVar("T")

log = logging.getLogger("kgxai")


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
        disable=not (console.is_terminal or console.is_jupyter),
    )


def track(steps: Sequence[T], task: str) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(steps, description=task)
