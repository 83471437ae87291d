"""What a worker is sent in place of the workspace: the graph, the stored models, a user's teacher.

It is pickled, as all that Ray sends, and never written to a file. The arrays travel beside the
pickle, so that all workers of a node read one copy of them, in Ray's object store.
"""

import io
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import FunctionType
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgxai.adapters.lists import Lists
from kgxai.core.dataset import GROUPING, Dataset
from kgxai.core.runtime import pick_device
from kgxai.errors import UsageError, WorkspaceError
from kgxai.graphs import Graph
from kgxai.text.concepts.table import Concepts
from kgxai.workflows.foreign import Foreign, ForeignTeachers
from kgxai.workflows.formats import ModelRecord, digest
from kgxai.workflows.models import Models, WorkspacePath
from kgxai.workflows.shards.connection import ClusterError
from kgxai.workflows.text.inputs import TextInputs
from kgxai.workflows.workspace import Workspace

_Stored = tuple[ModelRecord, dict[str, Tensor]]
_Pair = tuple[str, str]
_FILE = re.compile("teacher_[0-9a-f]{16}")
_INSTEAD = "give its scores as a file, or leave out --ray"


class _Shelf:
    """The part of a workspace that models are loaded from. It keeps what it reads from `source`."""

    path = Path()

    def __init__(
        self, stored: dict[str, _Stored], last: _Pair | None, source: Workspace | None = None
    ) -> None:
        self._stored, self._last, self._source = stored, last, source

    def load_model(self, key: str, graph: str) -> _Stored | None:
        if self._source and (found := self._source.load_model(key, graph)):
            self._stored[key] = found
        return self._stored.get(key)

    def last_distilled(self) -> _Pair | None:
        return self._last

    def training(self, key: str) -> NoReturn:
        raise WorkspaceError(f"the model {key} was replaced while this command ran; run it again")


class _Texts(TextInputs):
    def review_vectors(self, encoder: str) -> NoReturn:
        raise UsageError("this model reads the workspace's vectors of reviews; leave out --ray")


class _Replica(Models):
    """Models without a workspace. It trains nothing, and cannot read the stored dislikes."""

    def __init__(self, parcel: "Parcel", dataset: Dataset, shelf: _Shelf) -> None:
        self._sent = cast(Workspace, shelf), dataset
        super().__init__(seed=parcel.seed, device=parcel.device)
        self.text = _Texts(self.workspace, dataset)
        if parcel.concepts is not None:
            self.text.use_concepts(parcel.concepts)
        teachers = ForeignTeachers(self.workspace, dataset)
        self._foreign |= {name: teachers.recalled(name) for name in parcel.lists}

    def _open(self, path: WorkspacePath) -> tuple[Workspace, Dataset]:
        return self._sent


class Parcel:
    """All that `start` loads from `models`, in which it has been called before.

    `marks` are the fingerprints of that.
    """

    def __init__(self, models: Models, start: Callable[[Models], object]) -> None:
        self.seed, self.device, self._path = models.seed, models.device.type, list(sys.path)
        self.concepts: Concepts | None = models.text._concepts
        # Unless another is named, its student estimates what dislikes do to a file of scores.
        self._last = models.workspace.last_distilled()
        self.lists = [n for n, own in models._foreign.items() if isinstance(own.model, Lists)]
        code = {name: own for name, own in models._foreign.items() if name not in self.lists}

        # A rehearsal tells which stored models are needed, with all those beneath them.
        stored: dict[str, _Stored] = {}
        rehearsal = _Replica(self, models.dataset, _Shelf(stored, self._last, models.workspace))
        rehearsal._foreign |= code
        start(rehearsal)

        dataset, texts = models.dataset, "corpus" in vars(rehearsal.text)  # if a model read it
        tables = {name: dataset.texts[name] for name in dataset.texts if texts or name == GROUPING}
        dataset = replace(dataset, graph=dataset.graph.to("cpu"), texts=tables)
        _ = dataset.held_out, dataset.fingerprint  # cached, so the workers share them too
        buffers: list[Any] = []
        self._pickle = _dumps((dataset, stored), buffers.append)
        self._arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        self._code, mark = _pack_teachers(code)
        weights = {key: record.fingerprint for key, (record, _) in stored.items()}
        self.marks = [_content(dataset), weights, mark, self._last, self.seed, self.device]

    @contextmanager
    def opened(self) -> Iterator[Models]:
        """Give a worker the models. Those loaded in the block then drop their copies of weights."""
        from ray import cloudpickle

        dataset, stored = cloudpickle.loads(self._pickle, buffers=self._arrays)
        if self.device != "cpu":
            dataset = dataset.to(pick_device(self.device))
        models = _Replica(self, dataset, _Shelf(stored, self._last))
        if self._code:
            sys.path += [folder for folder in self._path if folder not in sys.path]
            models._foreign |= _unpack_teachers(self._code, dataset.graph)
        yield models
        for key, ready in models._ready.items() if self.device == "cpu" else ():
            for name, own in ready.model.state_dict(keep_vars=True).items():
                shared = stored[key][1][name]
                if (own.dtype, own.stride()) == (shared.dtype, shared.stride()) and own.equal(
                    shared
                ):
                    own.data = shared


