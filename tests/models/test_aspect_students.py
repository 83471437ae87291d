import pytest
import torch
from torch import tensor

from kgxai.core.aspects import attention, quality
from kgxai.core.dataset import in_history
from kgxai.core.ranking import LOWEST, top_items
from kgxai.core.runtime import seeded
from kgxai.graphs import ASPECT, USER, messages
from kgxai.students.answers import Answers, cross_entropy, teacher_distribution
from kgxai.students.aspect_walk import WalkSettings, group_loss
from kgxai.students.ham import HAM
from kgxai.students.sam import SAM
from tests.helpers import Scores, aspect_graph

USERS = torch.arange(0, 300, 3)


def test_the_losses_of_worked_examples():
    scores = tensor([[2.0, 1, 0]])
    # Standardising divides these by sqrt(2/3), which this temperature undoes.
    wanted = teacher_distribution(scores, scores < 0, temperature=1.5**0.5)
    assert wanted[0].tolist() == pytest.approx([0.665241, 0.244728, 0.090031], abs=1e-6)
    loss = cross_entropy(wanted, tensor([[0.5, 0.3, 0.2]]))
    assert loss.item() == pytest.approx(0.900655, abs=1e-6)
    assert (loss - cross_entropy(wanted, wanted)).item() == pytest.approx(0.068259, abs=1e-6)
    assert group_loss(tensor([[2.0, 0, 0, 0, 0]])).item() == pytest.approx(0.432653, abs=1e-6)


def test_the_teachers_scale_and_its_seen_items_do_not_matter_and_unlisted_ones_come_last():
    scores = tensor([[2.0, 1, 0, 50, LOWEST], [7e6, 4e6, 1e6, 0, LOWEST], [3, 3, 3, 0, LOWEST]])
    seen = tensor([[False, False, False, True, False]] * 3)
    found = teacher_distribution(scores, seen, 1)
    torch.testing.assert_close(found[0], found[1])
    assert found[2, 0] == found[2, 1] == found[2, 2] > 5 * found[2, 4] > found[2, 3] == 0


def test_answers_keep_the_best_items_exactly_and_leave_out_those_that_validate(models):
    graph, table = models.graph, torch.randn(300, 400, generator=torch.Generator().manual_seed(0))
    with seeded(0, models.device):
        answers = Answers(graph, Scores(table), temperature=1, kept=30)
    users, items = answers.held_out()
    wanted, counted = answers.of(torch.arange(300))
    assert len(users) == 150
    assert not counted[users, items].any()
    assert not wanted[users, items].any()

    others = tensor(sorted(set(range(300)) - set(users.tolist())))
    seen = in_history(graph, others)
    exact, best = teacher_distribution(table[others], seen, 1), top_items(table[others], seen, 30)
    torch.testing.assert_close(wanted[others].gather(1, best), exact.gather(1, best))
    assert torch.equal(wanted[others] > 0, ~seen)


def test_ham_walks_a_worked_example_and_its_scores_are_a_distribution(tmp_path):
    mentions = [("u", "i", "a"), ("u", "i", "b"), ("v", "j", "a"), ("v", "k", "b"), ("v", "k", "c")]
    graph = aspect_graph(tmp_path, [(*mention, 1) for mention in mentions])
    model = HAM(graph, WalkSettings(dim=3, anchor=0))
    model.aspects.data = torch.eye(3)
    model.users.data[0] = tensor([0.75, 0.25, 9]).log()  # no review of theirs names the third
    model.items.data = tensor([[0.5, 0.5, 9], [1, 9, 9], [9, 0.2, 0.8]]).log()
    assert model.score(tensor([0]))[0].tolist() == pytest.approx(
        [0.428571, 0.5, 0.071429], abs=1e-6
    )
    assert model.explain(tensor([0, 0]), tensor([0, 2]), 3).present.sum(1).tolist() == [2, 1]


