"""A pool of Ray workers that outlives the death of any of them."""

import os
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from time import monotonic
from typing import Any, Self

import torch

from kgxai.core.progress import log
from kgxai.errors import KgxaiError, UsageError
from kgxai.workflows.experiments.store import source_code
from kgxai.workflows.lookup import check_positive
from kgxai.workflows.shards.connection import (
    LOCAL,
    ClusterError,
    check_address,
    existing_cluster,
    private_cluster,
)

ATTEMPTS = 3
_PATIENCE = 60  # seconds without a worker, after which the person is told


@dataclass(frozen=True)
class _Refusal:
    """An error as a value, since Ray would wrap it in its own class and a traceback."""

    kind: type[KgxaiError]
    message: str

    def error(self) -> KgxaiError:
        error = self.kind.__new__(self.kind)  # a constructor may take other arguments
        error.args = (self.message,)
        return error


class _Worker:
    """It keeps what the last `setup` made, so a run's models are built once for all its tasks."""

    def __init__(self) -> None:
        self._setup: Any = None
        self._work: Callable[[Any], Any] | None = None

    def code(self) -> str:
        return source_code()

    def run(self, setup: list[Any], threads: int, task: Any) -> Any:
        import ray

        torch.set_num_threads(threads)
        try:
            if self._work is None or self._setup != setup[0]:
                self._work = None  # the old models go before the new ones come
                self._work, self._setup = ray.get(setup[0])(), setup[0]
            return self._work(task)
        except KgxaiError as error:
            return _Refusal(type(error), str(error))
        except OSError as error:
            return _Refusal(ClusterError, f"on a worker: {error}; check the path and the disk")


