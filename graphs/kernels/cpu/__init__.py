"""Numba kernels."""

from kgxai.graphs.kernels.cpu.actions import action_dots, prune_actions
from kgxai.graphs.kernels.cpu.choices import choose_neighbours
from kgxai.graphs.kernels.cpu.pairs import count_pair_paths, write_pair_paths
from kgxai.graphs.kernels.cpu.steps import count_steps, write_steps
from kgxai.graphs.kernels.cpu.walks import log_choices, walk

__all__ = [
    "action_dots",
    "choose_neighbours",
    "count_pair_paths",
    "count_steps",
    "log_choices",
    "prune_actions",
    "walk",
    "write_pair_paths",
    "write_steps",
]
