"""A run's device, randomness and memory, which travel apart from a model's settings."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psutil
import torch

from kgxai.errors import UsageError, unknown

DEVICES = ("auto", "cpu", "cuda")
MAX_SEED = 2**63 - 1
_SLACK = 2**28  # bytes
_released_at = 0  # the resident bytes after the last release


def pick_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "is a build without CUDA"
        raise UsageError(
            f"--device cuda needs a GPU, and torch {torch.__version__} {cause}; use --device cpu"
        )
    # cuBLAS repeats its results only with a fixed workspace, and reads this when it starts.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    return torch.device("cuda", torch.cuda.current_device())


def check_seed(seed: int) -> int:
    if not 0 <= seed <= MAX_SEED:
        raise UsageError(f"the seed must be between 0 and {MAX_SEED}, not {seed}")
    return seed


def draw_seed() -> int:
    """Return a seed for a kernel from torch's random state, which `seeded` makes repeatable."""
    return int(torch.randint(2**31, ()))


def forked_random(device: torch.device) -> AbstractContextManager[None]:
    """Put torch's random state back after the block."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Make torch repeatable inside the block, and leave the caller's random state as it was."""
    with forked_random(device), fixed_order(device):
        torch.manual_seed(seed)
        yield


@contextmanager
def fixed_order(device: torch.device) -> Iterator[None]:
    """Make a GPU add floats in a fixed order inside the block, so that ties fall the same way.

    `index_add` and its kin otherwise use atomic additions, whose order changes from run to run.
    """
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # `use_deterministic_algorithms` would do the same, and import torch's compiler as well.
    torch.set_deterministic_debug_mode("warn")
    # Filling each new tensor with NaN would add a kernel launch to most operations.
    options: Any = torch.utils.deterministic
    filled, options.fill_uninitialized_memory = options.fill_uninitialized_memory, False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode("default")
        options.fill_uninitialized_memory = filled


def release_memory(*, fully: bool = False) -> None:
    """Hand freed memory back to the system, between the batches of a long job.

    Small results pin glibc's heap between large tensors, so the process would grow by gigabytes.
    The next batch pays for each page again, so unless `fully` this waits until it has grown.
    """
    global _released_at
    if platform.libc_ver()[0] == "glibc":
        process = psutil.Process()
        if fully or process.memory_info().rss > 1.1 * _released_at + _SLACK:
            ctypes.CDLL(None).malloc_trim(0)
            _released_at = process.memory_info().rss
