"""Settings for a process that is kgxai's alone. A library call leaves all of them as they are."""

import ctypes
import gc
import importlib
import os
import platform
from functools import cache
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@cache
def tune_process() -> None:
    # Torch, DGL and Numba load half a million objects, none of them garbage. Full collections
    # would pass over them again and again, for a second in all.
    gc.set_threshold(5000, 10, 100)
    # A training step allocates gradients as large as the embeddings, and pays for each new page.
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def reuse_memory() -> None:
    """Keep large freed blocks, for a command whose every step or batch needs the same ones again.

    glibc would unmap each at once. On a large graph, clearing new pages then takes a third of the
    time. The price is a higher peak of memory, by about a fifth.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)  # never


@cache
def preload(module: str) -> None:
    """Import a workflow, and with it torch and DGL, where the collector never looks at them."""
    gc.disable()
    try:
        importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
