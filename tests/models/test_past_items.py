"""Teachers that read only interactions, their masks, and past items as reasons."""

import pytest
import torch

from kgxai.baselines.past_items import LeaveOneOut, SimilarItems
from kgxai.core.histories import training_histories
from kgxai.core.protocols import ScoresOnly
from kgxai.core.queries import Queries
from kgxai.core.ranking import top_items
from kgxai.core.reasons import AspectReasons, PathReasons
from kgxai.core.runtime import seeded
from kgxai.errors import UsageError
from kgxai.graphs import ITEM
from kgxai.students.past import Past, PastSettings
from kgxai.students.past_probes import PastProbeSettings, ProbedPast
from kgxai.teachers import ease
from kgxai.teachers.ease import EASE, EASESettings
from kgxai.workflows.accuracy import validation_ndcg
from kgxai.workflows.removal import Removal
from tests.helpers import Scores, build, write

CPU, USERS = torch.device("cpu"), torch.arange(0, 300, 5)
SMALL = {
    "interactions": """
        user item split
        ann a train
        ann b train
        ann c train
        bob a train
        bob d train
        cat b train
        cat d train
        cat a train
    """,
    "aspects": "user item aspect sentiment\nann b zoom 1\nann c zoom 1\nbob a zoom 1",
    "triples": """
        head_type head relation tail_type tail
        item a made_by brand Acme
        item c made_by brand Acme
        item d made_by brand Acme
        item a sequel item b
    """,
}
ANN, D = torch.tensor([0]), torch.tensor([3])


@pytest.fixture
def small(tmp_path):
    """A teacher that gives item d 1 for a, 2 for b and 4 for c; and a way to name nodes."""
    graph = build(write(tmp_path, **SMALL), valid=0)[0].graph
    teacher = EASE(graph, EASESettings())
    teacher.weights[:3, 3] = torch.tensor([1.0, 2.0, 4.0])
    return teacher, lambda kind, id_: graph.start[kind] + graph.ids[kind].row(id_)


def pairs_of(zoo, teacher):
    best = top_items(teacher.score(USERS), zoo.dataset.seen(USERS), 3)
    return USERS.repeat_interleave(3), best.flatten()


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ([("item", "a")], 6),  # and not its sequel
        ([("brand", "Acme")], 2),
        ([("aspect", "zoom")], 1),  # bob's review of a does not count
        ([("user", "bob")], 7),
        ([("item", "d")], 7),
        ([("brand", "Acme"), ("aspect", "zoom")], 0),
    ],
)
def test_a_mask_removes_the_past_items_behind_its_nodes(small, nodes, left):
    teacher, node = small
    blocked = torch.tensor([[node(*n) for n in nodes]])
    assert teacher.score(ANN, blocked)[0, 3] == left
    assert teacher.score_change(ANN, D, blocked[:, None]) == left - 7


def test_the_references_on_a_worked_example(small):
    teacher, node = small
    graph, (a, b, c) = teacher.graph, (node(ITEM, name) for name in "abc")
    tried = LeaveOneOut(graph, teacher).explain(ANN, D, 4)
    assert tried.nodes.tolist() == [[c, b, a, -1]]
    assert tried.weights.tolist() == [[4, 2, 1, 0]]
    alike = SimilarItems(graph).explain(ANN, D, 3)
    assert alike.nodes.tolist() == [[a, b, -1]]
    assert alike.weights[0].tolist() == pytest.approx([2 / 6**0.5, 1 / 2, 0])


def test_the_removal_metrics_on_a_worked_example(small):
    teacher, _ = small
    reasons = LeaveOneOut(teacher.graph, teacher).explain(ANN, D, 2)
    seen = torch.tensor([[True, True, True, False]])
    found = Removal(teacher.graph, teacher, 1).measure(ANN, D, teacher.score(ANN), seen, reasons)
    assert found["deletion"].item() == pytest.approx((3 + 4 * 1) / 5 / 7)
    assert found["insertion"].item() == pytest.approx((4 + 4 * 6) / 5 / 7)


