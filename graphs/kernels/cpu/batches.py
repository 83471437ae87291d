"""Writing a stream of batches on several threads, while the caller reads the finished ones.

A batch that stays in the cache takes tens of microseconds, no longer than handing over the GIL.
So helpers stay inside one kernel, and take their jobs from a *board* of int64:

    [batches posted, batches claimed, address of batch 0, address of batch 1, ...]

A batch's address is set to `_DONE` once it is written.
"""

import time
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
import torch
from numba import carray, types
from numba.extending import intrinsic

from kgxai.graphs.kernels.cpu.common import Array, inline, kernel
from kgxai.graphs.kernels.cpu.threads import helpers
from kgxai.graphs.kernels.cpu.vectors import LANES, _address, _Typed

_POSTED, _CLAIMED, _FIRST, _DONE = 0, 1, 2, -1
ANY = -1  # what a helper waits for
_PATIENCE = 2**19  # looks at an empty board, about 0.1 ms, before a thread stops waiting
_NAP = 2e-5  # seconds
_MOST_SPARE, _LARGEST_SPARE = 8, 2**21  # blocks of each size, and int32 in a block

# Blocks that nothing refers to, with their addresses, by size; and the arrays that hold the others.
_spare: defaultdict[int, deque[tuple[Array, int]]] = defaultdict(lambda: deque(maxlen=_MOST_SPARE))
_lent: deque[weakref.ref[Array]] = deque(maxlen=1024)


def recycled(rows: int, columns: int, stride: int) -> tuple[Array, int]:
    """Return an int32 array whose rows begin `stride` numbers apart, and its aligned address.

    Its memory is used again once nothing refers to it, as it is then still in the cache, where the
    allocator's is often new pages. `torch.from_numpy` keeps its array alive while any view lives.
    """
    # Sizes are 3 × 2^n, so that batches just under and over a usual chunk of 2^n share blocks.
    size = 3 << (rows * stride // 3).bit_length()
    spare = _spare[size]
    try:
        memory, address = spare.pop()
    except IndexError:
        memory = np.empty((size if size <= _LARGEST_SPARE else rows * stride) + LANES, np.int32)
        memory = memory[-memory.ctypes.data // 4 % LANES :]
        address = memory.ctypes.data
    array = np.ndarray((rows, columns), np.int32, memory, 0, (4 * stride, 4))
    if size <= _LARGEST_SPARE:
        _lent.append(weakref.ref(array, lambda _: spare.append((memory, address))))
    return array, address


def stream(
    write: Callable[..., None], arguments: Sequence[object], shapes: Sequence[tuple[int, int, int]]
) -> Iterator[torch.Tensor]:
    """Yield one batch for each (rows, columns, stride), in order.

    The kernel `write(board, wanted, *arguments)` must `claim` and `finish` batches until there is
    none. Helpers work a few batches ahead and then leave, so an unread stream blocks nothing.
    """
    threads = min(torch.get_num_threads(), len(shapes))
    # A batch for each thread and a few to spare: more would push each other out of the cache.
    ahead, posted = threads + (threads + 1) // 2 if threads > 1 else 1, 0
    board = np.zeros(_FIRST + len(shapes), np.int64)
    pending: deque[Array] = deque()
    working: list[Future[None] | None] = [None] * (threads - 1)

    def post(shape: tuple[int, int, int]) -> int:
        batch, address = recycled(*shape)
        pending.append(batch)
        return _post(board, address)

    def help_out(in_use: deque[Array]) -> None:  # keeps them alive if the stream is dropped
        write(board, ANY, *arguments)

    for turn in range(len(shapes)):
        for shape in shapes[posted : turn + ahead]:
            posted = post(shape)
        for place, helper in enumerate(working):
            if (helper is None or helper.done()) and board[_CLAIMED] + 1 < posted:
                _raise_failures([helper])
                working[place] = helpers().submit(help_out, pending)
        write(board, turn, *arguments)
        while not _is_done(board, turn):  # its writer has lost its core, or has failed
            _raise_failures(working)
            time.sleep(_NAP)
        yield torch.from_numpy(pending.popleft())


def _raise_failures(working: Sequence[Future[None] | None]) -> None:
    for helper in working:
        if helper is not None and helper.done():
            helper.result()


@kernel
def _post(board: Array, address: int) -> int:
    board[_FIRST + board[_POSTED]] = address
    _swap(board, _POSTED, board[_POSTED], board[_POSTED] + 1)
    return board[_POSTED]


@kernel
def _is_done(board: Array, number: int) -> bool:
    return _load(board, _FIRST + number) == _DONE


@kernel
def claim(board: Array, wanted: int) -> int:
    """Return the batch to write next, or -1 once `wanted` is written or no batch turns up."""
    for _ in range(_PATIENCE):
        number = _load(board, _CLAIMED)
        if number == len(board) - _FIRST if wanted == ANY else _is_done(board, wanted):
            break
        if number < _load(board, _POSTED) and _swap(board, _CLAIMED, number, number + 1):
            return number
    return -1


@inline
def memory_of(board: Array, number: int, rows: int, stride: int) -> Array:
    return carray(_pointer(board[_FIRST + number]), (rows, stride))


@inline
def finish(board: Array, number: int) -> None:
    _swap(board, _FIRST + number, board[_FIRST + number], _DONE)


@intrinsic
def _load(_: Any, values: Any, at: Any) -> _Typed:
    """Read `values[at]`, and see all that its writer did before writing it."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature.args[0], *arguments)
        return builder.load_atomic(address, "acquire", 8)

    return types.int64(values, types.int64), build


@intrinsic
def _swap(_: Any, values: Any, at: Any, old: Any, new: Any) -> _Typed:
    """Set `values[at]` to `new` if it is `old`, in one step, and tell whether it was."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature.args[0], *arguments[:2])
        return builder.extract_value(builder.cmpxchg(address, *arguments[2:], "seq_cst"), 1)

    return types.boolean(values, types.int64, types.int64, types.int64), build


@intrinsic
def _pointer(_: Any, address: Any) -> _Typed:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int32)(types.int64), build
