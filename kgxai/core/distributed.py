"""Training on the ranks that torchrun starts.

Every rank runs the same code from the same seed, so all draw the same batches. `shared` splits a
batch's rows and gives every rank all the results. Each therefore sees the whole loss, and skips a
step or stops when the others do. Gradients flow through a rank's own rows only, and
DistributedDataParallel puts them together.

Each exchange begins with a roll call. A rank that has failed answers it with the cause, so no rank
is left waiting. Messages are JSON, as torch's `all_gather_object` would read a pickle.
"""

import atexit
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from kgxai.core.progress import muted
from kgxai.core.runtime import forked_random
from kgxai.errors import KgxaiError, UsageError

Rows = TypeVar("Rows", Tensor, tuple[Tensor, ...])

_TO_JOIN = timedelta(minutes=10)
# Rank 0 may train a teacher for days. A rank that dies closes its sockets, which ends the wait.
_TO_WAIT = timedelta(days=21)
_ENVIRONMENT = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


class Ranks:
    """This process among the others. All must call the same methods in the same order."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.device = torch.device("cpu")
        self._host: Any = dist.new_group(backend="gloo", timeout=_TO_WAIT)
        self._tensors: Any = self._host
        self._ended = False

    def use(self, device: torch.device) -> None:
        """Keep shared rows and gradients on this device."""
        gpu = device.type == "cuda"
        # Two kinds of card draw different numbers from one seed.
        self.agree({"device": torch.cuda.get_device_name(device) if gpu else "cpu"})
        self.device = device
        if gpu:
            self._tensors = dist.new_group(backend="nccl")

    def exchange(self, message: Any) -> list[Any]:
        """Return every rank's message."""
        with self._talking():
            return self._messages(message)

    def hear(self, message: Any = None) -> Any:
        """Return rank 0's message."""
        return self.exchange(message)[0]

    def agree(self, facts: Mapping[str, object]) -> None:
        """Refuse to go on unless all ranks state the same facts."""
        first, *others = self.exchange(facts)
        for rank, theirs in enumerate(others, 1):
            for what, value in first.items():
                if theirs.get(what) != value:
                    raise UsageError(
                        f"the ranks differ in their {what}: {value} on rank 0 and "
                        f"{theirs.get(what)} on rank {rank}; give every node the same command, "
                        "software, kind of device and workspace"
                    )

    def gather(self, own: Tensor, count: int) -> Tensor:
        """Return all `count` rows, given this rank's. Gradients reach only its own."""
        sizes = [len(range(count)[self.rows(count, rank)]) for rank in range(self.size)]
        padded = own.new_zeros((max(sizes), *own.shape[1:]))
        padded[: len(own)] = own.detach()
        parts = [torch.empty_like(padded) for _ in sizes]
        with self._talking():
            dist.all_gather(parts, padded, self._tensors)
        parts = [part[:size] for part, size in zip(parts, sizes, strict=True)]
        parts[self.rank] = own = own.view_as(own)
        if own.requires_grad:
            # DDP takes the mean. That suits what every rank computes, but shares must add up.
            own.register_hook(lambda gradient: gradient * self.size)
        return torch.cat(parts)

    def copy_first(self, tensor: Tensor) -> None:
        """Overwrite a tensor with rank 0's."""
        with self._talking():
            dist.broadcast(tensor, 0, self._tensors)

    def rows(self, count: int, rank: int) -> slice:
        return slice(count * rank // self.size, count * (rank + 1) // self.size)

    def backward_for(self, model: nn.Module) -> Callable[[Tensor], None]:
        """Give the model rank 0's weights, and return what to call in place of `backward`."""
        with self._talking():
            parallel = nn.parallel.DistributedDataParallel(
                _Loss(model), process_group=self._tensors, find_unused_parameters=True
            )

        def backward(loss: Tensor) -> None:
            # In two passes, so that a rank that fails in the first is heard at the roll call.
            with parallel.no_sync():
                parallel(loss).backward()
            with self._talking():
                parallel(loss.new_zeros(())).backward()

        return backward

    def fail(self, error: Exception) -> None:
        """Tell the others, unless they know already."""
        if not self._ended:
            known = isinstance(error, KgxaiError)
            cause = str(error) if known else f"{type(error).__name__}: {error}"
            self._roll_call(f"rank {self.rank} failed: {cause}")

    def close(self) -> None:
        for group in {self._host, self._tensors}:
            dist.destroy_process_group(group)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        if cause := self._roll_call(None):
            raise KgxaiError(cause)
        try:
            yield
        except RuntimeError as error:
            self._ended = True
            raise KgxaiError(self._lost(error)) from error

    def _roll_call(self, own_cause: str | None) -> str | None:
        """Return the cause for which a rank has failed, if one has."""
        failed = torch.tensor(int(own_cause is not None))
        try:
            dist.all_reduce(failed, group=self._host)
            cause = next(filter(None, self._messages(own_cause))) if failed else None
        except RuntimeError as error:
            cause = self._lost(error)
        self._ended = cause is not None
        return cause

    def _messages(self, message: Any) -> list[Any]:
        text = json.dumps(message).encode()
        longest = torch.tensor(len(text))
        dist.all_reduce(longest, dist.ReduceOp.MAX, self._host)
        own = torch.frombuffer(bytearray(text.ljust(int(longest))), dtype=torch.uint8)
        texts = [torch.empty_like(own) for _ in range(self.size)]
        dist.all_gather(texts, own, self._host)
        return [json.loads(text.numpy().tobytes()) for text in texts]

    def _lost(self, error: Exception) -> str:
        return (
            f"rank {self.rank} lost touch with another ({error}); "
            "see the output of every node, and run the command again"
        )


class _Loss(nn.Module):
    """A student's loss is no single `forward`, so DDP is handed the loss and traces it back."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        # Its weights without its buffers, which no step changes and DDP would send at each one.
        self.weights = nn.ParameterList(model.parameters())
        # DDP acts when some weight gets a gradient, and this one always does.
        self.trigger = nn.Parameter(self.weights[0].new_zeros(()))

    def forward(self, loss: Tensor) -> Tensor:
        return loss + 0 * self.trigger


_SHARING: ContextVar[Ranks | None] = ContextVar("sharing", default=None)


def sharers() -> Ranks | None:
    """Return the ranks that share the present work, if any do."""
    return _SHARING.get()


@contextmanager
def sharing(ranks: Ranks | None) -> Iterator[None]:
    token = _SHARING.set(ranks)
    try:
        yield
    finally:
        _SHARING.reset(token)


def shared(work: Callable[[slice], Rows], count: int) -> Rows:
    """Return `work` of all `count` rows, of which each rank computes a slice.

    A row's result must not depend on the other rows, and random numbers are drawn beforehand.
    With fewer rows than ranks, each computes them all, so no share is ever empty.

    >>> shared(lambda rows: torch.arange(3)[rows] * 2, 3).tolist()
    [0, 2, 4]
    """
    if (ranks := sharers()) is None or count < ranks.size:
        return work(slice(0, count))
    # A user's teacher may draw random numbers, which would put the ranks out of step.
    with sharing(None), forked_random(ranks.device):
        own = work(ranks.rows(count, ranks.rank))
    if isinstance(own, tuple):
        return tuple(ranks.gather(part, count) for part in own)
    return ranks.gather(own, count)


@contextmanager
def joined(device: str) -> Iterator[Ranks]:
    """Meet the other ranks. Only rank 0 logs, and an error on one is raised on all."""
    if not dist.is_initialized():
        _start()
    ranks = Ranks()
    with ExitStack() as stack:
        stack.callback(ranks.close)
        if ranks.rank:
            stack.enter_context(muted())
        try:
            if device != "cpu" and torch.cuda.is_available():
                stack.enter_context(torch.cuda.device(own_gpu()))
            yield ranks
        except Exception as error:
            ranks.fail(error)
            raise


def _start() -> None:
    if missing := [name for name in _ENVIRONMENT if name not in os.environ]:
        raise UsageError(
            f"distributed training finds no {', '.join(missing)} in the environment; "
            "start the program with torchrun"
        )
    try:
        dist.init_process_group("gloo", timeout=_TO_JOIN)
    except (RuntimeError, ValueError) as error:
        raise KgxaiError(
            f"the ranks could not meet ({error}); check that all were started, that they reach "
            "--master-addr, and that GLOO_SOCKET_IFNAME names the network between them"
        ) from error
    # It stays until then, as a second start would find the first one's keys in torchrun's store.
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())


def own_gpu() -> int:
    number = int(os.environ.get("LOCAL_RANK") or torch.cuda.current_device())
    if number >= (count := torch.cuda.device_count()):
        raise UsageError(
            f"each rank needs a GPU of its own, and this node has {count}; "
            f"use --nproc-per-node {count}, or --device cpu"
        )
    return number
