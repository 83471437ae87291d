import pytest
import torch
from torch import tensor

from kgxai.core.aspects import attention, quality
from kgxai.core.runtime import seeded
from kgxai.graphs import ASPECT, Mask
from kgxai.teachers import a2cf
from kgxai.teachers.a2cf import A2CF, A2CFSettings
from kgxai.teachers.efm import EFM, EFMSettings, ratings
from kgxai.teachers.filler import CellNetwork
from kgxai.workflows.accuracy import validation_ndcg
from tests.helpers import aspect_graph

ONE = tensor([0])


@pytest.fixture
def graph(tmp_path):
    return aspect_graph(tmp_path, [("u", "i", "a", 1), ("u", "j", "b", 1), ("u", "j", "c", 1)])


def test_attention_grows_with_mentions_and_quality_with_their_sentiment(tmp_path):
    signs = {"a": [-1], "b": [1, -1], "c": [1, 1, -1], "d": [1, 1]}
    mentions = [("u", "i", aspect, sign) for aspect in signs for sign in signs[aspect]]
    graph = aspect_graph(tmp_path, [*mentions, ("v", "j", "e", 1)])
    assert attention(graph).dense()[0].tolist() == pytest.approx(
        [2.848469, 4.046377, 4.620593, 4.046377, 0]
    )
    assert quality(graph).dense()[0].tolist() == pytest.approx([2.075766, 3, 3.924234, 4.523188, 0])


@pytest.mark.parametrize(
    ("given", "expected"), [([1, 4.5], [1, 4.5]), ([-10, 90], [1, 5]), ([0, 0], [5, 5])]
)
def test_ratings_on_any_scale_become_positive_targets(tmp_path, given, expected):
    rated = dict(zip([("u", "i"), ("u", "j")], given, strict=True))
    assert ratings(aspect_graph(tmp_path, [("u", "i", "a", 1)], rated)).values.tolist() == expected


def test_efm_scores_explains_and_masks_a_worked_example(graph):
    model = EFM(graph, EFMSettings(explicit=3, latent=1, cared=2, alpha=0.85))
    # X̃ = (4, 3, 1); Ỹ has the rows (5, 2, 1) and (2, 4, 5); the latent factor makes Ã = (4, 5).
    model.aspects, model.users = torch.eye(3), tensor([[4.0, 3, 1, 1]])
    model.items = tensor([[5.0, 2, 1, -23], [2, 4, 5, -20]])
    assert model.score(ONE)[0].tolist() == pytest.approx([2.81, 2.45], abs=1e-5)

    reasons = model.explain(tensor([0, 0]), tensor([0, 1]), 3)
    a = graph.start[ASPECT]
    assert reasons.nodes.tolist() == [[a, a + 1, -1], [a + 1, a, -1]]  # the third is not cared for
    masked = model.masked(Mask.of(ONE, ONE, reasons.interior[:1, 0]))
    assert masked.score(ONE)[0].tolist() == pytest.approx([1.11, 2.45], abs=1e-5)


@pytest.mark.parametrize("unseen", [0, 0.3])
def test_efms_sparse_update_equals_the_dense_one(models, unseen):
    graph, weight, l2 = models.graph, 2.0, 0.1
    settings = EFMSettings(
        explicit=4,
        latent=3,
        aspect_weight=weight,
        l2=l2,
        unseen_items=unseen,
        unseen_aspects=unseen,
    )
    with seeded(0, models.device):
        model = EFM(graph, settings)
    tables = ratings(graph), attention(graph), quality(graph)
    a, x, y = (table.dense() for table in tables)
    (u1, h1), (u2, h2), v = model.users.split(4, 1), model.items.split(4, 1), model.aspects

    def fitted(table, product):
        return product * torch.where(table > 0, 1, unseen)

    def count(*tables):
        return sum((table > 0).sum(1, keepdim=True) for table in tables)

    a_, x_, y_ = fitted(a, u1 @ u2.T + h1 @ h2.T), fitted(x, u1 @ v.T), fitted(y, u2 @ v.T)
    updates = [
        (u1, a @ u2 + weight * x @ v, a_ @ u2 + weight * x_ @ v, count(a, x)),
        (h1, a @ h2, a_ @ h2, count(a)),
        (u2, a.T @ u1 + weight * y @ v, a_.T @ u1 + weight * y_ @ v, count(a.T, y)),
        (h2, a.T @ h1, a_.T @ h1, count(a.T)),
        (v, weight * (x.T @ u1 + y.T @ u2), weight * (x_.T @ u1 + y_.T @ u2), count(x.T, y.T)),
    ]
    expected = [f * (up / (down + l2 * n * f + 1e-9)).sqrt() for f, up, down, n in updates]
    model.update(*tables)
    found = [*model.users.split(4, 1), *model.items.split(4, 1), model.aspects]
    torch.testing.assert_close(found, expected)


def test_a2cf_weighs_aspects_by_softmax_and_a_mask_does_not_renormalise(graph):
    with seeded(0, graph.device):
        model = A2CF(graph, A2CFSettings(dim=3, epsilon=8))
    model.filler.attention = lambda users: tensor([[4.0, 3, 1]])
    model.filler.quality = lambda: tensor([[5.0, 4, 4], [1, 1, 1]])
    model.scorer.aspects.data = torch.eye(3)  # so that v = λ

    def score(weights):
        mlp = model.scorer.out(model.scorer.first(tensor(weights)).relu())
        return (model.filler.users[0] @ model.filler.items[0] + mlp).item()

    weights, reasons = [0.665241, 0.244728, 0.090031], model.explain(ONE, ONE, 3)
    assert reasons.weights[0].tolist() == pytest.approx(weights, abs=1e-6)
    assert model.score(ONE)[0, 0].item() == pytest.approx(score(weights), abs=1e-6)
    masked = model.masked(Mask.of(ONE, ONE, reasons.interior[:, 0])).score(ONE)[0, 0].item()
    assert masked == pytest.approx(score([0, *weights[1:]]), abs=1e-6)
    assert masked != pytest.approx(score(weights), abs=1e-4)


def test_a2cf_fills_cells_with_the_residual_network_and_keeps_observed_ones(zoo):
    network, (row, aspect) = CellNetwork(4), torch.randn(2, 4)
    first = torch.cat([row, aspect])
    weight = torch.cat([network.of_row.weight, network.of_aspect.weight], 1)
    second = first + (weight @ first + network.of_row.bias).relu()
    torch.testing.assert_close(network(row, aspect), 1 + 4 * (2 * network.out(second)[0]).sigmoid())

    observed, filled = quality(zoo.graph).dense(), zoo.teacher("a2cf").filler.quality()
    assert torch.equal(filled[observed > 0], observed[observed > 0])
    assert filled.min() >= 1


def test_a2cfs_chunks_change_memory_and_not_scores(zoo, monkeypatch):
    model, users = zoo.teacher("a2cf"), torch.arange(7)
    whole = model.score(users)
    monkeypatch.setitem(a2cf._CELLS, "cpu", 1500)
    torch.testing.assert_close(model.score(users), whole)


@pytest.mark.parametrize("name", ["efm", "a2cf", "cafe"])
def test_a_teacher_finds_the_planted_tastes_that_popularity_misses(zoo, name):
    rate = validation_ndcg(zoo.dataset)
    assert rate(zoo.teacher(name)) > 5 * rate(zoo.teacher("popularity"))
