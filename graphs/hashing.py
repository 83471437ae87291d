"""Random numbers that are a function of their keys, and so the same in any batch on any device."""

from torch import Tensor

from kgxai.graphs.kernels import MIX, seed_bits

_LOW = 0xFFFFFFFF


def hash32(seed: int, first: Tensor, *others: Tensor) -> Tensor:
    """Return 32 random bits, as int64, for each combination of the broadcast integer keys."""
    bits = _mix(_mix(first.long()) ^ seed_bits(seed))
    for key in others:
        bits = _mix(bits + key)
    return bits


def _mix(values: Tensor) -> Tensor:
    values = values & _LOW  # so that the products stay below 2**63
    for _ in range(2):
        values = (values ^ values >> 16) * MIX & _LOW
    return values ^ values >> 16
