"""Without a GPU, a pretended one still shows a tensor that is made on the wrong device."""

from itertools import islice

import pytest
import torch

import kgxai
from benchmarks.gpu_check import PAIRINGS
from benchmarks.text_parity import untrained_models
from kgxai.core import training
from kgxai.graphs import kernels
from kgxai.text.models.guided import Cue
from kgxai.text.pretrained import load_pretrained
from kgxai.workflows.registry import TEXT_TRAINABLE
from tests.pretend_gpu import GPU, KERNELS, PretendGPU
from tests.text.tiny import WORDS, planted_tables, planted_workspace


@pytest.fixture
def shop_workspace(tmp_path):
    kgxai.build_graph(workspace=tmp_path / "shop")
    return tmp_path / "shop"


@pytest.fixture
def gpu(monkeypatch):
    fork_rng, run_epochs = torch.random.fork_rng, training.run_epochs

    def one_epoch(name, model, settings, *rest):
        return run_epochs(name, model, settings.model_copy(update={"epochs": 1}), *rest)

    def two_steps(name, model, settings, losses, *rest):
        return training.train_loop(name, model, settings, lambda: islice(losses(), 2), *rest)

    monkeypatch.setattr(training, "run_epochs", one_epoch)
    for module in ("students.kprn", "teachers.pgpr", "teachers.cafe"):
        monkeypatch.setattr(f"kgxai.{module}.train_loop", two_steps)
    monkeypatch.setattr("kgxai.workflows.models.pick_device", lambda name: GPU)
    monkeypatch.setattr(torch.random, "fork_rng", lambda devices: fork_rng([]))
    monkeypatch.setattr(kernels, "for_device", {GPU: KERNELS}.get)
    with PretendGPU():
        yield


def test_the_pretended_gpu_refuses_what_cuda_refuses(gpu):
    here, there = torch.arange(3), torch.arange(3, device=GPU)
    assert (there[here] + 1).device == GPU
    assert (there.cpu() + here).tolist() == [0, 2, 4]
    for fault in (lambda: here + there, lambda: here[there], there[1:].numpy):
        with pytest.raises(AssertionError):
            fault()


@pytest.mark.parametrize("teacher", PAIRINGS)
def test_training_explaining_and_repair_stay_on_the_device(shop_workspace, gpu, teacher):
    explainers, where = PAIRINGS[teacher], {"workspace": shop_workspace}
    figures = kgxai.evaluate(teacher, explainers, users=10, ranked_users=1, **where)
    assert set(explainers) <= set(figures.explainers)

    where |= {"teacher": teacher, "by": explainers[0]}
    first = kgxai.explain("u001", top=1, verify=True, **where)[0]
    kgxai.scrutinize_pair("u001", first.item, top=3, scope="user", hide=True, apply=True, **where)
    assert kgxai.explain("u001", top=1, **where)[0].item != first.item
    assert kgxai.scrutinize(users=5, repaired_users=2, **where).cases > 0


def test_a_model_on_the_cpu_gets_its_users_and_its_mask_there(shop_workspace, gpu):
    class Counting:
        """Every item scores the number of the user's hidden nodes."""

        def __init__(self, mask=None):
            self.mask = mask

        def score(self, users):
            hidden = (self.mask.blocked(users) >= 0).sum(1) if self.mask else 0 * users
            return hidden[:, None] + torch.arange(400.0)

        def masked(self, mask):
            return Counting(mask)

    teacher = kgxai.Models(shop_workspace).teacher(Counting())
    users, blocked = torch.tensor([4], device=GPU), torch.tensor([[310, 311]], device=GPU)
    assert teacher.score(users, blocked)[0, 0] == 2


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    return untrained_models(tmp_path_factory.mktemp("pretrained"), WORDS)


@pytest.fixture
def planted(tmp_path):
    return planted_workspace(tmp_path / "planted", planted_tables(users=20))


@pytest.mark.parametrize("name", TEXT_TRAINABLE)
def test_text_models_stay_on_the_device(pretrained, planted, gpu, monkeypatch, name):
    def load(*arguments):
        with torch.overrides._pop_mode_temporarily():  # it would hide transformers' meta device
            return load_pretrained(*arguments)

    for module in ("concepts.encoder", "models.pepler"):
        monkeypatch.setattr(f"kgxai.text.{module}.quick_dtype", lambda device: torch.float32)
        monkeypatch.setattr(f"kgxai.text.{module}.load_pretrained", load)
    monkeypatch.setattr("kgxai.workflows.text.concepts.pick_device", lambda name: GPU)
    bert, gpt = pretrained
    if name.startswith("ceer"):
        levels = "bottleneck" if name == "ceer" else "vae"
        kgxai.concepts(workspace=planted, settings={"encoder": bert, "steps": 2, "levels": levels})
    own = {"pepler": {"base": gpt}, "rgcl": {"encoder": bert}}.get(name, {})
    kgxai.train(
        name, workspace=planted, settings={} if name == "biased-mean" else {"epochs": 1, **own}
    )
    if name == "ceer-guided":
        row = torch.tensor([0], device=GPU)
        writer = kgxai.Models(planted).obtain(name).model
        assert writer.write_about(row, row, [Cue("price", "price", 1)], attempt=1)[0]
    else:
        assert kgxai.evaluate(name, workspace=planted).text.rmse < 3
