"""A run's device, randomness and memory, which travel apart from a model's settings."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from kgxai.errors import UsageError, unknown

DEVICES = ("auto", "cpu", "cuda")
MAX_SEED = 2**63 - 1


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


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Make torch repeatable inside the block, and leave the caller's random state as it was."""
    on_gpu = device.type == "cuda"
    before = torch.are_deterministic_algorithms_enabled()
    warned = torch.is_deterministic_algorithms_warn_only_enabled()
    with torch.random.fork_rng([device] if on_gpu else []):
        torch.manual_seed(seed)
        if on_gpu and not before:
            torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            if on_gpu and not before:
                torch.use_deterministic_algorithms(False, warn_only=warned)


def release_memory() -> None:
    """Hand freed memory back to the system, between the batches of a long job.

    Small results pin glibc's heap between large tensors, so the process would grow by gigabytes.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