def dense_walk(model, users):
    x, y, logits = attention(model.graph).dense()[users], quality(model.graph).dense(), []
    for vectors, table in ((model.users[users], x), (model.items, y)):
        linked = table > 0 if isinstance(model, HAM) else torch.ones_like(table)
        logits.append(linked * (vectors @ model.aspects.T + model.settings.anchor * table).exp())
    first, second = (
        e / e.sum(d, True).clamp(min=1e-15) for e, d in zip(logits, (1, 0), strict=True)
    )
    return first @ second.T


@pytest.mark.parametrize("engine", [messages.DGLEngine, messages.CSREngine])
@pytest.mark.parametrize("student", [HAM, SAM])
def test_message_passing_equals_the_dense_formula_and_weights_add_up_to_the_score(
    models, monkeypatch, student, engine
):
    monkeypatch.setattr(messages, "DGLEngine", engine)
    with seeded(0, models.device):
        model = student(models.graph, WalkSettings(dim=5))
        for vectors in model.parameters():
            vectors.data.normal_()
        direction = torch.randn(len(USERS), 400)

    def results(scores):
        return scores, *torch.autograd.grad((scores * direction).sum(), list(model.parameters()))

    torch.testing.assert_close(results(model.walk(USERS)), results(dense_walk(model, USERS)))
    pairs = torch.cartesian_prod(USERS, torch.arange(400)).T
    writes = attention(models.graph).degrees("head")[USERS, None] > 0
    torch.testing.assert_close(
        model.explain(*pairs, 20).weights.sum(1), (model.score(USERS) * writes).flatten()
    )


@pytest.mark.parametrize("student", [HAM, SAM])
def test_the_student_finds_which_of_a_users_aspects_a_teacher_that_only_scores_uses(
    tmp_path, student
):
    """Users mention 4 aspects once each, and the teacher heeds one; no count gives it away."""
    rng = torch.Generator().manual_seed(0)

    def some():
        return torch.randperm(12, generator=rng).tolist()

    mentions = [(f"u{n:03}", "own", f"a{a:02}", 1) for n in range(200) for a in some()[:4]]
    mentions += [(f"v{n:03}", f"i{n:03}", f"a{a:02}", 1) for n in range(100) for a in some()[:6]]
    graph, users = aspect_graph(tmp_path, mentions), torch.arange(200)
    heeded = torch.multinomial(attention(graph).dense()[users], 1, generator=rng)[:, 0]
    table = torch.zeros(graph.num_users, graph.num_items)
    table[users] = quality(graph).dense().T[heeded]
    with seeded(0, graph.device):
        model = student(graph, WalkSettings(dim=16))
        pairs = (
            users.repeat_interleave(10),
            top_items(table[users], in_history(graph, users), 10).flatten(),
        )

        def recovered():
            named = model.explain(*pairs, 1).nodes[:, 0] - graph.start[ASPECT]
            return (named == heeded[pairs[0]]).float().mean()

        before = recovered()
        model.distill(Scores(table))
    assert before < 0.6
    assert recovered() > 0.9


@pytest.mark.parametrize("teacher", ["efm", "a2cf"])
@pytest.mark.parametrize("student", ["ham", "sam", "ham-vanilla", "sam-vanilla"])
def test_students_recover_the_shops_planted_aspects(zoo, shop, teacher, student):
    """The mentions alone point to these, so this shows that training does not lose them."""
    graph, tastes = zoo.graph, shop.tastes.query("type == @ASPECT")
    users = graph.ids[USER].find(tastes.index)
    best = top_items(zoo.teacher(teacher).score(users), zoo.dataset.seen(users), 5)
    reasons = zoo.explainer(student, teacher).explain(users.repeat_interleave(5), best.flatten(), 1)
    planted = graph.ids[ASPECT].find(tastes["id"]).repeat_interleave(5) + graph.start[ASPECT]
    assert (reasons.nodes[:, 0] == planted).float().mean() > 0.85
