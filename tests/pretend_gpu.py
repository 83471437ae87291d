"""A GPU made of CPU tensors, which refuses to mix devices as CUDA does.

A mark on its storage says that a tensor is on it, so views share the mark. The kernels are Numba's.
"""

from collections.abc import Iterator
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from kgxai.graphs.kernels import cpu

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# These may take tensors of both devices, and give none that is new.
_UNCHECKED = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to", "backward", "copy_"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_PACKING = {"_pack_padded_sequence", "_pad_packed_sequence"}


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    return [t for part in value for t in _tensors(part)] if isinstance(value, list | tuple) else []


def _storage(tensor):
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _is_there(tensor):
    return getattr(_storage(tensor), "is_there", False)


def _marked(result):
    for tensor in _tensors(result):
        _storage(tensor).is_there = True
    return result


def _is_gpu(device):
    return str(device).startswith("cuda")


def _moved(tensor, *targets, device=None, **options):
    there, rest = _is_there(tensor) if device is None else _is_gpu(device), []
    for target in targets:
        if isinstance(target, str | torch.device):
            there = _is_gpu(target)
        elif isinstance(target, Tensor):
            there = _is_there(target)
            rest.append(target.dtype)
        else:
            rest.append(target)
    result = tensor.to(CPU, *rest, **options)
    result = result if there == _is_there(tensor) else result.clone()
    return _marked(result) if there else result


def _packing(function, arguments, options):
    """Packed sequences keep their lengths on the CPU."""
    assert not _is_there(arguments[1]), "the lengths of sequences must be on the CPU"
    values, lengths = function(*arguments, **options)
    return _marked(values) if _is_there(arguments[0]) else values, lengths


class PretendGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), options or {}
        if name in _UNCHECKED:
            return function(*arguments, **options)
        if name == "__get__" and function.__self__ is Tensor.device:
            return GPU if _is_there(arguments[0]) else CPU
        if name in ("to", "cpu"):
            return _moved(*arguments, *[CPU] * (name == "cpu"), **options)

        if name in _PACKING:
            return _packing(function, arguments, options)

        tensors = _tensors([arguments, *options.values()])
        there = any(map(_is_there, tensors))
        if options.get("device") is not None:
            there, options = _is_gpu(options["device"]), options | {"device": CPU}
        elif name.endswith("_as"):
            there = _is_there(tensors[0])
        elif there:
            assert name not in ("numpy", "__array__"), "NumPy cannot read a GPU's tensor"
            assert name != "bincount" or len(tensors) == 1, "weighted bincount never repeats"
            # Single numbers may be anywhere, and so may the indices into a GPU's tensor.
            checked = _tensors([arguments[0], arguments[2:]]) if name in _INDEXING else tensors
            if name == "gru" and not tensors[1].is_floating_point():  # a packed sequence's lengths
                checked = [tensors[0], *tensors[2:]]
            assert all(_is_there(t) for t in checked if t.dim()), f"{name} mixes devices"
        assert not (there and options.get("generator")), f"{name} has the CPU's generator"
        result = function(*arguments, **options)
        return _marked(result) if there else result


def _kernel(function):
    def call(*arguments):
        with torch._C.DisableTorchFunction():
            for tensor in _tensors(arguments):
                assert _is_there(tensor), f"{function.__name__} got a tensor of the CPU"
                assert tensor.is_contiguous(), f"Triton ignores strides in {function.__name__}"
            result = function(*arguments)
            return iter(_marked(list(result))) if isinstance(result, Iterator) else _marked(result)

    return call


KERNELS = SimpleNamespace(**{name: _kernel(getattr(cpu, name)) for name in cpu.__all__})
