"""Everything that needs a real GPU: parity with the CPU, the three commands, and throughput.

python -m benchmarks.gpu_check [SOURCE]

It needs no data; SOURCE, a folder in the plain layout, replaces the generated shop. It ends with
status 1 if a check fails. `--device cpu` rehearses the same steps without a GPU.
"""

import argparse
import tempfile
import time
import traceback
from collections.abc import Callable

import torch

import kgxai
from benchmarks.generated import power_law_graph
from benchmarks.measure import hardware, rates, report
from benchmarks.parity import compare, kernel_results
from benchmarks.pipeline import three_commands
from kgxai.core.runtime import pick_device
from kgxai.graphs import Graph, paths_from, random_walks, sample_paths
from kgxai.teachers.pgpr import PGPR, PGPRSettings
from kgxai.teachers.transe import TransE, TransESettings


def kernel_parity(device: torch.device) -> bool:
    graph, same = power_law_graph(users=2000, items=3000, tags=300, degree=12), True
    for limit in (7, 250):
        results = (kernel_results(g, queries=301, limit=limit) for g in (graph, graph.to(device)))
        for name, agrees in compare(*results).items():
            print(f"  {name} (limit {limit}): {'identical' if agrees else 'DIFFERENT'}")
            same &= agrees
    return same


def commands(device: torch.device, source: str | None) -> bool:
    """Models trained on the GPU must also give the CPU's figures there, up to rounding."""
    with tempfile.TemporaryDirectory() as workspace:
        three_commands(source, workspace, "--device", device.type)
        here, there = (
            kgxai.evaluate(users=300, ranked_users=20, workspace=workspace, device=name)
            for name in ("cpu", device.type)
        )
    same = True
    for name, on_cpu, on_device in (
        ("nDCG", here.teacher.ndcg, there.teacher.ndcg),
        ("nGLD", here.explainers["kprn"].ngld, there.explainers["kprn"].ngld),
        ("Spearman", here.explainers["kprn"].spearman, there.explainers["kprn"].spearman),
    ):
        print(f"  {name}: {on_cpu:.4f} on the CPU, {on_device:.4f} on {device.type}")
        same &= abs(on_cpu - on_device) < 0.005
    return same


def throughput(device: torch.device) -> bool:
    graph = power_law_graph(users=200_000, items=100_000, tags=50_000, degree=10)
    for title, unit, job in (
        ("Random walks", "steps", _walks),
        ("All paths from users", "paths", _enumeration),
        ("Up to 50 paths for each pair", "paths", _sampling),
        ("PGPR's beam search", "users", _beam),
    ):
        # A GPU needs larger batches to fill it.
        scale = 16 if device.type == "cuda" else 1
        jobs = {f"on {device.type}": job(graph.to(device), scale), "the CPU kernels": job(graph, 1)}
        report(title, unit, rates(jobs, repeats=3))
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    try:
        device = pick_device(arguments.device)
    except kgxai.KgxaiError as error:
        raise SystemExit(str(error)) from None
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU: a rehearsal"
    print(f"{card}; {hardware()}")

    began, failed = time.perf_counter(), []
    checks: dict[str, Callable[[], bool]] = {
        "kernel parity": lambda: kernel_parity(device),
        "the three commands": lambda: commands(device, arguments.source),
        "throughput": lambda: throughput(device),
    }
    for name, check in checks.items():
        print(f"\n== {name}", flush=True)
        try:
            passed = check()
        except (Exception, SystemExit):  # GPU time is scarce: learn from the other checks too
            traceback.print_exc()
            passed = False
        if not passed:
            failed.append(name)
    print(f"\nTook {time.perf_counter() - began:.0f} s.")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
