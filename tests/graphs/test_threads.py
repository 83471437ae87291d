"""How work is spread over threads, and how its memory is used again."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from kgxai.graphs import count_paths, paths_from
from kgxai.graphs.kernels.cpu.batches import recycled
from kgxai.graphs.kernels.cpu.common import run
from tests.graphs.reference import METAPATHS, random_graph


@pytest.mark.parametrize("size", [0, 1, 7, 1000, 1001])
def test_pieces_cover_the_range_once(threads, size):
    threads(3)
    done = []
    run(lambda first, last: done.extend(range(first, last)), size, 3)
    assert sorted(done) == list(range(size))


def test_streams_give_the_same_paths_whatever_the_threads_and_however_many_are_left_unread(threads):
    graph, users = random_graph(1, users=30, items=50), torch.arange(30)
    threads(1)
    alone = [torch.cat(list(paths_from(graph, users, m))) for m in METAPATHS]
    threads(3)

    def same(number):
        metapath = METAPATHS[number % len(METAPATHS)]
        next(paths_from(graph, users, metapath, chunk=500))
        found = torch.cat(
            [batch.clone() for batch in paths_from(graph, users, metapath, chunk=999)]
        )
        return torch.equal(found, alone[number % len(METAPATHS)])

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(same, range(len(METAPATHS))))


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    array, address = recycled(2, 3, 3)
    view = torch.from_numpy(array).T[1:].numpy()
    del array
    other, elsewhere = recycled(3, 2, 2)
    assert other.ctypes.data == elsewhere != address
    del view
    assert recycled(1, 6, 6)[1] == address


@pytest.mark.parametrize("count", [1, 3])
def test_batches_that_are_kept_stay_as_they_were_while_others_are_dropped(threads, count):
    graph, users = random_graph(1, users=30, items=50), torch.arange(30)
    (whole,) = paths_from(graph, users, METAPATHS[0], chunk=10**6)
    threads(count)
    kept, first = {}, 0
    for number, batch in enumerate(paths_from(graph, users, METAPATHS[0], chunk=20)):
        if number % 3 == 0:
            kept[first] = batch[:, 1:]
        first += len(batch)
    assert first == len(whole)
    assert len(kept) > 5
    assert all(torch.equal(part, whole[at : at + len(part), 1:]) for at, part in kept.items())


def test_a_search_leaves_nothing_behind_for_one_on_another_graph():
    small, large = random_graph(2), random_graph(3, users=30, items=50)
    users, items = torch.arange(5).repeat_interleave(3), torch.arange(3).repeat(5)
    counts = [count_paths(graph, users, items) for graph in (small, large, small, large)]
    assert counts[0].any()
    assert torch.equal(counts[0], counts[2])
    assert torch.equal(counts[1], counts[3])
