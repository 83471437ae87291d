from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgxai.errors import UsageError
from kgxai.graphs import INTERACT, random_walks
from tests.graphs.reference import METAPATHS, TAGGED, Reference, random_blocked, random_graph


@given(st.integers(0, 10**6), st.sampled_from(METAPATHS), st.integers(0, 4))
def test_walks_follow_open_edges_and_stop_only_at_dead_ends(seed, metapath, width):
    graph = random_graph(seed)
    reference, starts = Reference(graph), torch.arange(40) % 5
    blocked = random_blocked(graph, 40, seed, width)
    walks = random_walks(graph, starts, metapath, seed=seed, blocked=blocked)

    assert walks[:, 0].tolist() == starts.tolist()
    for walk, hidden in zip(walks.tolist(), blocked.tolist(), strict=True):
        for here, relation, there in zip(walk, metapath, walk[1:], strict=False):
            options = set(reference.neighbours(here, relation)) - set(hidden) if here >= 0 else ()
            assert there in (options or {-1})


@pytest.mark.parametrize("blocked", [[], [6, 9]])
def test_walks_are_as_likely_as_their_degrees_say(blocked):
    graph, walks = random_graph(4), 60_000
    reference = Reference(graph)
    expected = {(0,): 1.0}
    for relation in METAPATHS[1]:
        expected = {
            (*path, node): share / max(1, len(options))
            for path, share in expected.items()
            for options in [
                [n for n in reference.neighbours(path[-1], relation) if n not in blocked]
                if path[-1] >= 0
                else []
            ]
            for node in options or [-1]
        }
    hidden = torch.tensor([blocked], dtype=torch.long).expand(walks, -1)
    found = random_walks(graph, torch.zeros(walks, dtype=torch.long), METAPATHS[1], blocked=hidden)
    counts = Counter(map(tuple, found.tolist()))

    assert set(counts) == set(expected)
    assert len(expected) > 10
    for path, share in expected.items():
        assert abs(counts[path] - share * walks) < 4.5 * (share * walks) ** 0.5


def test_the_seed_alone_decides_the_walks_whatever_the_threads_and_callers(threads):
    graph, starts = random_graph(0, users=30, items=50), torch.arange(100_003) % 30
    threads(1)
    alone = random_walks(graph, starts, METAPATHS[1], seed=7)
    threads(4)
    with ThreadPoolExecutor(6) as pool:
        together = pool.map(lambda _: random_walks(graph, starts, METAPATHS[1], seed=7), range(12))
        assert all(torch.equal(alone, walks) for walks in together)
    assert not torch.equal(alone, random_walks(graph, starts, METAPATHS[1], seed=8))


def test_a_mask_that_hides_nothing_changes_no_walk():
    graph, starts = random_graph(0), torch.arange(500) % 5
    masked = random_walks(graph, starts, METAPATHS[0], blocked=torch.full((500, 2), -1))
    assert torch.equal(masked, random_walks(graph, starts, METAPATHS[0]))


def test_bad_starts_and_broken_metapaths_are_refused():
    graph = random_graph(0)
    with pytest.raises(UsageError, match="user row 99 is out of range"):
        random_walks(graph, torch.tensor([0, 99]), METAPATHS[0])
    with pytest.raises(UsageError, match="start at the previous"):
        random_walks(graph, torch.tensor([0]), (INTERACT, TAGGED.reverse))
