"""`kgxai benchmark` does the work that it names and counts it rightly. No test reads a speed."""

import importlib.util
import mmap
import statistics
import sys

import pytest
import torch

import kgxai
from benchmarks.peers import compare
from kgxai.graphs import kernels, random_walks
from kgxai.workflows.benchmark import timing
from kgxai.workflows.benchmark.generated import graph_of_size
from kgxai.workflows.benchmark.jobs import JOBS
from kgxai.workflows.benchmark.subject import Subject
from tests.graphs.reference import Reference, random_graph
from tests.helpers import run, run_json
from tests.pretend_gpu import GPU, KERNELS, PretendGPU

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(Subject, "amount", lambda self, usual: max(4, int(usual) // 200))
    monkeypatch.setattr(timing, "_SETTLE", 0)


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_every_row_runs_on_a_workspace_with_its_stored_models_and_changes_nothing(copied):
    before, threads = files(copied), torch.get_num_threads()
    found = run_json("benchmark", "-w", copied, "--repeats", 3, "--threads", 2, "--threads", 1)
    assert files(copied) == before
    assert torch.get_num_threads() == threads

    rows = {(row["name"], row["threads"]): row for row in found["rows"]}
    assert list(rows) == [(name, count) for name in JOBS for count in (1, 2)]
    stored = {name for (name, _), row in rows.items() if row["model"] == "stored"}
    untrained = {name for (name, _), row in rows.items() if row["model"] == "untrained"}
    assert (stored, untrained) == ({"pgpr", "kprn", "masks"}, {"cafe", "ham", "sam"})
    for name in JOBS:
        one, two = rows[name, 1], rows[name, 2]
        rates = [one["units"] / seconds for seconds in one["seconds"]]
        assert len(rates) == 3
        assert [one["low"], one["median"], one["high"]] == sorted(rates)
        assert one["units"] == two["units"] > 0
        assert (one["speedup"], two["speedup"]) == (None, two["median"] / statistics.median(rates))


def test_a_stored_model_has_its_own_weights_unless_its_embeddings_are_gone(copied, models):
    mine = Subject.of_workspace(copied, CPU).model("pgpr").model
    torch.testing.assert_close(mine.state_dict(), models.teacher("pgpr").state_dict())
    next(copied.glob("models/*/transe.*")).unlink()
    assert Subject.of_workspace(copied, CPU).model("pgpr").record is None


def test_a_generated_graph_gives_a_table_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    only = "--only", "ham,walks", "--only", "masks"
    shown = run("benchmark", "--edges", 6000, "--repeats", 1, *only, "--plot", "a/$x$.svg").stdout
    assert "Generated graph: 202 users, 101 items" in shown
    assert "ham: 4 users to 101 items over 101 aspects (untrained model)" in shown
    assert "sampling" not in shown
    assert "ham (untrained)" in (tmp_path / "a/$x$.svg").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_generated_graph_has_the_edges_asked_for_and_hubs():
    graph = graph_of_size(120_000)
    assert len(graph.csr.indices) / 2 == pytest.approx(120_000, rel=0.02)
    buyers = graph.edges(graph.relations[0]).tail.bincount()
    assert buyers.max() > 20 * buyers.median()


def test_steps_end_at_dead_ends_and_paths_are_those_of_the_reference():
    subject = Subject(graph := random_graph(0))
    work = JOBS["walks"](subject)
    walks = [random_walks(graph, work.inputs["starts"], m)[:, 1:] for m in graph.metapaths]
    assert work.run() == sum(n >= 0 for w in walks for n in w.flatten().tolist())
    assert work.run() < sum(w.numel() for w in walks)
    reference, users = Reference(graph), range(graph.num_users)
    paths = sum(len(reference.starting_at(u, m)) for u in users for m in graph.metapaths)
    assert JOBS["enumeration"](subject).run() == paths


def test_the_first_call_is_kept_apart_and_jobs_take_turns(monkeypatch):
    clock, calls = [0.0], []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])

    def job():
        clock[0] += 100 if len(calls) == 1 else 2
        return 10

    found = timing.rounds({"a": job, "b": job}, 2, calls.append)
    assert calls == ["a", "b"] * 3
    assert (found["a"].first, found["a"].rates) == (100, [5, 5])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_peak_counts_freed_memory_until_it_is_reset():
    timing.reset_peaks()
    before = timing.peak_memory()
    with mmap.mmap(-1, 2**28) as memory:  # the allocator might keep a freed block
        memory[::4096] = bytes(2**16)
    assert timing.peak_memory() > before + 2**27
    timing.reset_peaks()
    assert timing.peak_memory() < before + 2**27


def test_a_model_that_does_not_fit_is_skipped_with_the_reason(monkeypatch):
    monkeypatch.setattr("kgxai.workflows.benchmark.subject.free_memory", lambda: 400_000)
    found = kgxai.benchmark(["walks", "cafe"], edges=6000, repeats=1)
    assert [row.name for row in found.rows] == ["walks"]
    assert "GB are free" in found.skipped["cafe"]
    with pytest.raises(kgxai.KgxaiError, match=r"1,000,000,000 edges needs about 50.0 GB"):
        kgxai.benchmark(edges=10**9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--only walk", "unknown row 'walk'; choose from cafe"),
        ("--repeats 0", "`repeats` must be at least 1"),
        ("--threads 0", "`threads` must be between 1 and"),
        ("--edges 5", "at least 1,000"),
        ("--edges 99999999999", "at most 1,073,741,823 edges"),
        ("--edges 5000 -w mine", "reads no workspace"),
        ("--plot rates.txt", "must end in .png, .svg or .pdf"),
        ("--plot .", "it is a folder"),
        ("", "holds no graph"),
    ],
)
def test_bad_input_is_refused(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run("benchmark", *arguments.split())
    assert result.exit_code
    assert message in result.output
    assert not list(tmp_path.iterdir())


def test_a_plot_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(kgxai.KgxaiError, match=r"pip install '\.\[bench\]'"):
        kgxai.benchmark(plot="rates.png")


def test_no_row_mixes_devices(monkeypatch):
    fork_rng = torch.random.fork_rng
    monkeypatch.setattr(torch.random, "fork_rng", lambda devices: fork_rng([]))
    monkeypatch.setattr(kernels, "for_device", {GPU: KERNELS}.get)
    with PretendGPU():
        subject = Subject.of_size(3000, GPU)
        assert all(job(subject).run() > 0 for job in JOBS.values())


@pytest.mark.parametrize("name", ["walks", "enumeration", "pairs", "kprn", "ham", "efm"])
def test_each_peer_does_the_same_work(name, monkeypatch, capsys):
    """`compare` stops if a peer finds other counts or scores."""
    for limit in ("steps_by_reading", "paths_by_writing", "units_by_multiplying"):
        monkeypatch.setattr(f"benchmarks.limits.{limit}", lambda *sizes: lambda: 1)
    compare(name, Subject.of_size(1500, CPU), [1], repeats=1)
    assert "x as fast" in capsys.readouterr().out