def test_aspects_and_paths_count_as_the_past_items_behind_them(small):
    teacher, node = small
    removal, (a, b, c, d) = Removal(teacher.graph, teacher, 1), (node(ITEM, n) for n in "abcd")
    zoom, acme = node("aspect", "zoom"), node("brand", "Acme")
    aspects = AspectReasons(torch.tensor([[zoom, -1]]), torch.ones(1, 2), torch.ones(1))
    assert removal.past_items(ANN, aspects).tolist() == [[b, c]]
    nodes = torch.tensor([[[0, c, acme, d], [0, c, 1, d], [0, a, acme, d]]])
    paths = PathReasons(nodes, torch.zeros(1, 3, 3), torch.ones(1, 3))
    assert removal.past_items(ANN, paths).tolist() == [[c, a]]


def test_ease_is_each_items_ridge_regression_on_the_others(zoo):
    table, model = training_histories(zoo.graph).dense().double(), zoo.teacher("ease")
    others, l2 = table[:, 1:], model.settings.l2
    wanted = torch.linalg.solve(others.T @ others + l2 * torch.eye(399), others.T @ table[:, 0])
    torch.testing.assert_close(model.weights[1:, 0], wanted.float(), atol=1e-6, rtol=1e-3)
    assert not model.weights.diagonal().any()


def test_ease_refuses_a_catalogue_past_its_limit(zoo, monkeypatch):
    monkeypatch.setattr(ease, "MOST_ITEMS", 399)
    with pytest.raises(UsageError, match=r"at most 399 .* use the teacher mf"):
        EASE(zoo.graph, EASESettings())


def test_mf_solves_a_users_weighted_least_squares(zoo):
    model, has = zoo.teacher("mf"), training_histories(zoo.graph).dense()[7].double()
    items, trust = model.vectors.double(), 1 + model.settings.confidence * has
    system = items.T * trust @ items + model.settings.l2 * torch.eye(items.shape[1])
    wanted = items @ torch.linalg.solve(system, items.T @ (trust * has))
    torch.testing.assert_close(model.score(torch.tensor([7]))[0], wanted.float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["ease", "mf"])
def test_both_teachers_find_the_planted_tastes_that_popularity_misses(zoo, name):
    rate = validation_ndcg(zoo.dataset)
    assert rate(zoo.teacher(name)) > 4 * rate(zoo.teacher("popularity"))


@pytest.mark.parametrize("name", ["ease", "mf"])
def test_many_masks_at_once_change_scores_as_each_does_alone(zoo, monkeypatch, name):
    monkeypatch.setattr("kgxai.core.ranking._CELLS", {"cpu": 7 * 400})
    monkeypatch.setattr("kgxai.core.ranking._FEWEST_USERS", 1)
    teacher, random = zoo.teacher(name), torch.Generator().manual_seed(0)
    users, items = torch.randint(6, (30,), generator=random), torch.arange(30)
    past = zoo.explainer("popular", "mf").explain(users, items, 4).nodes
    hidden = past.gather(1, torch.randint(4, (30, 6), generator=random)).view(30, 3, 2)
    alone = [teacher.score(users, nodes) - teacher.score(users) for nodes in hidden.unbind(1)]
    wanted = torch.stack([change[items, items] for change in alone], 1)
    assert wanted.abs().max() > 1e-3
    torch.testing.assert_close(
        teacher.score_change(users, items, hidden), wanted, atol=1e-6, rtol=0
    )


def test_scores_alone_reveal_planted_weights_that_similarity_misses(zoo):
    graph, table = zoo.graph, training_histories(zoo.graph).dense()
    with seeded(0, CPU):
        # Past items act through their brand alone, on random items.
        brands = graph.edges(next(r for r in graph.relations if r.tail == "brand")).tail
        weights = torch.randn(400, 400)[brands]
        student = Past(graph, PastSettings())
        student.distill(teacher := Scores(table @ weights))
    users, items = pairs_of(zoo, teacher)
    effects = weights.T[items] * table[users]

    def share(explainer):
        named = explainer.explain(users, items, 1).nodes.clamp(min=graph.start[ITEM])
        return effects.gather(1, named - graph.start[ITEM]).sum() / effects.amax(1).sum()

    assert share(student) > 0.8 > 0.6 > share(SimilarItems(graph))


