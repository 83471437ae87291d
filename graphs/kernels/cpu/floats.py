"""Sixteen float32 as one Numba value, which stays in registers and has + - * /.

LLVM will not keep a matrix product's sums in registers when its sizes are known only at run time,
nor vectorise `exp`. It splits these vectors to fit any CPU.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from kgxai.graphs.kernels.cpu.vectors import LANES, _splat, _Typed

_FLOATS, _INTS = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.IntType(32)))
# A product of two such exponentials still fits a float32, and a sigmoid is flat long before.
_LARGEST_EXPONENT = 40.0


class _Floats(types.Type):
    def __init__(self) -> None:
        super().__init__("floats")


@register_model(_Floats)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _vector(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> ir.Value:
    """Repeat a number in every lane."""
    if isinstance(kind, _Floats):
        return value
    return _splat(builder, context.cast(builder, value, kind, types.float32))


def _all(value: float, kind: ir.VectorType = _FLOATS) -> ir.Value:
    return kind([value] * LANES)


def _arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> _Typed:
        def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            sides = (
                _vector(context, builder, *s) for s in zip(signature.args, values, strict=True)
            )
            return getattr(builder, instruction)(*sides, flags=["contract"])

        return _Floats()(left, right), build

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        if _Floats() in (left, right):
            return lambda left, right: apply(left, right)
        return None


for _name in ("add", "sub", "mul"):
    _arithmetic(getattr(operator, _name), f"f{_name}")
_arithmetic(operator.truediv, "fdiv")


def _place(context: Any, builder: ir.IRBuilder, kind: Any, table: Any, *index: Any) -> ir.Value:
    array = context.make_array(kind)(context, builder, table)
    address = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(address, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> _Typed:
    """`table[row, column : column + LANES]`, of a contiguous float32 table."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_place(context, builder, table, *values), align=4)

    return _Floats()(table, types.intp, types.intp), build


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, vector: Any) -> _Typed:
    """The reverse of `load`."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[3], _place(context, builder, table, *values[:3]), align=4)

    return types.void(table, types.intp, types.intp, vector), build


def _raised(builder: ir.IRBuilder, x: ir.Value, floor: float) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", x, _all(floor)), _all(floor), x)


@intrinsic
def relu(_: Any, vector: Any) -> _Typed:
    return vector(vector), lambda context, builder, signature, x: _raised(builder, x[0], 0.0)


@intrinsic
def total(_: Any, vector: Any) -> _Typed:
    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (x,) = values
        for half in (8, 4, 2, 1):
            x = builder.fadd(
                x, builder.shuffle_vector(x, x, _INTS([n ^ half for n in range(LANES)]))
            )
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float32(vector), build


@intrinsic
def exp2(_: Any, vector: Any) -> _Typed:
    """2^x = 2^n · 2^r, with n the nearest integer and seven terms of 2^r's series: error 2e-7."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        most = _LARGEST_EXPONENT
        x = _raised(builder, values[0], -most)
        x = builder.select(builder.fcmp_ordered(">", x, _all(most)), _all(most), x)
        # Adding 1.5 · 2^23 rounds x, and leaves n in the lowest bits.
        shifted = builder.fadd(x, _all(1.5 * 2**23))
        rest = builder.fsub(x, builder.fsub(shifted, _all(1.5 * 2**23)))
        *terms, series = (_all(math.log(2) ** n / math.factorial(n)) for n in range(7))
        for term in reversed(terms):
            series = builder.fadd(
                builder.fmul(series, rest, flags=["contract"]), term, flags=["contract"]
            )
        exponent = builder.shl(builder.bitcast(shifted, _INTS), _all(23, _INTS))
        scale = builder.bitcast(builder.add(exponent, builder.bitcast(_all(1.0), _INTS)), _FLOATS)
        return builder.fmul(series, scale, flags=["contract"])

    return vector(vector), build
