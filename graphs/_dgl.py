"""The one place that imports DGL.

DGL's wheels hold a GraphBolt library for each torch release up to 2.2.1, and `import dgl` fails
on any other. kgxai does not use GraphBolt, so an empty module stands in where none fits.
"""

import importlib.util
import os
import sys
import types
from pathlib import Path

import torch


def _graphbolt_fits() -> bool:
    spec = importlib.util.find_spec("dgl")
    if spec is None or spec.origin is None:
        return False
    release = torch.__version__.split("+")[0]
    return any((Path(spec.origin).parent / "graphbolt").glob(f"*_pytorch_{release}.*"))


# Left unset, DGL prints a notice on stdout and writes a file in the home folder.
os.environ.setdefault("DGLBACKEND", "pytorch")
if "dgl" not in sys.modules and not _graphbolt_fits():
    sys.modules["dgl.graphbolt"] = types.ModuleType("dgl.graphbolt")

import dgl  # noqa: E402

__all__ = ["dgl"]