def _content(dataset: Dataset) -> list[str]:
    """Return what tells datasets apart, down to the names and the held-out rows."""
    names = [ids.names for ids in dataset.graph.ids.values()]
    tables = [*names, dataset.graph.mentions, *dataset.tables.values(), *dataset.texts.values()]
    rows = (pd.util.hash_pandas_object(t, index=False) for t in tables if t is not None)
    return [dataset.fingerprint, dataset.verb, *(digest(row.to_numpy().tobytes()) for row in rows)]


def _tensor(array: np.ndarray, device: str) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # that it is read-only
        return torch.from_numpy(array).to(device)


def _dumps(
    value: object, beside: Callable[[Any], None] | None = None, modules: set[str] | None = None
) -> bytes:
    """Pickle tensors as arrays. Without `beside` these are copied, and a graph is left out.

    `modules` collects the names of those whose classes and functions are met.
    """
    from ray import cloudpickle

    class Pickler(cloudpickle.CloudPickler):
        def reducer_override(self, part: Any) -> Any:
            plain = type(part) is Tensor and part.layout == torch.strided and not part.requires_grad
            if plain and part.dtype != torch.bfloat16:
                return _tensor, (part.cpu().numpy(), part.device.type)
            if modules is not None and isinstance(part, type | FunctionType):
                modules.add(str(part.__module__))
            return super().reducer_override(part)

        def persistent_id(self, part: Any) -> str | None:
            return "graph" if beside is None and isinstance(part, Graph) else None

    Pickler(stream := io.BytesIO(), protocol=5, buffer_callback=beside).dump(value)
    return stream.getvalue()


def _pack_teachers(teachers: dict[str, Foreign]) -> tuple[bytes, str]:
    """Return a user's models, and a hash of their state and of the files that define them.

    The workspace knows them by a sample of scores only, which could miss a change.
    """
    from ray import cloudpickle

    if not teachers:
        return b"", ""
    # `file.py:factory` is imported under a name that no worker could find, so its code goes along.
    files = [module for name, module in sys.modules.copy().items() if _FILE.fullmatch(name)]
    met: set[str] = set()
    try:
        # Code that goes along gets a random number, so the hash is taken without it.
        state = _dumps(
            [(own.model, own.record.fingerprint) for own in teachers.values()], None, met
        )
        with ExitStack() as stack:
            for module in files:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            whole = _dumps(teachers)
    except Exception as error:  # pickling runs the model's own code
        raise UsageError(
            f"the teacher {', '.join(teachers)} cannot be sent to Ray's workers ({error}); "
            f"make it picklable, {_INSTEAD}"
        ) from None
    sources = (Path(getattr(sys.modules.get(name), "__file__", None) or "") for name in sorted(met))
    return whole, digest(state + b"".join(file.read_bytes() for file in sources if file.is_file()))


def _unpack_teachers(content: bytes, graph: Graph) -> dict[str, Foreign]:
    from ray import cloudpickle

    class Unpickler(cloudpickle.pickle.Unpickler):
        def persistent_load(self, name: str) -> Graph:
            return graph

    try:
        return Unpickler(io.BytesIO(content)).load()
    except Exception as error:  # unpickling runs the model's own code
        raise ClusterError(
            f"a worker cannot load your teacher ({type(error).__name__}: {error}); "
            f"install its code on every node, {_INSTEAD}"
        ) from None
