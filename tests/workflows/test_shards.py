"""Sharding, on one real cluster of two workers on loopback."""

import os
import signal
import socket
import sys
import threading
import time
from itertools import islice
from pathlib import Path

import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
import torch

import kgxai
from kgxai.errors import TeacherError, UsageError
from kgxai.workflows.experiments.run import _Elsewhere
from kgxai.workflows.explain import Explaining
from kgxai.workflows.feedback.store import Dislike
from kgxai.workflows.shards import cluster as pool
from kgxai.workflows.shards import connection
from kgxai.workflows.shards.connection import ClusterError
from kgxai.workflows.shards.sharding import Sharding, _Folder, _Setup
from tests.helpers import TINY, run, run_json, write

SHARDS = 8  # of the shop's 300 users


@pytest.fixture(scope="module")
def cluster():
    before = dict(os.environ), signal.getsignal(signal.SIGTERM)
    with kgxai.Cluster("local", workers=2) as cluster:
        yield cluster
        if started := "ray" in sys.modules and sys.modules["ray"].is_initialized():
            folder = Path(sys.modules["ray"].nodes()[0]["RayletSocketName"]).parents[2]
            processes = children()
    if started:
        assert not folder.exists()
        assert soon(lambda: not any(map(alive, processes)))  # a killed worker takes a moment to end
        assert "RAY_AUTH_TOKEN" not in set(os.environ) - set(before[0])
        assert signal.getsignal(signal.SIGTERM) == before[1]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """A batch has 20 users, and a shard two batches."""
    monkeypatch.setattr("kgxai.core.ranking._CELLS", {"cpu": 20 * 400})
    monkeypatch.setattr("kgxai.core.ranking._FEWEST_USERS", 1)


@pytest.fixture
def written(monkeypatch):
    """The numbers of the shards that workers have sent."""
    numbers, store = [], _Folder.write
    monkeypatch.setattr(_Folder, "write", lambda *args: numbers.append(args[1]) or store(*args))
    return numbers


def soon(holds):
    deadline = time.monotonic() + 30
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds()


def children():
    """Return the cluster's processes."""
    own = psutil.Process().children()
    heads = [process for process in own if process.name() in ("gcs_server", "raylet")]
    return [process for head in heads for process in (head, *head.children(recursive=True))]


