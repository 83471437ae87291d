"""Requests take turns on the one thread that has the models.

That is the thread that loaded them. With a second one, torch would keep a second pool of threads,
and each of a request's many small operations would first have to wake it.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any


class Turns:
    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()

    async def take(self, call: Callable[..., Any], *arguments: Any) -> Any:
        answer: Future[Any] = Future()
        self._waiting.put((answer, lambda: call(*arguments)))
        return await asyncio.wrap_future(answer)

    def work(self) -> None:
        """Make the calls in order, until `end`."""
        for answer, call in iter(self._waiting.get, None):
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(call())
                except Exception as error:
                    answer.set_exception(error)

    def end(self) -> None:
        self._waiting.put(None)
