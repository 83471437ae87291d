"""How work is spread over threads, and how its memory is used again."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from kgxai.graphs import count_paths, paths_from
from kgxai.graphs.kernels.cpu.batches import recycled
from kgxai.graphs.kernels.cpu.scoring import with_memo
from kgxai.graphs.kernels.cpu.threads import run
from tests.graphs.reference import METAPATHS, random_graph


@pytest.mark.parametrize("size", [0, 1, 7, 1000, 1001])
def test_pieces_cover_the_range_once(threads, size):
    threads(3)
    done = []
    run(lambda first, last: done.extend(range(first, last)), size, 3)
    assert sorted(done) == list(range(size))


@pytest.mark.parametrize("pooled", [False, True])
def test_pieces_run_at_once_and_on_torchs_threads_unless_pooled(threads, pooled):
    threads(2)
    meeting, names = threading.Barrier(2, timeout=60), set()

    def piece(first, last):
        meeting.wait()
        names.add(threading.current_thread().name)

    run(piece, 2, 1, pooled=pooled)
    assert len(names) == 2
    assert any(name.startswith("kgxai") for name in names) == (pooled or sys.platform != "linux")


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("failure", [MemoryError, KeyboardInterrupt])
def test_a_failure_on_another_thread_reaches_the_caller(threads, pooled, failure):
    threads(2)
    meeting, caller = threading.Barrier(2, timeout=60), threading.get_ident()

    def piece(first, last):
        meeting.wait()
        if threading.get_ident() != caller:
            raise failure

    with pytest.raises(failure):
        run(piece, 2, 1, pooled=pooled)


@pytest.mark.skipif(sys.platform != "linux", reason="needs an interval timer")
def test_no_interrupt_is_lost(threads):
    threads(2)
    rung = []

    def ring(*_):
        rung.append(True)
        raise KeyboardInterrupt

    def work_until_it_rings():
        rung.clear()
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        while not rung:
            run(max, 2, 1)

    before = signal.signal(signal.SIGALRM, ring)
    try:
        for _ in range(50):
            with pytest.raises(KeyboardInterrupt):
                work_until_it_rings()
    finally:
        signal.signal(signal.SIGALRM, before)


def _cover(size):
    done = []
    run(lambda first, last: done.extend(range(first, last)), size, 1)
    return sorted(done)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_pieces_run_in_a_forked_child(threads):
    threads(2)
    _cover(8)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_cover, [8]).get(60) == list(range(8))


def test_a_memo_forgets_its_stamps_before_its_clock_overflows():
    def wear(memo):
        memo[1][:], memo[3][0] = 7, 2**30 + 1

    seen = []
    with_memo(wear, 5)()
    with_memo(seen.append, 5)()
    assert not seen[0][1].any()
    assert seen[0][3][0] == 0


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