def alive(process):
    """A worker that has ended is a zombie until the system's first process collects it."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Fragile:
    """A teacher that does `harm` in any other process when it is asked about user row 100."""

    def __init__(self, harm=None):
        self.scores = torch.rand((300, 400), generator=torch.Generator().manual_seed(0))
        self.harm, self.home = harm, os.getpid()

    def score(self, users):
        if self.harm and os.getpid() != self.home and 100 in users:
            self.harm()
        return self.scores[users]


def test_explanations_equal_those_of_one_process(cluster, copied, written):
    first = kgxai.explain("u001", workspace=copied)[0]
    kgxai.scrutinize_pair("u001", first.item, apply=True, hide=True, top=2, workspace=copied)
    options = {"top": 1, "verify": True, "workspace": copied}
    rows = list(kgxai.explain_all(ray=cluster, **options))
    assert rows == list(kgxai.explain_all(**options))
    assert ("u001", first.item) not in {(row.user, row.item) for row in rows}
    assert (len(rows), len(written)) == (300, SHARDS)
    assert not (copied / "shards").exists()


def test_the_private_cluster_keeps_to_loopback_and_has_no_dashboard(cluster, trained):
    kgxai.evaluate("popularity", "shared", users=5, ray=cluster, workspace=trained)
    sockets = [found for process in children() for found in process.net_connections()]
    hosts = {end.ip for found in sockets for end in (found.laddr, found.raddr) if end}
    assert hosts
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    everything = psutil.Process().children()
    assert not [p for p in everything if "dashboard.py" in " ".join(p.cmdline())]


def test_a_cluster_that_is_not_ours_is_never_stopped(cluster, trained):
    options = {"teacher": "popularity", "by": "shared", "users": 5, "workspace": trained}
    found = kgxai.evaluate(ray=cluster, **options)
    with pytest.raises(UsageError, match="connected to a Ray cluster already"):
        kgxai.evaluate(ray="local", **options)
    connection.check_address(address := sys.modules["ray"].get_runtime_context().gcs_address)
    with connection.existing_cluster(address):
        pass
    assert kgxai.evaluate(ray=cluster, **options) == found


def test_an_evaluation_equals_that_of_one_process(cluster, trained, written):
    options = {"users": 42, "ranked_users": 2, "top": 3, "seed": 3, "workspace": trained}
    found = kgxai.evaluate(ray=cluster, with_feedback=True, **options)
    assert found == kgxai.evaluate(with_feedback=True, **options)
    assert found.explainers["kprn"].aio is not None
    assert len(written) == 2


def test_a_scrutiny_equals_that_of_one_process_and_trains_first(cluster, copied, written):
    options = {"users": 100, "repaired_users": 40, "workspace": copied}
    found = kgxai.scrutinize("ease", "similar", ray=cluster, **options)
    assert found == kgxai.scrutinize("ease", "similar", **options)
    assert (len(found.largest_falls), len(written)) == (3, 3 + 2)
    assert found.repairs.repair.success


def test_an_experiment_equals_that_of_one_process(cluster, tmp_path):
    write(tmp_path / "tiny", **TINY)
    write(tmp_path / "more", **TINY | {"interactions": TINY["interactions"].replace("4.5", "1")})
    (plan := tmp_path / "plan.toml").write_text(
        'teachers = ["efm"]\nexplainers = ["ham"]\nseeds = [3, 4]\n'
        '[datasets.plain]\nsource = "tiny"\n[datasets.tuned]\nsource = "more"\ntrials = 2\n'
        "[settings]\nefm = { epochs = 1 }\nham = { epochs = 1 }"
    )
    found = kgxai.experiment(plan, workspace=tmp_path / "a", ray=cluster)
    assert found.tables == kgxai.experiment(plan, workspace=tmp_path / "b").tables
    assert (found.runs, found.reused) == (4, 0)
    assert kgxai.experiment(plan, workspace=tmp_path / "a").reused == 4


def test_an_experiment_refuses_a_worker_that_does_not_see_the_workspace(tmp_path):
    worker = _Elsewhere(tmp_path, tmp_path / "w", "plan", "cpu", tmp_path / "w" / "sign")
    with pytest.raises(ClusterError, match="a disk that all nodes have"):
        worker.open()


def test_a_stopped_run_resumes_from_its_sound_shards_only(cluster, copied, written):
    options = {"teacher": "popularity", "by": "shared", "top": 1, "workspace": copied}

    def stop_after_four_shards():
        assert len(list(islice(kgxai.explain_all(ray=cluster, **options), 130))) == 130
        written.clear()
        return sorted(copied.glob("shards/*/*.parquet"))

    files = stop_after_four_shards()
    assert pd.read_parquet(files[0])["user"].nunique() == 40
    files[1].write_bytes(files[2].read_bytes())
    rows = list(kgxai.explain_all(ray=cluster, **options))
    assert rows == list(kgxai.explain_all(**options))
    kept = {file.name[:5] for file in files} - {"00001"}
    assert sorted(written) == sorted({f"{n:05d}" for n in range(SHARDS)} - kept)

    stop_after_four_shards()
    kgxai.scrutinize_pair(rows[0].user, rows[0].item, apply=True, hide=True, **options)
    assert rows[0] not in list(kgxai.explain_all(ray=cluster, **options))
    assert len(written) == SHARDS


def test_all_that_decides_a_shard_is_in_its_key(cluster, tmp_path, threads):
    workspace = tmp_path / "w"

    def key(teacher="ease", **options):
        sharding = Sharding(cluster)
        models = kgxai.Models(workspace, seed=options.pop("seed", 0))
        Explaining(models, teacher, "random").of_all(sharding=sharding, **options)
        return sharding._folders[0]

    def rebuilt(table, old, new):
        source = write(tmp_path / "data", **TINY | {table: TINY[table].replace(old, new)})
        kgxai.build_graph(source, workspace=workspace, force=True)
        return key()

    keys = [rebuilt("names", "Spy", "Toy"), rebuilt("interactions", "bag  4", "cap  4")]
    keys += [rebuilt("names", "", ""), key(top=3), key(seed=1), key(verify=True)]
    kgxai.train("ease", workspace=workspace, settings={"l2": 3})
    keys.append(key())
    kgxai.distill("popularity", "past", workspace=workspace)
    keys.append(key())
    assert key() == keys[-1]
    threads(torch.get_num_threads() + 1)
    assert len({*keys, key()}) == len(keys) + 1


def test_workers_read_the_graph_and_weights_from_one_copy(cluster, trained, monkeypatch):
    def ask(setup):
        with setup.parcel.opened() as models:
            policy = max(models.teacher("pgpr").parameters(), key=torch.numel)
        store = [array.ctypes.data for array in setup.parcel._arrays if not array.flags.writeable]
        graph = models.graph
        ends = graph.to_dgl().edges(etype=graph.relations[0])[0]
        return lambda _: [t.data_ptr() in store for t in (graph.csr.indices, ends, policy)]

    setups = []
    monkeypatch.setattr("kgxai.workflows.shards.sharding._Setup", lambda *a: setups.append(a))
    kgxai.explain_all(ray=cluster, workspace=trained)
    setup = _Setup(*setups[0])
    dispatch = cluster.map(lambda: ask(setup), torch.device("cpu"))
    dispatch.add("shared", None)
    assert dispatch.finished() == [("shared", [True, True, True])]


def test_a_users_own_teachers_reach_the_workers(cluster, copied, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (code := tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "class Mine:\n"
        "    def score(self, users): return np.sin(np.outer(users + 1, np.arange(400)))\n"
    )
    lists = tmp_path / "recs.csv"
    rows = list(kgxai.recommend_all(teacher="popularity", top=2, workspace=copied))
    pd.DataFrame(map(vars, rows))[["user", "item", "score"]].to_csv(lists, index=False)
    for teacher in (f"{code}:Mine", lists):
        options = {"teacher": teacher, "by": "similar", "top": 1, "workspace": copied}
        assert list(kgxai.explain_all(ray=cluster, **options)) == list(kgxai.explain_all(**options))
    with pytest.raises(UsageError, match=r"<Fragile> cannot be sent .* as a file"):
        kgxai.explain_all(**options | {"teacher": Fragile(threading.Lock()), "ray": cluster})


def test_dislikes_are_estimated_by_the_student_that_was_distilled_last(cluster, copied, tmp_path):
    rows = kgxai.recommend_all(teacher="ease", top=10, workspace=copied).to_frame()
    rows[["user", "item", "score"]].to_csv(lists := tmp_path / "recs.csv", index=False)
    kgxai.distill(lists, "past", workspace=copied)
    kgxai.distill(lists, "ham", workspace=copied, settings={"epochs": 1})
    first = kgxai.explain("u001", by="past", workspace=copied)[0]
    masked = [first.reasons[0].nodes[1]]
    dislike = Dislike(0, "u001", first.item, first.name, "user", 2, masked, False, lists.name, "")
    kgxai.Models(copied).feedback.add([dislike])

    def scores(by):
        return [row.score for row in kgxai.explain("u001", by=by, top=5, workspace=copied)]

    rows = kgxai.explain_all(by="shared", top=5, ray=cluster, workspace=copied)
    assert [row.score for row in rows if row.user == "u001"] == scores("ham") != scores("past")


def test_an_error_in_a_worker_arrives_as_itself(cluster, copied):
    rows = kgxai.explain_all(
        teacher=Fragile(lambda: 1 / 0), by="shared", top=1, ray=cluster, workspace=copied
    )
    with pytest.raises(TeacherError, match="division by zero") as caught:
        list(rows)
    assert type(caught.value) is TeacherError


def test_a_worker_killed_midway_changes_nothing(cluster, copied, tmp_path, caplog, capsys):
    def die_once():
        if not (mark := tmp_path / "died").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    options = {"teacher": Fragile(die_once), "by": "random", "top": 2, "workspace": copied}
    assert list(kgxai.explain_all(ray=cluster, **options)) == list(kgxai.explain_all(**options))
    assert caplog.text.count("A worker died on shard 00002") == 1
    # Ray tells of it too, from a thread. On stdout that would land among the rows.
    out, err = [], []

    def told():
        printed = capsys.readouterr()
        out.append(printed.out)
        err.append(printed.err)
        return "(raylet)" in "".join(out + err)

    assert soon(told)
    assert "".join(out) == ""


def test_a_shard_that_kills_every_worker_is_given_up(cluster, copied, monkeypatch):
    monkeypatch.setattr(pool, "ATTEMPTS", 2)
    teacher = Fragile(lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(ClusterError, match="2 workers died on shard 00002"):
        list(kgxai.explain_all(teacher=teacher, by="shared", top=1, ray=cluster, workspace=copied))
    assert list(copied.glob("shards/*/00000-*.parquet"))


def test_rows_are_written_as_parquet(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("kgxai.workflows.shards.tables._GROUP", 2)
    arguments = "explain", "--user", "u001", "--top", 3, "-w", trained
    assert run_json(*arguments, "--out", tmp_path / "x.parquet")["rows"] == 3
    unused = dict.fromkeys(["aspect", "name", "past_item"])
    assert pq.read_table(tmp_path / "x.parquet").to_pylist() == [
        row | {"reasons": [reason | unused for reason in row["reasons"]]}
        for row in run_json(*arguments)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --ray nowhere", "HOST:PORT"),
        ("evaluate --ray 127.0.0.1:99999", "HOST:PORT"),
        ("scrutinize --ray ray://127.0.0.1:1", "run kgxai on a node"),
        ("explain --all --workers 2", "add --ray"),
        ("explain --all --ray local --workers 0", "workers"),
        ("explain --user u001 --ray local", "add --all"),
        ("scrutinize --user u001 --item i001 --ray local", "needs no cluster"),
    ],
)
def test_bad_options_are_refused_before_the_workspace_is_read(tmp_path, arguments, message):
    result = run(*arguments.split(), "-w", tmp_path)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_an_address_at_which_no_ray_answers_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_SECONDS", 0.1)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        arguments = "evaluate", "--ray", f"127.0.0.1:{own.getsockname()[1]}", "-w", tmp_path
        assert "no Ray cluster answers" in run(*arguments).stderr
        own.listen()
        assert "timed out" in run(*arguments).stderr


def test_without_the_extra_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "find_spec", lambda name: None)
    assert "pip install '.[ray]'" in run("evaluate", "--ray", "local", "-w", tmp_path).stderr