class Cluster:
    """Workers on a private cluster (`"local"`) or on one that exists (`"auto"`, `"HOST:PORT"`).

    Given as `ray=`, it serves several calls. Nothing starts until there is work.
    """

    def __init__(self, address: str = LOCAL, workers: int | None = None) -> None:
        check_positive(workers=workers)
        check_address(address)
        self.address, self._wanted = address, workers
        self._stack = ExitStack()
        self._actors: list[Any] = []
        self._options: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers and, if it is private, the cluster."""
        with self._stack:
            self._dismiss()

    def map(self, setup: Callable[[], Callable[[Any], Any]], device: torch.device) -> "Dispatch":
        """Each worker calls `setup` once, and what that returns for each of its tasks.

        NumPy arrays in `setup` reach the workers of a node as one read-only copy.
        """
        import ray

        gpu = int(device.type == "cuda")
        if self._actors and self._options["num_gpus"] != gpu:
            raise UsageError("this Cluster's workers are for another device; open a new one")
        if not self._actors:
            self._start(gpu)
        return Dispatch(self, ray.put(setup))

    def _start(self, gpu: int) -> None:
        import ray

        # The thread count decides how sums are rounded, so each worker takes this process's.
        threads, workers = torch.get_num_threads(), self._wanted
        with ExitStack() as stack:
            if self.address == LOCAL:
                cores = os.cpu_count() or 1
                gpus, cpus = gpu and torch.cuda.device_count(), 1
                workers = workers or gpus or max(2, cores // threads)
                stack.enter_context(private_cluster(workers, threads, gpus))
            else:
                stack.enter_context(existing_cluster(self.address))
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            if self.address != LOCAL:
                cpus = min(threads, int(max(n.get("CPU", 0) for n in nodes))) or 1
            room = sum(
                min(n.get("CPU", 0) // cpus, n.get("GPU", 0) if gpu else torch.inf) for n in nodes
            )
            if not room and not workers:
                raise ClusterError(
                    f"the cluster has no node with {'a GPU' if gpu else 'a CPU'}; add one, use "
                    "another --device, or give --workers if the cluster grows by itself"
                )
            self._options = {"num_cpus": cpus, "num_gpus": gpu}
            self._actors = [self._hire() for _ in range(workers or int(room))]
            self._stack = stack.pop_all()
        log.info("Ray: %d workers. Threads in each: %d.", len(self._actors), threads)

    def _hire(self) -> Any:
        import ray

        return ray.remote(_Worker).options(**self._options).remote()

    def _dismiss(self) -> None:
        actors, self._actors = self._actors, []
        if actors:
            import ray

            for actor in actors if ray.is_initialized() else ():
                ray.kill(actor)


class Dispatch:
    """Tasks on their way through a cluster's workers, one at a time for each."""

    def __init__(self, cluster: Cluster, setup: Any) -> None:
        self._cluster, self._setup = cluster, setup
        self._tasks: dict[Any, Any] = {}
        self._waiting: deque[Any] = deque()
        self._idle: list[Any] = []
        # By Ray's reference: the worker, and the name of its task or None while it starts.
        self._busy: dict[Any, tuple[Any, Any]] = {}
        self._deaths: Counter[Any] = Counter()
        for actor in cluster._actors:
            self._greet(actor)

    def add(self, name: Any, task: Any) -> None:
        """`name` tells the task in results and messages."""
        self._tasks[name] = task
        self._waiting.append(name)

    def __len__(self) -> int:
        return len(self._tasks)

    def __contains__(self, name: Any) -> bool:
        return name in self._tasks

    def finished(self, wait: bool = True) -> list[tuple[Any, Any]]:
        """Return the names and results of tasks that have ended; with `wait`, at least one."""
        import ray

        found: list[tuple[Any, Any]] = []
        warn_at = monotonic() + _PATIENCE
        while True:
            self._assign()
            patient = wait and bool(self._tasks) and not found
            ready, _ = ray.wait(list(self._busy), timeout=1 if patient else 0)
            if ready:
                found += self._collect(ready[0])
            elif not patient:
                return found
            elif monotonic() > warn_at and len(self._waiting) == len(self._tasks):
                log.warning("Waiting for the cluster to have room for a worker.")
                warn_at = torch.inf

    def _greet(self, actor: Any) -> None:
        """Only a worker that has answered gets a task, as a full cluster may never start it."""
        self._busy[actor.code.remote()] = actor, None

    def _assign(self) -> None:
        while self._idle and self._waiting:
            actor, name = self._idle.pop(), self._waiting.popleft()
            # In a list, the reference is passed on as it is.
            call = actor.run.remote([self._setup], torch.get_num_threads(), self._tasks[name])
            self._busy[call] = actor, name

    def _collect(self, call: Any) -> Sequence[tuple[Any, Any]]:
        import ray

        actor, name = self._busy.pop(call)
        try:
            result = ray.get(call)
        except ray.exceptions.RayTaskError:  # a fault in the code, which another try would repeat
            raise
        except ray.exceptions.RayError as error:
            self._replace(actor, name, error)
            return []
        self._idle.append(actor)
        if isinstance(result, _Refusal):
            raise result.error()
        if name is not None:
            del self._tasks[name]
            return [(name, result)]
        if result != source_code():
            raise ClusterError("a worker has other code of kgxai; install the same on every node")
        return []

    def _replace(self, actor: Any, name: Any, error: Exception) -> None:
        import ray

        ray.kill(actor)
        actors, new = self._cluster._actors, self._cluster._hire()
        actors[:] = [new if other is actor else other for other in actors]
        self._greet(new)
        self._deaths[name] += 1
        cause = " ".join(str(error).split())[-300:]
        if name is None:
            if self._deaths[name] >= ATTEMPTS * len(actors):
                raise ClusterError(
                    f"the workers do not start ({cause}); install kgxai on every node"
                ) from None
            return
        if self._deaths[name] >= ATTEMPTS:
            raise ClusterError(
                f"{ATTEMPTS} workers died on {name} ({cause}); if they ran out of memory, give "
                "fewer --workers. What is finished is kept for the next run"
            ) from None
        log.warning("A worker died on %s. Another one takes it over.", name)
        self._waiting.appendleft(name)


def using(ray: str | Cluster | None, workers: int | None) -> AbstractContextManager[Cluster | None]:
    """Check a command's `ray` and `workers` at once. A caller's own `Cluster` is left open."""
    if isinstance(ray, str):
        return Cluster(ray, workers)
    if workers is not None:
        raise UsageError("--workers counts Ray's workers; add --ray local, or give it to `Cluster`")
    return nullcontext(ray)
