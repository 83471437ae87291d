from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgxai.errors import UsageError
from kgxai.graphs import ITEM
from kgxai.graphs.beam import STAY, Actions, ActionSpace, action_dots, beam_search
from kgxai.graphs.shared_beam import shared_beam_search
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


def twin_searches(seed, limit, dim=3):
    """Return a space, and one policy in both forms. It reads all of a path, and makes many ties."""
    graph, rng = random_graph(seed, items=9), generator(seed)
    space = ActionSpace(graph, random_pruning(graph, seed, limit, True, dim))
    size = graph.num_nodes + len(graph.relations) + 1, dim + 1 + len(graph.relations)
    table = torch.randint(-1, 2, size, generator=rng).float()

    def aims(paths):
        return table[torch.cat([paths.nodes, paths.relations - STAY + graph.num_nodes], 1)].sum(1)

    def policy(paths, actions):
        vectors, biases = aims(paths).tensor_split([dim], 1)
        dots = (space.pruning.embeddings[actions.nodes] * vectors[:, None]).sum(2)
        return dots + biases.gather(1, actions.relations.long() - STAY)

    return space, aims, policy


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 3, 50]),
    st.sampled_from([(1, 1, 1), (3, 2, 1), (50, 50, 50)]),
    st.sampled_from([3, 16, 37]),
)
def test_searches_that_share_their_paths_find_what_each_finds_alone(seed, limit, widths, dim):
    space, aims, policy = twin_searches(seed, limit, dim)
    users = torch.randint(5, (12,), generator=generator(seed))
    goals = torch.randint(9, (12,), generator=generator(seed + 1))
    blocked = random_blocked(space.graph, 12, seed, seed % 3)
    expected, log_p = beam_search(space, policy, users, widths, blocked=blocked)

    found = shared_beam_search(space, aims, users, widths, blocked=blocked)
    torch.testing.assert_close(found, (expected, log_p), atol=1e-4, rtol=1e-5)

    def arrived(paths):
        return paths.take(paths.nodes[:, -1] == goals[paths.queries] + space.graph.start[ITEM])

    aimed, _ = shared_beam_search(space, aims, users, widths, blocked=blocked, goals=goals)
    torch.testing.assert_close(arrived(aimed), arrived(expected))


def test_the_policy_sees_a_path_once_however_many_searches_have_it():
    (space, aims, _), seen = twin_searches(0, 50), []

    def counting(paths):
        seen.extend(map(tuple, torch.cat([paths.nodes, paths.relations], 1).tolist()))
        return aims(paths)

    shared_beam_search(space, counting, torch.tensor([1, 0, 1, 1, 0]), (3, 2, 1))
    assert len(seen) == len(set(seen)) > 6


def test_threads_that_take_turns_on_two_graphs_keep_their_pruning_scores_apart():
    twins, users = [twin_searches(seed, 2) for seed in (1, 2)], torch.arange(5).repeat(20)
    expected = [beam_search(space, policy, users, (2, 2, 2))[0].nodes for space, _, policy in twins]

    def agrees(turn):
        paths, _ = shared_beam_search(*twins[turn % 2][:2], users, (2, 2, 2))
        return torch.equal(paths.nodes, expected[turn % 2])

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(agrees, range(30)))


def test_goals_or_aims_of_the_wrong_shape_are_refused():
    (space, aims, _), users = twin_searches(0, 2), torch.arange(3)
    with pytest.raises(UsageError, match="one item for each user"):
        shared_beam_search(space, aims, users, (1, 1, 1), goals=users[:2])
    with pytest.raises(UsageError, match="numbers for each path"):
        shared_beam_search(space, lambda paths: aims(paths)[:, 1:], users, (1, 1, 1))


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
