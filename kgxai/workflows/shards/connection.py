"""Starting a private Ray cluster, or connecting to one that exists."""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from tempfile import TemporaryDirectory, gettempdir
from unittest.mock import patch
from urllib.parse import urlsplit

from kgxai.errors import KgxaiError, UsageError

LOCAL, AUTO = "local", "auto"
_SECONDS = 3
# Ray's head speaks gRPC. It answers HTTP/2's greeting with a SETTINGS frame, which has the type 4.
_GREETING, _SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"
# A Unix socket's path has at most 103 bytes, and Ray adds about 70 to that of its folder.
_LONGEST_FOLDER = 14


class ClusterError(KgxaiError):
    """A Ray cluster that cannot be reached, or whose workers cannot do the work."""


def check_address(address: str) -> None:
    """Refuse at once what Ray would try for minutes."""
    if find_spec("ray") is None:
        raise UsageError(
            "--ray needs the extra `ray`; install it with `pip install '.[ray]'` in kgxai's folder"
        )
    if address in (LOCAL, AUTO):
        return
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port and parts.netloc == address):
            raise ValueError
        place = parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        client = "; Ray Client shares no memory, so run kgxai on a node" * ("://" in address)
        raise UsageError(
            f"--ray takes local, auto, or the HOST:PORT of a head node, not {address!r}{client}"
        ) from None
    try:
        with socket.create_connection(place, _SECONDS) as line:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                line.sendall(_GREETING)
                if line.recv(9)[3:4] != _SETTINGS:
                    raise OSError("something else does")
    except OSError as error:
        raise ClusterError(
            f"no Ray cluster answers at {address} ({error.strerror or error}); give the address "
            "that `ray start --head` printed, or use --ray local"
        ) from None


@contextmanager
def private_cluster(workers: int, threads: int, gpus: int) -> Iterator[None]:
    """Run a cluster that listens on loopback only, and contacts no other host."""
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    if ray.is_initialized():
        raise UsageError(
            'this process is connected to a Ray cluster already; pass that `Cluster`, or ray="auto"'
        )
    environment = {
        # Despite its name, this keeps Ray on loopback on Linux too. Otherwise it finds its own
        # address from the route to a public DNS server, and listens on every interface.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "OMP_NUM_THREADS": str(threads),
        "OMP_WAIT_POLICY": "PASSIVE",  # a thread that spins would take another worker's core
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    parent = gettempdir() if len(gettempdir()) <= _LONGEST_FOLDER else "/tmp"
    with (
        TemporaryDirectory(prefix="kgxai-ray-", dir=parent, ignore_cleanup_errors=True) as folder,
        # Under `uv run`, each worker would install the project anew.
        patch.multiple(
            ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        ),
        _with_token(),
        _session(),
    ):
        with (
            patch.dict(os.environ, environment),
            # Even with the dashboard and the statistics off, this process would ask the metadata
            # servers of three clouds which one it is in. Ray has no setting against that.
            patch.object(Node, "start_api_server"),
            patch.object(Node, "start_monitor"),  # the autoscaler
        ):
            ray.init(
                LOCAL,
                num_cpus=workers,
                num_gpus=gpus,
                resources={"TPU": 0},  # Ray would ask Google's metadata server about one
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=folder,
                _system_config={
                    "automatic_object_spilling_enabled": False,
                    "enable_metrics_collection": False,
                },
            )
        yield


@contextmanager
def existing_cluster(address: str) -> Iterator[None]:
    """Connect, unless this process is connected. Leaving never stops the cluster."""
    import ray

    if ray.is_initialized():
        if address not in (AUTO, now := ray.get_runtime_context().gcs_address):
            raise UsageError(f'this process is connected to Ray at {now}; use that, or ray="auto"')
        yield
        return
    with _session():
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise ClusterError(
                f"Ray cannot join the cluster at {address} ({' '.join(str(error).split())}); run "
                "kgxai on one of its nodes, with its versions of Ray and Python, or use --ray local"
            ) from None
        yield


@contextmanager
def _with_token() -> Iterator[None]:
    """Ray runs any code that it is sent, and loopback is open to the machine's other users."""
    core = import_module("ray._raylet")

    def reread() -> None:
        core.Config.initialize("")
        core.AuthenticationTokenLoader.instance().reset_cache()

    try:
        with patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)):
            reread()
            yield
    finally:
        reread()


@contextmanager
def _session() -> Iterator[None]:
    """Keep Ray off stdout; then end what `ray.init` began, and undo its signal handler and hook."""
    import ray

    worker = import_module("ray._private.worker")
    show = worker.print_worker_logs

    def on_stderr(lines: object, _: object, ignore_prefix: bool = False) -> None:
        show(lines, sys.stderr, ignore_prefix)

    with ExitStack() as stack:
        # Ray tells of a dead worker or node on stdout, among our rows, whatever `log_to_driver` is.
        stack.enter_context(patch.object(worker, "print_worker_logs", on_stderr))
        stack.enter_context(patch.object(sys, "excepthook", sys.excepthook))
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(ray.shutdown, wait_for_processes=True)
        yield
