"""Everything that needs a real GPU: parity with the CPU, every model, and throughput.

python -m benchmarks.gpu_check [SOURCE] [--only CHECK...]

It needs no data. SOURCE replaces the generated shop, and needs aspects except for `--only
commands`. It ends with status 1 if a check fails. `--device cpu` rehearses it without a GPU.
"""

import argparse
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

import kgxai
from benchmarks.measure import hardware, report
from benchmarks.parity import compare, kernel_results
from benchmarks.pipeline import three_commands
from benchmarks.text_parity import text_parity
from kgxai.core.runtime import pick_device
from kgxai.graphs import INTERACT
from kgxai.graphs.messages import CSREngine, DGLEngine, Links
from kgxai.workflows.benchmark.generated import power_law_graph
from kgxai.workflows.benchmark.jobs import JOBS
from kgxai.workflows.benchmark.run import measure
from kgxai.workflows.benchmark.subject import Subject

_CPU_THREADS = 2  # as for the other benchmarks
_EDGES = 6_000_000
_AIM_STEPS, _AIM_RATIO, _AIM_SECONDS = 5 * 10**9, 100, 60
PAIRINGS = {
    "pgpr": ["kprn", "kprn-vanilla", "kprn-probed"],
    "cafe": ["kprn", "prince", "counter"],
    "efm": ["ham", "sam", "ham-vanilla", "sam-vanilla", "prince", "counter"],
    "a2cf": ["anchored", "anchored-vanilla", "anchored-probed", "ham-probed"],
    "ease": ["past", "past-probed"],
    "mf": ["past", "past-vanilla"],
}


def kernel_parity(device: torch.device) -> bool:
    graph, same = power_law_graph(users=2000, items=3000, tags=300, degree=12), True
    for limit in (7, 250):
        results = (kernel_results(g, queries=301, limit=limit) for g in (graph, graph.to(device)))
        for name, agrees in compare(*results).items():
            print(f"  {name} (limit {limit}): {'identical' if agrees else 'DIFFERENT'}")
            same &= agrees
    return same


def message_parity(device: torch.device) -> bool:
    """Message passing over the CSR on the device against DGL's, in values and gradients."""
    graph = power_law_graph(users=2000, items=3000, tags=300, degree=12)
    vectors = [torch.randn(len(graph.ids[kind]), 33) for kind in INTERACT[::2]]

    def results(device: torch.device, engine: type) -> list[torch.Tensor]:
        links = Links.of(graph.to(device), INTERACT, torch.ones(len(graph.edges(INTERACT).head)))
        users, items = (part.clone().to(device).requires_grad_() for part in vectors)
        passing = engine(links)
        weights = [passing.softmax(passing.dot(users, items), at) for at in ("head", "tail")]
        sent = passing.send(items, weights[0], "head"), passing.send(users, weights[1], "tail")
        gradients = torch.autograd.grad(sum(part.sin().sum() for part in sent), (users, items))
        return [part.detach().cpu() for part in (*sent, *gradients)]

    pairs = zip(results(torch.device("cpu"), DGLEngine), results(device, CSREngine), strict=True)
    gap = max(((here - there).abs().max() / here.abs().max()).item() for here, there in pairs)
    print(f"  largest relative difference: {gap:.1e}")
    return gap < 1e-4


def commands(device: torch.device, source: str | None) -> bool:
    with tempfile.TemporaryDirectory() as workspace:
        began = time.perf_counter()
        three_commands(source, workspace, "--device", device.type)
        if source and "beauty" in Path(source).name:
            met = time.perf_counter() - began <= _AIM_SECONDS
            _aim(device, f"Beauty's three commands in {_AIM_SECONDS} s", met)
    return True


