import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

import kgxai
from kgxai.data.build import build_dataset
from kgxai.errors import WorkspaceError
from kgxai.workflows.workspace import Workspace
from tests.helpers import BRIEF, INTERACTIONS, TINY, run, write


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "source", **TINY)


@pytest.fixture
def tiny(source, tmp_path):
    kgxai.build_graph(source, workspace=tmp_path / "tiny")
    kgxai.distill("pgpr", "kprn", workspace=tmp_path / "tiny", settings=BRIEF)
    return tmp_path / "tiny"


def stored(workspace):
    return {file.stem: file for file in workspace.glob("models/*/*")}


def test_a_stored_graph_comes_back_whole(models, shop):
    built, loaded = build_dataset(shop.source)[0], models.dataset
    assert loaded.fingerprint == built.fingerprint
    assert loaded.graph.mentions.equals(built.graph.mentions)
    assert loaded.tables["test"].equals(built.tables["test"])
    assert (loaded.verb, loaded.graph.node(300)) == ("bought", built.graph.node(300))


def test_models_are_reused_until_their_settings_seed_or_teacher_change(tiny):
    def distill(**arguments):
        return kgxai.distill("pgpr", "kprn", workspace=tiny, **arguments)

    assert distill().reused
    assert distill(settings=BRIEF, seed=0).reused
    assert not distill(seed=1).reused
    assert not distill(settings={"epochs": 2}).reused
    before = distill()
    kgxai.train("transe", workspace=tiny, seed=5)
    after = distill()
    assert not after.reused
    assert (after.settings, after.seed) == (before.settings, 1)
    assert after.fingerprint != before.fingerprint


def test_the_last_distilled_pair_is_the_default(tiny):
    kgxai.distill("transe", "kprn", vanilla=True, workspace=tiny, settings={"epochs": 1})
    result = kgxai.evaluate(workspace=tiny)
    assert (result.teacher.name, next(iter(result.explainers))) == ("transe", "kprn-vanilla")


def test_another_graph_needs_force_and_the_same_graph_keeps_its_models(tiny, source):
    models = stored(tiny)
    kgxai.build_graph(write(source, names="type id name \n item 7 Seven"), workspace=tiny)
    assert stored(tiny) == models
    for other in (
        None,
        write(source, interactions=INTERACTIONS.replace("NA   7    3", "NA   8    3")),
    ):
        with pytest.raises(WorkspaceError, match="add --force"):
            kgxai.build_graph(other, workspace=tiny)
    assert stored(tiny) == models
    kgxai.build_graph(workspace=tiny, force=True)
    assert stored(tiny) == {}
    assert kgxai.Models(tiny).graph.num_users == 300


def test_a_folder_of_other_files_is_never_written_to(tmp_path):
    (tmp_path / "workspace.json").write_text("someone else's")
    with pytest.raises(WorkspaceError, match="not a kgxai workspace"):
        kgxai.build_graph(workspace=tmp_path, force=True)
    assert os.listdir(tmp_path) == ["workspace.json"]
    assert "run `kgxai build-graph` first" in run("scrutinize", "-w", tmp_path / "none").stderr


def test_a_newer_workspace_is_left_alone_even_with_force(tiny):
    (tiny / "workspace.json").write_text(json.dumps({"format": 2}))
    for command in (["explain", "--all"], ["build-graph", "--force"]):
        assert "upgrade kgxai" in run(*command, "-w", tiny).stderr
    assert json.loads((tiny / "workspace.json").read_text()) == {"format": 2}


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + b"?", lambda b: b""]
)
def test_damage_to_any_file_is_named(tiny, damage):
    files = [tiny / "workspace.json", *tiny.glob("graphs/*/*"), *stored(tiny).values()]
    assert len(files) == 10
    for file in files:
        content = file.read_bytes()
        file.write_bytes(damage(content))
        with pytest.raises(WorkspaceError, match="damaged") as error:
            kgxai.explain("ann", workspace=tiny)
        assert file.name in str(error.value)
        file.write_bytes(content)


def test_rebuilding_mends_a_damaged_workspace_and_keeps_its_models(tiny, source):
    for lost in ("workspace.json", "graphs/*/nodes.parquet"):
        next(tiny.glob(lost)).unlink()
        assert "--force" in run("explain", "--all", "-w", tiny).stderr
        kgxai.build_graph(source, workspace=tiny, force=True)
        assert kgxai.distill("pgpr", "kprn", workspace=tiny).reused


def test_a_model_from_another_graph_is_never_used(tiny, trained):
    shutil.copy(stored(trained)["pgpr"], stored(tiny)["pgpr"])
    with pytest.raises(WorkspaceError, match=r"trained on another graph.*delete that file"):
        kgxai.explain("ann", workspace=tiny)


def test_a_model_is_not_stored_if_its_graph_was_replaced_meanwhile(tiny):
    models = kgxai.Models(tiny)
    kgxai.build_graph(workspace=tiny, force=True)
    with pytest.raises(WorkspaceError, match="was replaced while"):
        models.teacher("transe")
    assert stored(tiny) == {}


def test_a_reader_follows_a_rebuild_that_happens_under_it(tiny, monkeypatch):
    read = Workspace._read_graph

    def rebuild_first(self, graph):
        monkeypatch.undo()
        kgxai.build_graph(workspace=tiny, force=True)
        return read(self, graph)

    monkeypatch.setattr(Workspace, "_read_graph", rebuild_first)
    assert kgxai.Models(tiny).graph.num_users == 300


class Killed(BaseException):
    pass


@pytest.mark.parametrize("existing", [True, False])
def test_dying_at_any_change_to_the_folder_leaves_the_old_state_or_the_new(
    tiny, tmp_path, existing
):
    """Writing has no clean-up code, so an exception leaves on disk what SIGKILL would."""
    other = write(tmp_path / "other", interactions=INTERACTIONS + "bob 7 1 train")

    def work(workspace, force):
        kgxai.build_graph(other, workspace=workspace, force=force)
        kgxai.distill("popularity", "kprn", workspace=workspace, settings={"epochs": 1})

    for moment in itertools.count():
        workspace, steps = tmp_path / str(moment), itertools.count()
        if existing:
            shutil.copytree(tiny, workspace)

        def dying(real, steps=steps, moment=moment):
            def call(*arguments, **options):
                if next(steps) == moment:
                    raise Killed
                return real(*arguments, **options)

            return call

        with pytest.MonkeyPatch.context() as patch:
            for name in ("replace", "rmdir"):
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                work(workspace, existing)
                break
            except Killed:
                pass
        if existing and kgxai.Models(workspace).graph.num_users == 2:
            assert kgxai.distill("pgpr", "kprn", workspace=workspace).reused
        work(workspace, existing)
        assert kgxai.explain("bob", workspace=workspace)
    assert moment > 7


def test_two_commands_at_once_train_each_model_once(source, tmp_path):
    kgxai.build_graph(source, workspace=tmp_path / "w")
    command = [sys.executable, "-m", "kgxai", "distill", "--teacher", "pgpr", "--student", "kprn"]
    command += ["--json", "-w", tmp_path / "w", *(f"--set={k}={v}" for k, v in BRIEF.items())]
    both = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for _ in "ab"
    ]
    results, logs = zip(*(process.communicate() for process in both), strict=True)

    assert [process.returncode for process in both] == [0, 0], logs
    assert len({json.loads(result)["fingerprint"] for result in results}) == 1
    assert "".join(logs).count("Trained ") == 3
