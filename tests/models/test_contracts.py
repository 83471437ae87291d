"""What every model in the registry promises."""

import shutil

import pytest
import torch

import kgxai
from kgxai.core.protocols import Explainer, Maskable, Recommender
from kgxai.graphs import ITEM, Mask
from kgxai.workflows.registry import EXPLAINERS, TEACHERS, VANILLA, entry_of

USERS = torch.tensor([7, 0, 200, 7, 299])


@pytest.fixture(scope="module")
def models(trained, tmp_path_factory):
    workspace = shutil.copytree(trained, tmp_path_factory.mktemp("all") / "workspace")
    for name in EXPLAINERS:
        if name.endswith(VANILLA):
            kgxai.train(name, workspace=workspace, settings={"epochs": 1})
    return kgxai.Models(workspace, device="cpu")


@pytest.fixture
def model(request, models):
    name = request.param
    return models.teacher(name) if name in TEACHERS else models.explainer(name, "pgpr")


def every(ability):
    names = [n for n in (*TEACHERS, *EXPLAINERS) if issubclass(entry_of(n).model_class, ability)]
    return pytest.mark.parametrize("model", names, indirect=True)


@every(object)
def test_a_users_scores_repeat_and_do_not_depend_on_the_batch(model, models):
    assert isinstance(model, Recommender)
    scores = model.score(USERS)
    assert scores.shape == (5, models.graph.num_items)
    assert torch.equal(scores, model.score(USERS))
    torch.testing.assert_close(scores[2:3], model.score(USERS[2:3]))


@every(Explainer)
def test_every_reason_is_a_real_path_from_the_user_to_the_item(model, models):
    graph = models.graph
    users = torch.arange(0, 300, 15)
    scores = models.teacher("pgpr").score(users).masked_fill(models.dataset.seen(users), -torch.inf)
    users, items = users.repeat_interleave(10), scores.topk(10).indices.flatten()
    reasons, exported = model.explain(users, items, 5), graph.to_networkx()

    assert reasons.present[:, 0].float().mean() > 0.8
    assert (reasons.weights.diff() <= 0).all()
    assert (reasons.weights.sum(1) <= 1 + 1e-5).all()
    for pair, place in reasons.present.nonzero().tolist():
        nodes = [n for n in reasons.nodes[pair, place].tolist() if n >= 0]
        metapath = tuple(graph.relations[r] for r in reasons.relations[pair, place] if r >= 0)
        keys = [(node.type, node.id) for node in map(graph.node, nodes)]
        assert (nodes[0], nodes[-1]) == (users[pair], items[pair] + graph.start[ITEM])
        assert len(set(nodes)) == len(nodes)
        assert metapath in graph.metapaths
        assert all(map(exported.has_edge, keys, keys[1:], [r.name for r in metapath]))
    assert model.explain(users[:0], items[:0], 3).nodes.shape == (0, 3, 4)


@every(Maskable)
def test_an_empty_mask_changes_no_score(model):
    nothing = Mask.of(USERS, USERS, torch.full((5, 2), -1))
    assert torch.equal(model.masked(nothing).score(USERS), model.score(USERS))
