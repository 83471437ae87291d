from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgxai.errors import UsageError
from kgxai.graphs import (
    INTERACT,
    ITEM,
    USER,
    Edges,
    Graph,
    Vocabulary,
    count_paths,
    enumerate_paths,
    paths_from,
    sample_paths,
)
from kgxai.graphs.paths import spread_evenly
from tests.graphs.reference import (
    FRIEND,
    METAPATHS,
    SEQUEL,
    TAGGED,
    Reference,
    all_pairs,
    generator,
    listed,
    random_blocked,
    random_graph,
)

seeds = st.integers(0, 10**6)


def some_pairs(graph, seed, width):
    users, items = all_pairs(graph)
    chosen = torch.randint(len(users), (12,), generator=generator(seed))
    chosen = chosen.sort().values if seed % 2 else chosen
    users, items, blocked = users[chosen], items[chosen], random_blocked(graph, 12, seed, width)
    reference = Reference(graph)
    queries = zip(users.tolist(), items.tolist(), blocked.tolist(), strict=True)
    return users, items, blocked, [reference.between(*query) for query in queries]


@given(seeds, st.integers(0, 4), st.sampled_from([3, 50, 10_000]))
def test_counting_and_enumerating_agree_with_networkx(seed, width, chunk):
    graph = random_graph(seed)
    users, items, blocked, expected = some_pairs(graph, seed, width)

    found = [[] for _ in expected]
    for part in enumerate_paths(graph, users, items, blocked=blocked, chunk=chunk):
        assert len(part) <= chunk
        found = [before + more for before, more in zip(found, listed(part), strict=True)]

    assert [sorted(paths) for paths in found] == expected
    assert count_paths(graph, users, items, blocked=blocked).tolist() == [
        [sum(m == n for m, _ in paths) for n in range(len(METAPATHS))] for paths in expected
    ]


@given(seeds, st.integers(0, 3), st.integers(1, 12))
def test_a_sample_is_distinct_real_paths_up_to_the_cap(seed, width, cap):
    graph = random_graph(seed)
    users, items, blocked, expected = some_pairs(graph, seed, width)
    sample = listed(sample_paths(graph, users, items, cap, seed=seed, blocked=blocked))
    for paths, possible in zip(sample, expected, strict=True):
        assert len(paths) == len(set(paths)) == min(cap, len(possible))
        assert set(paths) <= set(possible)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6), st.integers(1, 60), seeds)
def test_the_cap_is_spread_as_evenly_as_the_metapaths_allow(available, cap, turn):
    taken = spread_evenly(torch.tensor([available]), cap, torch.tensor([turn]))[0].tolist()
    assert sum(taken) == min(cap, sum(available))
    for got, has in zip(taken, available, strict=True):
        assert got == has or max(taken) - 1 <= got < has


def test_every_path_of_a_metapath_is_sampled_equally_often():
    graph = random_graph(3, users=8, items=12).with_metapaths([METAPATHS[1]])
    users, items = all_pairs(graph)
    counts = count_paths(graph, users, items)[:, 0]
    user, item, total = users[counts.argmax(), None], items[counts.argmax(), None], counts.max()
    draws = Counter(
        path
        for seed in range(1500)
        for path in listed(sample_paths(graph, user, item, 3, seed=seed))[0]
    )
    expected = 1500 * 3 / int(total)
    assert len(draws) == total > 6
    assert all(abs(count - expected) < 4 * expected**0.5 for count in draws.values())


def test_a_pairs_sample_depends_on_neither_the_other_pairs_nor_the_threads(threads):
    graph = random_graph(1, users=40, items=60)
    users, items = all_pairs(graph)
    together = listed(sample_paths(graph, users, items, 4, seed=5))
    order = torch.randperm(len(users), generator=generator(0))
    threads(3)
    shuffled = listed(sample_paths(graph, users[order], items[order], 4, seed=5))
    assert shuffled == [together[n] for n in order]
    assert together != listed(sample_paths(graph, users, items, 4, seed=6))


@given(
    seeds,
    st.sampled_from([*METAPATHS, (*METAPATHS[0], SEQUEL), (FRIEND, *METAPATHS[0])]),
    st.sampled_from([2, 1000]),
)
def test_all_paths_from_a_user_agree_with_networkx(seed, metapath, chunk):
    graph = random_graph(seed)
    users, blocked = torch.arange(5), random_blocked(graph, 5, seed, seed % 2 * 3)
    parts = paths_from(graph, users, metapath, blocked=blocked, chunk=chunk)
    reference = Reference(graph)
    assert [tuple(path) for part in parts for path in part.tolist()] == [
        path
        for user in range(5)
        for path in reference.starting_at(user, metapath, blocked[user].tolist())
    ]


def test_rows_longer_than_a_vector_are_written_whole():
    graph = random_graph(2, users=3, items=70)
    found = torch.cat(list(paths_from(graph, torch.tensor([0]), METAPATHS[0])))
    assert list(map(tuple, found.tolist())) == Reference(graph).starting_at(0, METAPATHS[0])
    assert found[:, :3].unique(dim=0, return_counts=True)[1].max() > 32


def test_threads_write_the_same_paths_as_one(threads):
    graph = random_graph(2, users=60, items=150)
    found = []
    for count in (1, 3):
        threads(count)
        found.append(
            torch.cat(list(paths_from(graph, torch.arange(60), METAPATHS[1], chunk=10_000)))
        )
    assert len(found[0]) > 200_000
    assert torch.equal(*found)


def test_a_pair_with_millions_of_paths_is_counted_sampled_and_streamed():
    # The user has all items but the last, and every item has every tag.
    size = 1500
    ids = [Vocabulary(USER, ["u"])] + [
        Vocabulary(k, list(map(str, range(size)))) for k in (ITEM, "tag")
    ]
    edges = {
        INTERACT: Edges(torch.zeros(size - 1, dtype=torch.long), torch.arange(size - 1)),
        TAGGED: Edges(*torch.cartesian_prod(torch.arange(size), torch.arange(size)).T),
    }
    graph = Graph(ids, edges, metapaths=METAPATHS[:1])
    pair = torch.tensor([0]), torch.tensor([size - 1])

    assert count_paths(graph, *pair).item() == (size - 1) * size
    assert len(sample_paths(graph, *pair, 50).nodes[:, 2].unique()) == 50
    assert [len(part) for part in enumerate_paths(graph, *pair, chunk=10**6)] == [
        10**6,
        10**6,
        248_500,
    ]


def test_no_pairs_or_no_metapaths_give_no_paths():
    graph, none = random_graph(0), torch.tensor([], dtype=torch.long)
    assert len(sample_paths(graph, none, none, 5)) == 0
    assert list(paths_from(graph, none, METAPATHS[0])) == []
    assert sample_paths(graph.with_metapaths([]), *all_pairs(graph), 5).counts.tolist() == [0] * 35


@pytest.mark.parametrize(("user", "item"), [(5, 0), (-1, 0), (0, 7), (2**32, 0)])
def test_a_row_out_of_range_is_refused_before_a_kernel_reads_it(user, item):
    with pytest.raises(UsageError, match="out of range"):
        count_paths(random_graph(0), torch.tensor([user]), torch.tensor([item]))
