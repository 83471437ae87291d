import pytest
import torch
from torch.nn.functional import gelu

from kgxai.graphs import messages
from kgxai.text.models.rgcl import (
    MOST_CLASSES,
    RGCL,
    Convolution,
    RGCLSettings,
    rating_classes,
    whiten,
)
from kgxai.workflows.models import Models
from kgxai.workflows.text.inputs import TextInputs
from tests.text.planted_answers import assert_learned, assert_restored


def test_rgcl_learns_the_planted_ratings_and_loads_without_its_encoder(
    planted, encoder, monkeypatch
):
    settings = RGCLSettings(encoder=encoder, dim=16, epochs=40)
    model = Models(planted, device="cpu").obtain("rgcl", settings={"rgcl": settings}).model
    assert_learned(model)
    assert model.reviews.any()
    monkeypatch.setattr(TextInputs, "review_vectors", lambda *_: pytest.fail("read the reviews"))
    assert_restored(planted, "rgcl", model)


@pytest.mark.parametrize("engine", [messages.DGLEngine, messages.CSREngine])
def test_the_layer_agrees_with_a_dense_reference(engine, monkeypatch):
    monkeypatch.setattr(messages, "DGLEngine", engine)
    torch.manual_seed(0)
    table = torch.randint(-2, 3, (7, 5))  # the class of each edge, or below 0 where there is none
    table[6] = table[:, 4] = -1
    there, dense = table >= 0, torch.randn(7, 5, 4)
    ends = there.nonzero()[torch.randperm(int(there.sum()))].unbind(1)
    layer = Convolution(ends, (7, 5), table[ends], 4).eval()

    norms, total = (there.sum(1, keepdim=True) * there.sum(0)).clamp(min=1).rsqrt(), 0
    for r in range(3):
        nodes, weights = layer.nodes.view(3, 5, 4)[r], layer.reviews.view(3, 4, 4)[r]
        a, b = ((dense @ g[r]).sigmoid()[..., None] for g in (layer.node_gates, layer.review_gates))
        total += (((table == r) * norms)[..., None] * (a * nodes + b * (dense @ weights))).sum(1)
    expected, found = layer.output(gelu(total)), layer(dense[ends], 0.7)

    assert torch.allclose(found, expected, atol=1e-5)
    gradients = (
        torch.autograd.grad(y.square().sum(), layer.parameters()) for y in (found, expected)
    )
    assert all(torch.allclose(*both, atol=1e-4) for both in zip(*gradients, strict=True))


def test_no_held_out_edge_carries_a_message(planted):
    corpus = Models(planted, device="cpu").text.corpus
    train, valid, items = corpus.train, corpus.valid, corpus.graph.num_items
    model = RGCL(corpus, RGCLSettings(dim=4, epochs=1), lambda _: torch.randn(len(train), 8))
    model.fit()
    assert len(valid)
    for user in valid.users.unique():
        (gradient,) = torch.autograd.grad(model.nodes()[0][user].sum(), model.to_users.nodes)
        heard = gradient.view(-1, items, 4).any(2).any(0).nonzero()[:, 0]
        assert heard.tolist() == sorted(train.items[train.users == user].tolist())
    links = model.to_items.from_nodes
    sent = torch.stack([links.tails % corpus.graph.num_users, links.heads], 1)
    assert sorted(sent.tolist()) == sorted(torch.stack([train.users, train.items], 1).tolist())


def test_whitening_evens_out_the_axes_and_leaves_missing_reviews_at_zero():
    vectors = torch.tensor([[15.0, 5, 5], [-5, 5, 5], [5, 6, 5], [5, 4, 5], [0, 0, 0]])
    white = whiten(vectors, 4)
    expected = torch.block_diag(*[torch.tensor([[1.0, -1], [-1, 1]])] * 2, torch.zeros(1, 1))
    assert torch.allclose(white @ white.T, expected, atol=1e-5)
    assert not whiten(torch.zeros(3, 5), 4).any()
    assert not whiten(torch.ones(3, 5), 4).any()


def test_many_distinct_ratings_share_classes():
    classes, values = rating_classes(ratings := torch.linspace(0, 100, 500))
    assert len(values) == MOST_CLASSES
    assert (values[classes] - ratings).abs().max() < 5.1
