"""What every model in the registry promises."""

import pytest
import torch

from kgxai.core.protocols import Explainer, Maskable, Recommender
from kgxai.core.ranking import top_items
from kgxai.graphs import ALL_ITEMS, ASPECT, ITEM, Mask
from kgxai.testing import check_teacher
from kgxai.workflows.pairing import EXPLAINING, MASKABLE
from kgxai.workflows.registry import DEFAULT_PAIRS, EXPLAINERS, TEACHERS, entry_of

USERS = torch.tensor([7, 0, 200, 7, 299])


@pytest.fixture
def model(request, zoo):
    name, kind = request.param
    return zoo.teacher(name) if name in TEACHERS else zoo.explainer(name, DEFAULT_PAIRS[kind][0])


def every(ability, kinds=(None, "aspects", "paths", "items")):
    found = [
        pytest.param((name, kind), id=f"{name}-{kind}")
        for name in (*TEACHERS, *EXPLAINERS)
        for kind in entry_of(name).classes
        if kind in kinds and issubclass(entry_of(name).model_class(kind), ability)
    ]
    return pytest.mark.parametrize("model", found, indirect=True)


def best_pairs(zoo, teacher, top=10):
    users = torch.arange(0, 300, 15)
    best = top_items(zoo.teacher(teacher).score(users), zoo.dataset.seen(users), top)
    return users.repeat_interleave(top), best.flatten()


def test_the_registry_knows_which_teachers_explain_and_which_can_be_masked():
    for name in TEACHERS:
        model = entry_of(name).model_class(entry_of(name).kind)
        assert issubclass(model, Maskable) == (name in MASKABLE)
        assert issubclass(model, Explainer) == (name in EXPLAINING)


@pytest.mark.parametrize("name", TEACHERS)
def test_every_teacher_meets_the_contract_that_people_check_their_own_with(zoo, name):
    zoo.teacher(name)
    check_teacher(name, zoo.workspace.path)


@every(Recommender)
def test_a_users_scores_repeat_and_do_not_depend_on_the_batch(model, zoo):
    scores = model.score(USERS)
    assert scores.shape == (5, zoo.graph.num_items)
    assert torch.equal(scores, model.score(USERS))
    torch.testing.assert_close(scores[2:3], model.score(USERS[2:3]))


@every(Explainer, ["paths"])
def test_every_reason_is_a_real_path_from_the_user_to_the_item(model, zoo):
    graph, (users, items) = zoo.graph, best_pairs(zoo, "pgpr")
    reasons, exported = model.explain(users, items, 5), graph.to_networkx()

    assert reasons.present[:, 0].float().mean() > 0.5
    assert (reasons.weights.diff() <= 1e-9).all()
    assert (reasons.weights.sum(1) <= 1 + 1e-5).all()
    for pair, place in reasons.present.nonzero().tolist():
        nodes = [n for n in reasons.nodes[pair, place].tolist() if n >= 0]
        metapath = tuple(graph.relations[r] for r in reasons.relations[pair, place] if r >= 0)
        keys = [(node.type, node.id) for node in map(graph.node, nodes)]
        assert (nodes[0], nodes[-1]) == (users[pair], items[pair] + graph.start[ITEM])
        assert len(set(nodes)) == len(nodes)
        assert metapath in graph.metapaths
        assert all(map(exported.has_edge, keys, keys[1:], [r.name for r in metapath]))
    assert model.explain(users[:0], items[:0], 3).nodes.shape == (0, 3, 4)


@every(Explainer, ["aspects"])
def test_aspects_are_distinct_and_best_first_however_many_are_asked_for(model, zoo):
    users, items = best_pairs(zoo, "efm")
    reasons = model.explain(users, items, 25)  # the shop has 20

    assert reasons.present[:, 0].float().mean() > 0.5
    assert (reasons.shares.diff() <= 0).all()
    torch.testing.assert_close(reasons.shares.sum(1).float(), reasons.present[:, 0].float())
    for nodes in reasons.nodes.tolist():
        named = [node for node in nodes if node >= 0]
        assert len(set(named)) == len(named)
        assert {zoo.graph.node(node).type for node in named} <= {ASPECT}
    assert model.explain(users[:0], items[:0], 3).nodes.shape == (0, 3)


@every(Explainer, ["items"])
def test_past_items_are_the_users_own_and_distinct_and_best_first(model, zoo):
    users, items = best_pairs(zoo, "ease")
    reasons = model.explain(users, items, 50)

    assert reasons.present[:, 0].float().mean() > 0.9
    assert (reasons.shares.diff() <= 0).all()
    torch.testing.assert_close(reasons.shares.sum(1), reasons.present[:, 0].float())
    for user, nodes in zip(users.split(1), reasons.nodes - zoo.graph.start[ITEM], strict=True):
        named = nodes[nodes >= 0].tolist()
        assert len(set(named) & set(zoo.graph.history(user)[1].tolist())) == len(named)
    assert model.explain(users[:0], items[:0], 3).nodes.shape == (0, 3)


@every(Explainer)
def test_a_pairs_best_reason_does_not_depend_on_the_other_pairs(model, zoo):
    users, items = best_pairs(zoo, "transe", top=3)
    some = torch.tensor([41, 3, 4, 41, 17])
    alone, together = model.explain(users[some], items[some], 1), model.explain(users, items, 4)
    assert torch.equal(alone.nodes[:, 0], together.nodes[some, 0])


@every(Maskable)
def test_an_empty_mask_changes_no_score(model):
    nothing = torch.full((5, 2), -1)
    assert torch.equal(
        model.masked(Mask.of(USERS, USERS, nothing)).score(USERS), model.score(USERS)
    )
    assert not model.score_change(USERS, USERS, nothing[:, None]).any()


@every(Maskable)
def test_an_items_mask_gives_it_the_score_that_it_has_when_all_items_are_masked(model, zoo):
    users = torch.arange(0, 300, 5)
    before, rows = model.score(users), torch.arange(len(users))
    items = top_items(before, zoo.dataset.seen(users), 4)[:, -1]
    # Every node stands twice, as it may in a union of masks.
    explainer = model if isinstance(model, Explainer) else zoo.explainer("similar", "ease")
    nodes = explainer.explain(users, items, 2).interior.flatten(1).repeat(1, 2)
    for_item = model.masked(Mask.of(users, items, nodes)).score(users)
    for_user = model.masked(Mask.of(users, torch.full_like(users, ALL_ITEMS), nodes)).score(users)

    assert (for_item[rows, items] < before[rows, items]).float().mean() > 0.2
    torch.testing.assert_close(for_item[rows, items], for_user[rows, items], atol=1e-4, rtol=1e-4)
    assert torch.equal(for_item.index_put((rows, items), before[rows, items]), before)
