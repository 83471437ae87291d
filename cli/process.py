"""Settings for a process that is kgxai's alone. A library call leaves all of them as they are."""

import atexit
import gc
import importlib
import os
from functools import cache
from pathlib import Path


@cache
def tune_process() -> None:
    # Torch, DGL and Numba load half a million objects, none of them garbage. Full collections
    # would pass over them again and again, for a second in all, and once more at the exit.
    gc.set_threshold(5000, 10, 100)
    atexit.register(gc.freeze)
    # A training step allocates gradients as large as the embeddings, and pays for each new page.
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@cache
def preload(module: str) -> None:
    """Import a workflow, and with it torch and DGL, where the collector never looks at them."""
    gc.disable()
    try:
        importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
