import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgxai.graphs.beam import Actions, ActionSpace, action_dots, beam_search
from tests.graphs.reference import (
    Reference,
    generator,
    random_blocked,
    random_graph,
    random_pruning,
)


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 3, 50]),
    st.sampled_from([(1, 1, 1), (3, 2, 1), (50, 50, 50)]),
    st.booleans(),
)
def test_pruning_and_the_beam_agree_with_a_plain_search(seed, limit, widths, remove):
    graph = random_graph(seed, items=9)
    pruning = random_pruning(graph, seed, limit, remove)
    vectors, blocked = pruning.embeddings, random_blocked(graph, 5, seed, seed % 3)

    def policy(paths, actions):
        return action_dots(vectors[paths.nodes[:, 0]], vectors, actions)

    paths, log_p = beam_search(
        ActionSpace(graph, pruning), policy, torch.arange(5), widths, blocked=blocked
    )
    reference = Reference(graph)
    for user in range(5):
        nodes, expected = reference.beam(
            user,
            widths,
            pruning,
            lambda u, n: float(vectors[u] @ vectors[n]),
            blocked[user].tolist(),
        )
        assert list(map(tuple, paths.nodes[paths.queries == user].tolist())) == nodes
        assert log_p[paths.queries == user].tolist() == pytest.approx(expected, abs=1e-4)


def test_action_logits_match_a_gather_in_values_and_gradients():
    rng = generator(0)
    queries = torch.randn(7, 13, generator=rng, requires_grad=True)
    embeddings, weights = torch.randn(20, 13, generator=rng), torch.randn(7, 9, generator=rng)
    nodes = torch.randint(-1, 20, (7, 9), generator=rng, dtype=torch.int32)

    fast = action_dots(queries, embeddings, Actions(nodes, nodes))
    plain = (embeddings[nodes] * queries[:, None]).sum(2) * (nodes >= 0)

    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, queries, weights)[0] for x in (fast, plain))
    )
