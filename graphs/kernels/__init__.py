"""Twin kernels over the CSR: Numba in `cpu`, Triton in `cuda`, with the same names and results.

They trust their arguments. The functions in `kgxai.graphs` check them first.
"""

import hashlib
import importlib
import os
from types import ModuleType

import torch

# An odd constant near 2**32 / golden ratio, and the multiplier of the 32-bit mixing function.
HOP_STEP, MIX = 0x61C88647, 0x45D9F3B
# Noted here, as the kernels may first be imported in a forked child.
FIRST_PROCESS = os.getpid()


def for_device(device: torch.device) -> ModuleType:
    return importlib.import_module(f"kgxai.graphs.kernels.{device.type}")


def seed_bits(seed: int) -> int:
    """Return 31 bits that are unrelated for neighbouring seeds."""
    return int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:4]) >> 1