def test_a_user_with_all_but_flat_scores_does_not_sway_the_student(zoo):
    scores = zoo.teacher("ease").score(torch.arange(300))
    scores[3] = 1e-12 * torch.rand(400, generator=torch.Generator().manual_seed(0))
    with seeded(0, CPU):
        (student := Past(zoo.graph, PastSettings())).distill(Scores(scores))
    pairs = pairs_of(zoo, zoo.teacher("ease"))
    found, usual = (m.explain(*pairs, 1).nodes for m in (student, zoo.explainer("past", "ease")))
    assert (found == usual).float().mean() > 0.85


def test_a_students_weights_add_up_to_its_score(zoo):
    student, (users, items) = zoo.explainer("past", "ease"), pairs_of(zoo, zoo.teacher("ease"))
    past = student.histories.take(users)
    sums = student.bias[items].index_add(0, past.heads, student.weigh(users, items, past))
    scores = student.score(users).gather(1, items[:, None])[:, 0]
    torch.testing.assert_close(sums, scores, atol=1e-5, rtol=1e-3)


def test_a_students_change_under_a_mask_is_its_score_for_the_history_that_is_left(zoo):
    student, user = zoo.explainer("past", "mf"), torch.tensor([9])
    student = student.visited_by(history := zoo.graph.history(user)[1])
    student._buffers = student._buffers | {"length_power": torch.tensor(0.5)}  # in this view alone
    guest, item = user * 0, torch.tensor([3])
    hidden = (history[:2] + zoo.graph.start[ITEM]).view(1, 1, 2)
    wanted = student.visited_by(history[2:]).score(guest)[0, 3] - student.score(guest)[0, 3]
    assert student.score_change(guest, item, hidden).item() == pytest.approx(
        float(wanted), abs=1e-6
    )


def test_probes_keep_to_their_budget_and_give_the_effects_that_they_measured(zoo):
    teacher, graph = zoo.teacher("mf"), zoo.graph
    with seeded(0, CPU):
        model = ProbedPast(graph, PastProbeSettings(probes=3), zoo.explainer("past", "mf"))
        model.distill(ScoresOnly(teacher), queries := Queries(graph, teacher, 3))
    assert queries.asked.max() == 3
    users, items = pairs_of(zoo, teacher)
    found, true = (m.explain(users, items, 1) for m in (model, LeaveOneOut(graph, teacher)))
    asked = (model.asked[users] + graph.start[ITEM] == found.nodes).any(1)
    same = asked & (found.nodes == true.nodes)[:, 0]
    assert same.float().mean() > 0.7
    torch.testing.assert_close(found.weights[same] * model.unit, true.weights[same])


@pytest.mark.parametrize("name", ["past", "past-probed", "similar", "occlusion"])
def test_a_visitor_with_a_users_history_gets_their_scores_and_best_reason(zoo, name):
    teacher, explainer = zoo.teacher("mf"), zoo.explainer(name, "mf")
    user, guest = torch.tensor([9]), torch.tensor([0])
    history, scores = zoo.graph.history(user)[1], teacher.score(user)
    torch.testing.assert_close(teacher.visited_by(history).score(guest), scores)
    item = top_items(scores, zoo.dataset.seen(user), 1)[0]
    theirs = explainer.visited_by(history).explain(guest, item, 1)
    # What the probes measured for the user is not known of the visitor.
    own = explainer.explain(user, item, 2 if name == "past-probed" else 1)
    assert theirs.nodes in own.nodes[own.present]


def test_without_a_teacher_no_validation_score_is_claimed(zoo):
    training = Past(zoo.graph, PastSettings()).fit_vanilla(zoo.dataset.held_out["valid"])
    assert training.best is None
