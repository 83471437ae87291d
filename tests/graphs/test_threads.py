"""How work is spread over threads, and how its memory is used again."""

import threading

import pytest
import torch

from kgxai.graphs import count_paths, paths_from
from kgxai.graphs.kernels.cpu.common import Recycler, run, stream
from tests.graphs.reference import METAPATHS, random_graph


@pytest.mark.parametrize("size", [0, 1, 7, 1000, 1001])
def test_pieces_cover_the_range_once(threads, size):
    threads(3)
    done = []
    run(lambda first, last: done.extend(range(first, last)), size, 3)
    assert sorted(done) == list(range(size))


def test_a_stream_keeps_its_order_when_a_later_job_ends_first(threads):
    threads(2)
    second = threading.Event()

    def job(number):
        if number == 0:
            assert second.wait(30), "no other thread took the second job"
        second.set()
        return number

    assert list(stream(job, 50)) == list(range(50))


def test_a_failed_job_is_raised_in_its_turn_and_an_unread_stream_stops(threads):
    threads(2)
    begun = []
    results = stream(lambda number: begun.append(number) or 6 // (2 - number), 1000)
    assert [next(results), next(results)] == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert max(begun) < 10


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    memory = Recycler(6)
    batch = torch.from_numpy(memory.empty(2, 3))
    address, view = batch.data_ptr(), batch.T[1:].numpy()
    del batch
    other = memory.empty(3, 2)
    assert other.ctypes.data != address
    del view
    assert memory.empty(1, 4).ctypes.data == address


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
