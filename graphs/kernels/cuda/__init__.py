"""Triton kernels. With TRITON_INTERPRET=1 they also run, slowly, on CPU tensors.

Loops with a bound from memory are `while` loops: the interpreter cannot take such a `range`.
"""

import importlib.util

from kgxai.errors import UsageError

if importlib.util.find_spec("triton") is None:
    raise UsageError("path search on a GPU needs Triton: `pip install triton`, or use --device cpu")

from kgxai.graphs.kernels.cuda.actions import action_dots, prune_actions
from kgxai.graphs.kernels.cuda.choices import choose_neighbours
from kgxai.graphs.kernels.cuda.pairs import count_pair_paths, write_pair_paths
from kgxai.graphs.kernels.cuda.steps import count_steps, write_steps
from kgxai.graphs.kernels.cuda.walks import walk

__all__ = [
    "action_dots",
    "choose_neighbours",
    "count_pair_paths",
    "count_steps",
    "prune_actions",
    "walk",
    "write_pair_paths",
    "write_steps",
]
