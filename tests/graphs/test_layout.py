import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgxai.errors import UsageError
from kgxai.graphs import INTERACT
from kgxai.graphs.layout import ROOT, Layout
from tests.graphs.reference import (
    SEQUEL,
    TAGGED,
    Reference,
    generator,
    random_blocked,
    random_graph,
)


def test_a_branch_takes_its_narrowest_childs_width_and_divides_them_all_by_it():
    metapaths = [(INTERACT, TAGGED, TAGGED.reverse), (INTERACT, SEQUEL, SEQUEL.reverse)]
    layout = Layout(random_graph(0).with_metapaths(metapaths))
    assert [len(branch.prefix) for branch in layout.branches] == [1, 2, 2, 3, 3]
    assert layout.widths(torch.tensor([[5, 2], [0, 3], [0, 0]])).tolist() == [
        [2, 2, 1, 1, 1],
        [3, 0, 1, 0, 1],
        [0, 0, 0, 0, 0],
    ]


def plain_search(layout, user, widths, scores, blocked, remove, trial):
    reference, paths, found = Reference(layout.graph), {ROOT: [(user,)]}, []
    planned = {ROOT: 1}
    for number, branch in enumerate(layout.branches):
        taken, paths[number] = set(blocked if remove else ()), []
        if branch.leaf is not None:
            taken |= {
                *reference.neighbours(user, INTERACT),
                *(p[-1] for _, p in found if not trial),
            }
        planned[number] = planned[branch.parent] * widths[number]
        width = widths[number] if trial else planned[number] // max(1, len(paths[branch.parent]))
        for path in paths[branch.parent]:
            free = reference.neighbours(path[-1], branch.prefix[-1])
            free = [node for node in free if node not in taken and node not in path]
            free.sort(key=lambda node: 0 if node in blocked else -scores[number][node])
            taken |= set(free[:width])
            paths[number] += [(*path, node) for node in free[:width]]
        found += [(branch.leaf, path) for path in paths[number] if branch.leaf is not None]
    return found


@given(seed=st.integers(0, 999), remove=st.booleans(), trial=st.booleans())
def test_the_batched_search_equals_one_user_at_a_time(seed, remove, trial):
    graph, rng = random_graph(seed, items=14, tags=5), generator(seed)
    layout, users = Layout(graph), torch.tensor([3, 0, 1, 0, 4, 2])
    widths = torch.randint(4, (6, len(layout.branches)), generator=rng)
    # Small whole numbers make many ties.
    vectors = torch.randint(-1, 2, (len(layout.branches), 6, 3), generator=rng).float()
    vectors[:, 3:5] = vectors[:, 2:3]  # neighbours with one vector share their scores
    embeddings = torch.randint(-1, 2, (graph.num_nodes, 3), generator=rng).float()
    blocked = random_blocked(graph, 6, seed)
    found = layout.search(
        users, widths, vectors, embeddings, blocked=blocked, remove_blocked=remove, trial=trial
    )
    for query, user in enumerate(users.tolist()):
        rows = found.queries == query
        paths = [tuple(n for n in nodes if n >= 0) for nodes in found.nodes[rows].tolist()]
        scores, hidden = (vectors[:, query] @ embeddings.T).tolist(), blocked[query].tolist()
        expected = plain_search(layout, user, widths[query].tolist(), scores, hidden, remove, trial)
        assert list(zip(found.metapaths[rows].tolist(), paths, strict=True)) == expected
        assert found.ends[rows].tolist() == [path[-1] for path in paths]


def test_embeddings_that_miss_some_nodes_are_refused():
    layout = Layout(random_graph(0))
    size = len(layout.branches)
    with pytest.raises(UsageError, match="a vector for each"):
        layout.search(
            torch.tensor([0]), torch.ones(1, size).long(), torch.ones(size, 1, 2), torch.ones(3, 2)
        )
