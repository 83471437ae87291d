import threading
from contextlib import contextmanager

import pytest

import kgxai


@contextmanager
def _serving(workspace, **options):
    server = kgxai.Server(workspace=workspace, port=0, device="cpu", **options)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        thread.join()


@pytest.fixture(scope="session")
def serving():
    """`with serving(workspace, **options) as url` runs a real server on loopback."""
    return _serving
