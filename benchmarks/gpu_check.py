"""Everything that needs a real GPU: parity with the CPU, every model, and throughput.

python -m benchmarks.gpu_check [SOURCE] [--only CHECK...]

It needs no data; SOURCE, a folder with aspects, replaces the generated shop. It ends with
status 1 if a check fails. `--device cpu` rehearses the same steps without a GPU.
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
from benchmarks.measure import hardware, rates, report
from benchmarks.parity import compare, kernel_results
from benchmarks.pipeline import three_commands
from benchmarks.text_parity import text_parity
from kgxai.core.histories import training_histories
from kgxai.core.runtime import pick_device
from kgxai.graphs import INTERACT, Graph, paths_from, random_walks, sample_paths
from kgxai.graphs.messages import CSREngine, DGLEngine, Links
from kgxai.teachers.cafe import CAFE, CAFESettings
from kgxai.teachers.pgpr import PGPR, PGPRSettings
from kgxai.teachers.profile import path_counts
from kgxai.teachers.transe import TransE, TransESettings
from kgxai.workflows.benchmark.generated import power_law_graph

_CPU_THREADS = 2  # as for the other benchmarks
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
        three_commands(source, workspace, "--device", device.type)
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
    graph = power_law_graph(users=200_000, items=100_000, tags=50_000, degree=10)
    print(f"{len(graph.csr.indices):,} directed edges; the CPU has {_CPU_THREADS} threads")
    torch.set_num_threads(_CPU_THREADS)
    for title, unit, job in (
        ("Random walks", "steps", _walks),
        ("All paths from users", "paths", _enumeration),
        ("Up to 50 paths for each pair", "paths", _sampling),
        ("PGPR's beam search", "users", _beam),
        ("CAFE's profile and search", "users", _layout),
        ("Message passing, 256 users at a time", "edges", _messages),
    ):
        # A GPU needs larger batches to fill it.
        scale = 16 if device.type == "cuda" else 1
        jobs = {f"on {device.type}": job(graph.to(device), scale), "the CPU kernels": job(graph, 1)}
        report(title, unit, rates(jobs, repeats=5))
    return True


def _users(graph: Graph, count: int) -> torch.Tensor:
    return (torch.arange(count, device=graph.device) % graph.num_users).int()


def _walks(graph: Graph, scale: int) -> Callable[[], int]:
    users = _users(graph, 4_000_000 * scale)
    return lambda: 3 * len(random_walks(graph, users, graph.metapaths[-1]))


def _enumeration(graph: Graph, scale: int) -> Callable[[], int]:
    users = _users(graph, 5000 * scale)
    return lambda: sum(map(len, paths_from(graph, users, graph.metapaths[-1])))


def _sampling(graph: Graph, scale: int) -> Callable[[], int]:
    users = _users(graph, 2000 * scale).repeat_interleave(20)
    items = torch.arange(len(users), device=graph.device) % 1000
    return lambda: len(sample_paths(graph, users, items, 50))


def _beam(graph: Graph, scale: int) -> Callable[[], int]:
    embeddings = TransE(graph, TransESettings()).to(graph.device)
    pgpr, users = (
        PGPR(graph, PGPRSettings(), embeddings).to(graph.device),
        _users(graph, 500 * scale),
    )
    return lambda: len(pgpr.search(users)[0].queries.unique())


def _layout(graph: Graph, scale: int) -> Callable[[], int]:
    cafe = CAFE(graph, CAFESettings(), TransE(graph, TransESettings())).to(graph.device)
    users = _users(graph, 200 * scale).long()
    cafe.counts[users] = path_counts(graph, users)
    return lambda: len(cafe.search(cafe.plan(users))[0].queries.unique())


def _messages(graph: Graph, scale: int) -> Callable[[], int]:
    links = training_histories(graph)
    vectors = torch.ones(graph.num_users, 256, device=graph.device)

    def job() -> int:
        links.send(vectors, links.values, to="tail")
        return len(links.values)

    return job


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
