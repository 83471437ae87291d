"""Instructions that Numba does not emit by itself, most of them for short runs of int32.

LLVM finishes a vectorised loop one element at a time, and most adjacency rows are too short to
get past that remainder. A masked store handles a row's end in one instruction.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_VECTOR = ir.VectorType(ir.IntType(32), LANES)
_LOAD, _STORE = (f"llvm.masked.{kind}.v{LANES}i32.p0" for kind in ("load", "store"))
_Typed = tuple[Any, Callable[..., Any]]


def _splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    empty = ir.VectorType(value.type, LANES)(None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _VECTOR([0] * LANES))


def _lanes_below(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", _VECTOR(list(range(LANES))), _splat(builder, count))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, at: Any) -> ir.Value:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


@intrinsic
def fill(_: Any, out: Any, at: Any, count: Any, value: Any) -> _Typed:
    """`out[at + n] = value` for n below min(count, LANES)."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        array, offset, size, node = arguments
        target = _address(context, builder, signature.args[0], array, offset)
        store = _splat(builder, node), target, ir.IntType(32)(4), _lanes_below(builder, size)
        _call(builder, _STORE, ir.VoidType(), *store)

    return types.void(out, types.int64, types.int32, types.int32), build


@intrinsic
def copy(_: Any, out: Any, at: Any, count: Any, row: Any, low: Any) -> _Typed:
    """`out[at + n] = row[low + n]` for n below min(count, LANES)."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        array, offset, size, source, first = arguments
        aligned, lanes = ir.IntType(32)(4), _lanes_below(builder, size)
        start = _address(context, builder, signature.args[3], source, first)
        values = _call(builder, _LOAD, _VECTOR, start, aligned, lanes, _VECTOR(None))
        target = _address(context, builder, signature.args[0], array, offset)
        _call(builder, _STORE, ir.VoidType(), values, target, aligned, lanes)

    return types.void(out, types.int64, types.int32, row, types.int64), build


@intrinsic
def copy_without(_: Any, out: Any, at: Any, count: Any, row: Any, low: Any, gap: Any) -> _Typed:
    """`out[at + n] = row[low + n + (row[low + n] >= gap)]` for n below min(count, LANES).

    That copies a rising run which holds `gap`, and leaves `gap` out.
    """

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        array, offset, size, source, first, skipped = arguments
        aligned, lanes = ir.IntType(32)(4), _lanes_below(builder, size)
        start = _address(context, builder, signature.args[3], source, first)
        here, after = (
            _call(builder, _LOAD, _VECTOR, address, aligned, lanes, _VECTOR(None))
            for address in (start, builder.gep(start, [ir.IntType(32)(1)]))
        )
        passed = builder.icmp_signed(">=", here, _splat(builder, skipped))
        target = _address(context, builder, signature.args[0], array, offset)
        store = builder.select(passed, after, here), target, aligned, lanes
        _call(builder, _STORE, ir.VoidType(), *store)

    return types.void(out, types.int64, types.int32, row, types.int64, types.int32), build


@intrinsic
def prefetch(_: Any, values: Any, at: Any) -> _Typed:
    """Start loading `values[at]` into the cache. An address out of range does no harm."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature.args[0], *arguments)
        read, keep, data = map(ir.IntType(32), (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)

    return types.void(values, types.int64), build


@intrinsic
def load_two(_: Any, values: Any, at: Any) -> _Typed:
    """Return the bits of `values[at]` and `values[at + 1]`, two int32, with one load."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature.args[0], *arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=4)

    return types.int64(values, types.int64), build
