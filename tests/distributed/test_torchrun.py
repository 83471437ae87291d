"""Two real ranks on loopback, against one process."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import kgxai
from kgxai.__main__ import run
from kgxai.core.distributed import own_gpu
from kgxai.errors import UsageError
from kgxai.workflows.formats import ModelRecord
from tests.distributed.program import FORMS, Teacher, distil
from tests.helpers import TINY, write


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    where = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    with subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *where, "-m", *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as launcher:
        try:
            printed, logged = launcher.communicate(timeout=300)
        finally:
            launcher.terminate()  # unlike a kill, this lets it end its ranks
    assert launcher.returncode == 0, logged
    return printed, logged


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    kgxai.build_graph(workspace=folder / "shop")
    kgxai.build_graph(write(folder / "tiny", **TINY), workspace=folder / "other")
    for name in ("alone", "one", "command"):
        shutil.copytree(folder / "shop", folder / name)
    return folder


@pytest.fixture(scope="module")
def launch(folder):
    command = "distill --teacher ease --student sam --set epochs=2 --device cpu --json"
    return torchrun("tests.distributed.program", folder, *command.split(), "-w", folder / "command")


@pytest.fixture(scope="module")
def seen(folder, launch):
    return [json.loads((folder / f"seen.{rank}").read_text()) for rank in range(2)]


@pytest.mark.parametrize("form", FORMS)
def test_ranks_end_with_equal_weights_and_the_one_process_quality(folder, seen, form):
    first, second = (load_file(folder / f"{form}.{rank}") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)

    alone, tensors = distil(form, folder / "one", Teacher())
    wanted, found = ({k: v for k, v in t.items() if "grad." in k} for t in (tensors, first))
    largest = max(gradient.abs().max().item() for gradient in wanted.values())
    torch.testing.assert_close(found, wanted, rtol=0, atol=1e-4 * largest)
    together = seen[0][form]["training"]
    assert together["best"] == pytest.approx(alone["training"]["best"], rel=0.01)
    assert (together["ranks"], alone["training"]["ranks"]) == (2, 1)


def test_each_rank_asks_the_teacher_about_half_of_the_users(seen):
    for rank in seen:
        assert rank["kprn"]["asked"][-1] == rank["ham"]["asked"][-1] == 150


def test_reuse_is_decided_once_for_all(seen):
    assert seen[0]["reused"] == seen[1]["reused"]
    assert seen[0]["reused"]["reused"]
    assert seen[0]["reused"]["fingerprint"] == seen[0]["ham"]["fingerprint"]


def test_a_closed_form_is_fitted_by_rank_0_and_all_get_the_result(seen):
    assert seen[0]["past"] == seen[1]["past"]
    assert seen[1]["past"]["training"]["ranks"] == 1


def test_a_plain_call_on_one_rank_waits_for_no_other(seen):
    assert seen[1]["alone"]["training"]["ranks"] == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("graph", "the ranks differ in their graph"),
        ("seed", "the ranks differ in their seed: 0 on rank 0 and 1 on rank 1"),
        ("teacher", "is not the one that rank 0 has"),
        ("scoring", "no room for scores"),
        ("backward", "division by zero"),
    ],
)
def test_a_fault_on_one_rank_ends_both_with_its_cause_and_stores_nothing(seen, fault, cause):
    for rank in seen:
        assert cause in rank["errors"][fault]
        assert rank["unchanged"]


def test_the_command_trains_the_missing_teacher_once_and_prints_one_document(folder, launch):
    printed, logged = launch
    assert logged.count("Ranks cannot share ease, so rank 0 trains it") == 1
    assert logged.count("The 2 ranks ended with equal weights.") == 1
    result = json.loads(printed)
    again = kgxai.distill("ease", "sam", workspace=folder / "command")
    assert (again.reused, again.fingerprint) == (True, result["fingerprint"])
    assert again.training.ranks == 2


@pytest.mark.parametrize(("rank", "runs"), [("0", True), ("1", False)])
def test_another_command_under_torchrun_runs_once(tmp_path, monkeypatch, rank, runs):
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": "2", "RANK": rank}.items():
        monkeypatch.setenv(name, value)
    source = write(tmp_path / "tiny", **TINY)
    monkeypatch.setattr(sys, "argv", ["", "build-graph", str(source), "-w", str(tmp_path / "w")])
    with suppress(SystemExit):
        run()
    assert (tmp_path / "w").exists() == runs


def test_distributed_without_torchrun_names_the_fix(folder, monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(UsageError, match="start the program with torchrun"):
        kgxai.distill("ease", workspace=folder / "one", distributed=True)


def test_a_rank_without_a_gpu_of_its_own_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert own_gpu() == 1
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(UsageError, match="use --nproc-per-node 2"):
        own_gpu()


def test_a_record_that_names_no_ranks_was_trained_by_one(folder):
    record = kgxai.Models(folder / "one").obtain("ease").record
    stored = record.model_dump(exclude={"training": {"ranks"}})
    assert "ranks" not in stored["training"]
    assert ModelRecord.model_validate(stored).training.ranks == 1
