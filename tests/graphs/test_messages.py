"""DGL's operations, those over the CSR that CUDA uses, and dense tables: values and gradients."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgxai.graphs.messages import CSREngine, DGLEngine, Links
from tests.graphs.reference import TAGGED, generator, random_graph


class DenseEngine:
    def __init__(self, links):
        self.links, self.edges = links, (links.heads, links.tails)

    def dot(self, of_heads, of_tails):
        return (of_heads @ of_tails.T)[self.edges]

    def softmax(self, logits, at):
        table = logits.new_full(self.links.shape, -1e9).index_put(self.edges, logits)
        return table.softmax(1 if at == "head" else 0)[self.edges]

    def send(self, vectors, weights, to):
        table = self.links.dense(weights)
        return (table if to == "head" else table.T) @ vectors


@pytest.mark.parametrize("engine", [DGLEngine, CSREngine])
@given(seed=st.integers(0, 999), at=st.sampled_from(["head", "tail"]), dim=st.sampled_from([1, 37]))
def test_an_engine_equals_dense_tables(engine, seed, at, dim):
    graph = random_graph(seed, items=9, tags=6)
    links = Links.of(graph, TAGGED, torch.zeros(len(graph.edges(TAGGED).head)))
    links = links.take(torch.tensor([0, 8, 3, 3, 5, 1]))

    def results(engine):
        rng = generator(seed)
        heads, tails = (torch.randn(n, dim, generator=rng, requires_grad=True) for n in links.shape)
        weights = engine.softmax(engine.dot(heads, tails), at)
        sent = engine.send(tails, weights, "head"), engine.send(heads, weights, "tail")
        loss = sum((part * torch.randn(part.shape, generator=rng)).sum() for part in sent)
        return weights, *sent, *torch.autograd.grad(loss, (heads, tails))

    found, expected = results(engine(links)), results(DenseEngine(links))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_values_stay_with_their_edges_and_a_batch_may_have_none():
    graph = random_graph(3)
    edges = graph.edges(TAGGED)
    links = Links.of(graph, TAGGED, 1.0 + 10 * edges.head + edges.tail)
    rows = torch.tensor([4, 0, 4])
    table = links.take(rows).dense()
    assert torch.equal(table, (table > 0) * (1.0 + 10 * rows[:, None] + torch.arange(3)))
    assert table.count_nonzero() == links.degrees("head")[rows].sum() > 0

    empty = links.take((links.degrees("head") == 0).nonzero()[:1, 0])
    weights = empty.softmax(empty.dot(torch.ones(1, 2), torch.ones(3, 2)), "head")
    assert empty.send(torch.ones(3, 2), weights, "head").tolist() == [[0, 0]]
