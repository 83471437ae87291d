"""What the searches need to score nodes: a quick dot product, and room to remember its results."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kgxai.graphs.kernels.cpu.common import Array
from kgxai.graphs.kernels.cpu.threads import Piece, with_scratch
from kgxai.graphs.kernels.cpu.vectors import LANES, _call, _lanes_below

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_LOAD = f"llvm.masked.load.v{LANES}f32.p0"
_LAST_STAMP = 2**30

Memo = tuple[Array, Array, Array, Array]
"""Flags, stamps and scores for each node, and the last stamp given out.

A score holds only under the stamp beside it, so none is ever cleared. Flags are left at 0.
"""


def with_memo(function: Piece, nodes: int) -> Piece:
    """Give each piece a memo as its last argument."""

    def rewound(*arguments: Any) -> None:
        _, stamps, _, clock = arguments[-1]
        if clock[0] > _LAST_STAMP:
            stamps[:], clock[0] = 0, 0
        function(*arguments)

    return with_scratch(rewound, _new_memo, nodes)


def _new_memo(nodes: int) -> Memo:
    flags, stamps = np.zeros(nodes, np.uint8), np.zeros(nodes, np.int32)
    return flags, stamps, np.empty(nodes, np.float32), np.zeros(1, np.int32)


@intrinsic
def dot(_: Any, left: Any, row: Any, right: Any, other: Any) -> tuple[Any, Callable[..., Any]]:
    """`left[row] · right[other, :dim]`, where `dim` is the width of `right`. Rows are contiguous.

    LLVM's own loop would take the last columns one at a time, and so be twice as slow.
    """

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        whole, zero, aligned = ir.IntType(64), _FLOATS([0.0] * LANES), ir.IntType(32)(4)
        starts = []
        for kind, table, index in ((left, *values[:2]), (right, *values[2:])):
            array = context.make_array(kind)(context, builder, table)
            starts.append(
                cgutils.get_item_pointer(context, builder, kind, array, [index, whole(0)])
            )
        dim = builder.extract_value(array.shape, 1)
        most, total = builder.and_(dim, whole(-LANES)), cgutils.alloca_once_value(builder, zero)

        def add(first: ir.Value, second: ir.Value) -> None:
            product = builder.fmul(first, second, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)

        with cgutils.for_range_slice(builder, whole(0), most, whole(LANES)) as (column, _):
            cells = (builder.gep(start, [column]) for start in starts)
            add(*(builder.load(builder.bitcast(c, _FLOATS.as_pointer()), align=4) for c in cells))
        rest = _lanes_below(builder, builder.trunc(builder.sub(dim, most), ir.IntType(32)))
        cells = (builder.gep(start, [most]) for start in starts)
        add(*(_call(builder, _LOAD, _FLOATS, cell, aligned, rest, zero) for cell in cells))

        sums = builder.load(total)
        for half in (8, 4, 2, 1):
            swap = ir.VectorType(ir.IntType(32), LANES)([n ^ half for n in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swap))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(left, types.intp, right, types.intp), build
