"""`kgxai serve`."""

import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec

from kgxai.core.progress import log
from kgxai.errors import UsageError
from kgxai.server.access import Access
from kgxai.server.service import Service
from kgxai.server.turns import Turns
from kgxai.workflows.explain import Style
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.registry import DEFAULT_WORKSPACE

_SECONDS_TO_FINISH = 5


class Server:
    """The API and the page, at `url`. Making one loads the models, and trains any that is missing.

    Port 0 takes a free one. Any `host` but loopback needs a `token`, and so do `allowed_hosts`,
    which are further names that requests may give as their Host.
    """

    def __init__(
        self,
        teacher: Teacher | None = None,
        by: str | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        token: str | None = None,
        allowed_hosts: Sequence[str] = (),
        style: Style = "template",
        workspace: WorkspacePath = DEFAULT_WORKSPACE,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        if not all(map(find_spec, ("fastapi", "uvicorn"))):
            raise UsageError(
                "serving needs the extra `serve`; install it with `pip install '.[serve]'` in "
                "kgxai's folder"
            )
        import uvicorn

        from kgxai.server.api import create_app

        access = Access(host, token, allowed_hosts)
        with ExitStack() as held:
            self._socket = held.enter_context(_listen(host, port))  # before minutes of training
            service = Service(Models(workspace, seed=seed, device=device), teacher, by, style)
            self._turns = Turns()
            app = create_app(service, access, self._turns)
            held.pop_all()
        address, port = self._socket.getsockname()[:2]
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        self.teacher, self.by = service.explaining.names
        if not access.loopback:
            log.warning("Other machines can connect, and HTTP is not encrypted: put TLS in front.")
        config = uvicorn.Config(
            app,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # it would hold the users' IDs
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Answer, with the models on this thread, until `stop` or an interrupt."""
        with self._socket, ThreadPoolExecutor(1, "kgxai-http") as thread:
            serving = thread.submit(self._server.run, [self._socket])
            serving.add_done_callback(lambda _: self._turns.end())
            try:
                self._turns.work()
            finally:
                self.stop()
        serving.result()

    def stop(self) -> None:
        """Give the requests under way five seconds, and then make `run` return."""
        self._server.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise UsageError(f"the port must be between 0 and 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(
            f"cannot listen on {host} at port {port}: {cause}; choose another --port or --host"
        ) from None
    # asyncio does this only for sockets of its own. Without it, each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
