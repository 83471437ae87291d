"""The CUDA kernels without a GPU: the interpreter gives their results, the compiler their code."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pytest
import torch

from benchmarks.parity import kernel_results
from kgxai.graphs import kernels
from kgxai.workflows.benchmark.generated import power_law_graph

triton = pytest.importorskip("triton")


def test_the_interpreted_kernels_give_exactly_what_numba_gives():
    # Triton reads this switch when the kernels are defined, so it needs a process of its own.
    run = subprocess.run(
        [sys.executable, "-m", "benchmarks.parity"],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    agreement = json.loads(run.stdout)
    assert len(agreement) == 17
    assert [name for name, same in agreement.items() if not same] == []


def test_every_launch_compiles_for_sm_90(monkeypatch):
    """Compile with the very argument types that the launchers pass."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import mangle_type

    cpu, cuda = (kernels.for_device(torch.device(name)) for name in ("cpu", "cuda"))
    launches = {}

    def record(kernel, programs, device, *arguments, num_warps=4, **sizes):
        types = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=False))
        signature = types | dict.fromkeys(sizes, "constexpr")
        source = ASTSource(kernel, signature, sizes)
        launches[kernel.__name__, str(signature), str(sizes)] = source, {"num_warps": num_warps}

    def both(launcher, twin, *arguments):
        if isinstance(result := launcher(*arguments), Iterator):
            list(result)
        return twin(*arguments)

    for module in (cuda.actions, cuda.choices, cuda.pairs, cuda.steps, cuda.walks):
        monkeypatch.setattr(module, "launch", record)
    for name in cuda.__all__:
        twins = getattr(cuda, name), getattr(cpu, name)
        monkeypatch.setattr(cpu, name, partial(both, *twins))
    kernel_results(power_law_graph(30, 40, 12, 9), queries=5, limit=250)

    assert len({name for name, _, _ in launches}) == 6
    for source, options in launches.values():
        compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
        assert ".target sm_90" in compiled.asm["ptx"]
        assert compiled.asm["cubin"]
