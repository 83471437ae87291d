import pytest
import torch

from kgxai.core.dataset import in_history
from kgxai.core.ranking import top_items
from kgxai.core.runtime import seeded
from kgxai.graphs import ITEM, metapath_text, sample_paths
from kgxai.teachers.cafe import CAFE, CAFESettings
from kgxai.teachers.profile import path_counts, trial_widths
from kgxai.teachers.transe import affinity
from tests.helpers import build, write

USERS = torch.arange(0, 300, 3)


@pytest.fixture
def cafe(zoo):
    return zoo.teacher("cafe")


def test_reached_items_come_first_by_log_probability_and_the_rest_by_the_embeddings(cafe):
    graph, scores = cafe.graph, cafe.score(USERS)
    plan = cafe.plan(USERS)
    found, log_p = cafe.search(plan)
    cells = found.queries, found.ends - graph.start[ITEM]
    every = (plan.vectors[cafe.leaves] @ cafe.reasoner.items().T).log_softmax(2)
    torch.testing.assert_close(log_p, every[found.metapaths, *cells], atol=1e-4, rtol=1e-4)

    g = affinity(graph, cafe.nodes, cafe.relations, USERS)
    expected = g.double().index_put(cells, 1000 + log_p.double())
    assert (expected.gather(1, scores.argsort(1, descending=True)).diff() < 1e-3).all()
    assert not in_history(graph, USERS)[cells].any()
    assert (cafe.explain(USERS[cells[0]], cells[1], 2).present.sum(1) == 1).all()


def test_a_user_alone_gets_the_scores_of_a_batch_whoever_came_before(cafe):
    together = cafe.score(USERS)
    for row in (0, 0, 5, 0, 7):
        torch.testing.assert_close(cafe.score(USERS[row, None])[0], together[row])


def test_a_search_with_no_width_finds_nothing(cafe):
    plan = cafe.plan(USERS)
    found, log_p = cafe.search(plan._replace(widths=0 * plan.widths))
    assert len(found.nodes) == len(log_p) == 0


def test_no_user_gets_more_paths_than_the_budget(cafe, zoo):
    model = CAFE(zoo.graph, CAFESettings(budget=3, breadth=2), zoo.teacher("transe"))
    model.load_state_dict(cafe.state_dict())
    counts = [torch.bincount(m.search(m.plan(USERS))[0].queries).max() for m in (model, cafe)]
    assert counts[0] == 6 < counts[1]


def test_training_makes_the_paths_to_good_items_likelier(zoo):
    graph = zoo.graph
    with seeded(0, zoo.device):
        model = CAFE(graph, CAFESettings(epochs=1), zoo.teacher("transe"))
        best = top_items(zoo.teacher("transe").score(USERS), in_history(graph, USERS), 9)
        paths = sample_paths(graph, USERS, best[:, 0], 4)
        given = USERS, paths, best[:, -1] + graph.start[ITEM], 1000, 0
        before = model.reasoner.loss(*given)
        model.fit(lambda _: torch.nan)
        assert model.reasoner.loss(*given) < before - 1


def test_a_metapaths_cap_is_how_many_of_a_users_items_it_links_to_each(tmp_path):
    interactions = "user item split\n" + "\n".join(f"u {item} train" for item in "abcd")
    facts = [f"item {item} made_by brand Acme" for item in "abcdx"]
    facts += [f"item {item} has tag {tag}" for item, tag in ("a1", "b1", "c2", "d3", "x1")]
    triples = "\n".join(["head_type head relation tail_type tail", *facts])
    graph = build(write(tmp_path, interactions=interactions, triples=triples), valid=0)[0].graph
    counts = path_counts(graph, torch.tensor([0]))[0].tolist()
    # By tag, a and b have 2 each and c and d only themselves: 1.5, rounded up.
    assert dict(zip(map(metapath_text, graph.metapaths), counts, strict=True)) == {
        "interact,made_by,rev_made_by": 4,
        "interact,has,rev_has": 2,
    }


def test_a_user_with_few_items_gets_wider_second_hops_in_the_trial(cafe):
    owned = in_history(cafe.graph, USERS).sum(1)
    widths = trial_widths(cafe.layout, USERS)
    second = next(n for n, branch in enumerate(cafe.layout.branches) if branch.parent == 0)
    assert torch.equal(widths[:, second], 20 // owned + 1)