def models(teacher: str, device: torch.device, source: str | None) -> bool:
    """Training on the device must repeat, and its models give the CPU's figures up to rounding."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace, twin = Path(scratch, "first"), Path(scratch, "second")
        kgxai.build_graph(source, workspace=workspace)
        shutil.copytree(workspace, twin)
        evaluate = partial(kgxai.evaluate, teacher, PAIRINGS[teacher], users=300, ranked_users=20)
        there = evaluate(workspace=workspace, device=device.type)
        here = evaluate(workspace=workspace, device="cpu")
        same = _agree(f"{teacher}'s nDCG", here.teacher.ndcg, there.teacher.ndcg)
        for name, row in here.explainers.items():
            for metric in ("aao", "ngld", "fell", "spearman"):
                values = getattr(row, metric), getattr(there.explainers[name], metric)
                same &= _agree(f"{name}'s {metric}", *values)
        again = evaluate(workspace=twin, device=device.type)
        for name, row in there.explainers.items():
            if row != again.explainers[name]:
                print(f"  {name}'s figures are DIFFERENT in a second run")
                same = False
        same &= _same_weights(workspace, twin)
        return _feedback(teacher, workspace, device) and same


def _same_weights(workspace: Path, twin: Path) -> bool:
    files = [file.relative_to(workspace) for file in workspace.rglob("*.safetensors")]
    other = [f for f in files if _tensors(workspace / f) != _tensors(twin / f)]
    print(f"  trained twice: {len(files) - len(other)} of {len(files)} files are identical")
    for file in other:
        print(f"  {file} is DIFFERENT")
    return bool(files) and not other


def _tensors(file: Path) -> bytes:
    """Return the file without its record, which holds the time that training took."""
    return save(load_file(file))


def _feedback(teacher: str, workspace: Path, device: torch.device) -> bool:
    """A dislike that is stored on the device must be honoured there and on the CPU."""
    there: dict[str, Any] = {"teacher": teacher, "workspace": workspace, "device": device.type}
    first = next(kgxai.explain_all(top=1, verify=True, **there))
    repair = kgxai.scrutinize_pair(first.user, first.item, top=3, hide=True, apply=True, **there)
    lists = [
        kgxai.explain(first.user, top=3, **there | {"device": name})
        for name in (device.type, "cpu")
    ]
    kgxai.undo_feedback(workspace=workspace)
    gone = all(row.item != first.item for rows in lists for row in rows)
    print(f"  a dislike for {teacher}: {repair.outcome}{', but STILL LISTED' * (not gone)}")
    return gone


def _agree(title: str, on_cpu: float | None, on_device: float | None) -> bool:
    if on_cpu is None or on_device is None:
        return on_cpu is on_device
    agree = abs(on_cpu - on_device) < 0.01
    print(f"  {title}: {on_cpu:.4f} on the CPU, {on_device:.4f} there{' DIFFERENT' * (not agree)}")
    return agree


def throughput(device: torch.device) -> bool:
    """Run the rows of `kgxai benchmark` on both devices. A missed aim is reported, not failed."""
    subjects = [Subject.of_size(_EDGES, where) for where in (device, torch.device("cpu"))]
    print(f"{len(subjects[0].graph.csr.indices) // 2:,} edges; the CPU has {_CPU_THREADS} threads")
    for name in JOBS:
        there, here = (measure(name, subject, [_CPU_THREADS], repeats=5)[0] for subject in subjects)
        sides = {f"on {device.type}": there, "the CPU kernels": here}
        found = {side: [row.units / s for s in row.seconds] for side, row in sides.items()}
        report(
            f"{name}: {there.what}; first call {there.first_call_seconds:.1f} s", there.unit, found
        )
        if name == "walks":
            _aim(device, f"{_AIM_STEPS:,} steps a second", there.median >= _AIM_STEPS)
        if name in ("walks", "enumeration"):
            _aim(device, f"{_AIM_RATIO}x the CPU", there.median >= _AIM_RATIO * here.median)
    return True


def _aim(device: torch.device, aim: str, met: bool) -> None:
    verdict = "not measured without a GPU" if device.type == "cpu" else "met" if met else "MISSED"
    print(f"  aim for an H100-class card, {aim}: {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    names = ["kernels", "messages", "commands", *PAIRINGS, "text", "throughput"]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="checks to run")
    arguments = parser.parse_args()
    try:
        device = pick_device(arguments.device)
    except kgxai.KgxaiError as error:
        raise SystemExit(str(error)) from None
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU: a rehearsal"
    print(f"{card}; {hardware()}")

    began, failed = time.perf_counter(), []
    checks: dict[str, Callable[[], bool]] = {
        "kernels": partial(kernel_parity, device),
        "messages": partial(message_parity, device),
        "commands": partial(commands, device, arguments.source),
        **{name: partial(models, name, device, arguments.source) for name in PAIRINGS},
        "text": partial(text_parity, device),
        "throughput": partial(throughput, device),
    }
    for name in arguments.only:
        print(f"\n== {name}", flush=True)
        try:
            passed = checks[name]()
        except (Exception, SystemExit):  # the other checks are still worth running
            traceback.print_exc()
            passed = False
        if not passed:
            failed.append(name)
    print(f"\nTook {time.perf_counter() - began:.0f} s.")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
