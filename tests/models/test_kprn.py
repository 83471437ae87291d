import pytest
import torch

from kgxai.core.dataset import in_history
from kgxai.core.protocols import ScoresOnly
from kgxai.core.runtime import seeded
from kgxai.graphs import ITEM, PathSet, count_paths, sample_paths
from kgxai.graphs.paths import log_walk_probability
from kgxai.students.credit import count_rivals, node_credit, reason_weights
from kgxai.students.groups import InteractionGroups, TeacherGroups, own_review_aspects
from kgxai.students.kprn import KPRN, KPRNSettings
from kgxai.students.path_lstm import PathLSTM
from tests.graphs.reference import Reference, all_pairs, generator, listed, random_graph
from tests.helpers import build, write


class Planted:
    """A black box that likes the items which share one kind of thing with the user's."""

    def __init__(self, graph, relation):
        self.graph = graph
        self.metapath = next(n for n, m in enumerate(graph.metapaths) if m[1].name == relation)

    def score(self, users):
        pairs = torch.cartesian_prod(users, torch.arange(self.graph.num_items)).T
        return count_paths(self.graph, *pairs)[:, self.metapath].view(len(users), -1).float()


@pytest.mark.parametrize(
    ("relation", "settings"),
    [("made_by", {}), ("belongs_to", {}), ("made_by", {"form": "plain"})],
)
def test_the_student_finds_the_reason_planted_in_a_teacher_that_only_scores(
    models, relation, settings
):
    graph = models.graph
    with seeded(0, models.device):
        student = KPRN(graph, KPRNSettings(epochs=2, **settings))
        student.distill(ScoresOnly(Planted(graph, relation)))
    users = torch.arange(graph.num_users)
    reasons = student.explain(users, student.preferred[:, 0], 1)
    names = [graph.relations[r].name for r in reasons.relations[:, 0, 1]]
    assert names.count(relation) / len(names) > 0.85


def test_reasons_name_the_planted_taste_more_often_than_random_ones(models, shop):
    graph, users = models.graph, torch.arange(models.graph.num_users)
    items = models.explainer("kprn", "pgpr").preferred[:, 0]

    def share_naming_the_taste(name):
        inner = models.explainer(name, "pgpr").explain(users, items, 1).interior[:, 0].tolist()
        named = [{graph.node(n).id for n in nodes if n >= 0} for nodes in inner]
        return sum(map(set.__contains__, named, shop.tastes["id"])) / len(users)

    assert share_naming_the_taste("kprn") > share_naming_the_taste("random") + 0.04 > 0.5


@pytest.mark.parametrize("way", [PathLSTM.shared, PathLSTM.padded])
def test_either_way_of_reading_equals_an_lstm_over_each_path(way, monkeypatch):
    monkeypatch.setattr(PathLSTM, "shared", way)
    graph = random_graph(1)
    paths = sample_paths(graph, *all_pairs(graph), 8)
    with seeded(0, graph.device):
        network = PathLSTM(graph, 6, 5)

    plain = []
    for nodes, relations in zip(paths.nodes, paths.relations, strict=True):
        steps = torch.cat([relations[relations >= 0], torch.tensor([network.end])])
        states, _ = network.lstm(network.inputs(nodes[nodes >= 0].long(), steps))
        plain.append(network.head(states[[-1, -2]]))
    fast, plain = network(paths.nodes, paths.relations), torch.cat(plain, 1)

    assert (paths.relations[:, -1] < 0).any()
    torch.testing.assert_close(fast, plain)
    gradients = [
        torch.autograd.grad(s.square().sum(), list(network.parameters())) for s in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("dim", "hidden", "scale"), [(32, 32, 1), (6, 5, 1), (50, 70, 1), (8, 8, 60)]
)
def test_the_kernel_equals_the_padded_lstm_in_any_order_and_on_any_threads(
    dim, hidden, scale, threads
):
    """There are more prefixes than the kernel remembers. A large `scale` saturates the gates."""
    graph = random_graph(3, users=30, items=40)
    paths = sample_paths(graph, *all_pairs(graph), 20)
    order = torch.randperm(len(paths), generator=torch.Generator().manual_seed(0))
    with seeded(0, graph.device), torch.no_grad():
        network = PathLSTM(graph, dim, hidden)
        network.lstm.weight_ih_l0 *= scale
        hops = (paths.relations >= 0).sum(1)
        plain = network.padded(paths.nodes, paths.relations).gather(
            0, torch.stack([hops, hops - 1])
        )
        threads(1)
        fast = network(paths.nodes, paths.relations)
        threads(3)
        shuffled = network(paths.nodes[order], paths.relations[order])
    assert len(paths.nodes[:, :3].unique(dim=0)) > 1000
    torch.testing.assert_close(fast, plain)
    assert torch.equal(shuffled, fast[:, order])


def test_the_pooled_score_estimates_the_sum_over_all_paths_whatever_the_cap():
    graph = random_graph(3, users=12, items=15)
    with seeded(0, graph.device):
        whole, capped = KPRN(graph, KPRNSettings(cap=10_000)), KPRN(graph, KPRNSettings(cap=7))
    capped.load_state_dict(whole.state_dict())
    users, items = (column[:15] for column in all_pairs(graph))
    assert count_paths(graph, users, items).sum(1).max() > 30
    estimates = torch.stack([capped.pair_scores(users, items, seed).exp() for seed in range(150)])
    torch.testing.assert_close(
        estimates.mean(0), whole.pair_scores(users, items).exp(), rtol=0.1, atol=0
    )


def test_walk_probability_credit_and_rivals_agree_with_plain_loops():
    graph = random_graph(5)
    reference, (users, items) = Reference(graph), all_pairs(graph)
    paths = sample_paths(graph, users, items, 12)
    scores = torch.randn(len(paths), generator=generator(0))
    preferred = torch.tensor([[3, 0, 5], [1, 2, -1], [6, 5, 4], [-1, -1, -1], [0, 1, 2]])

    walks, credits, rivals = [], [], []
    for user, item, own in zip(users.tolist(), items.tolist(), listed(paths), strict=True):
        shares = scores[len(walks) : len(walks) + len(own)].softmax(0)
        firsts = [nodes[1] for _, nodes in own]
        lasts = [(nodes[-2], graph.metapaths[m][-1]) for m, nodes in own]
        better = [*preferred[user].tolist(), item]
        better = {j + graph.start[ITEM] for j in better[: better.index(item)] if j >= 0}
        for (m, nodes), first, last in zip(own, firsts, lasts, strict=True):
            degrees = [len(n) for n in map(reference.neighbours, nodes, graph.metapaths[m])]
            walks.append(1 / torch.tensor(degrees).prod())
            credits.append(
                shares[[f == first for f in firsts]].sum()
                * shares[[x == last for x in lasts]].sum()
            )
            rivals.append(len(better & set(reference.neighbours(*last))))

    torch.testing.assert_close(log_walk_probability(graph, paths).exp(), torch.tensor(walks))
    torch.testing.assert_close(node_credit(paths, scores).exp(), torch.tensor(credits))
    assert count_rivals(graph, paths, preferred, users, items)[0].tolist() == rivals
    assert max(rivals) > 1


def test_many_weak_paths_that_carry_the_score_beat_one_stronger_path():
    nodes = torch.tensor([[0, 1, 2, 9], [0, 3, 4, 9], [0, 3, 5, 9], [0, 6, 7, 9]])
    metapaths = torch.tensor([0, 1, 1, 1])
    paths = PathSet(
        torch.tensor([4]), metapaths, nodes, metapaths[:, None].expand(4, 3), torch.ones(4)
    )
    scores, no_penalty = torch.tensor([0.4, 0.25, 0.15, 0.2]).log(), torch.zeros(4)

    # Credits along metapath 1 are 0.4 × 0.25, 0.4 × 0.15 and 0.2 × 0.2, and it carries 0.6.
    weights = reason_weights(paths, scores, no_penalty, torch.ones(2)).exp()
    assert weights.tolist() == pytest.approx([0.4, 0.6, 0.36, 0.24])
    assert reason_weights(paths, scores, no_penalty, torch.tensor([0.9, 0.1])).argmax() == 0


def test_negatives_have_a_path_and_are_neither_owned_nor_preferred(models):
    graph = models.graph
    with seeded(0, models.device):
        source = TeacherGroups(graph, Planted(graph, "made_by"), top=20, negatives=4)
        groups, held = source.draw(torch.arange(graph.num_users)), source.held_out()
    listed_ = (groups.items[:, :, None] == source.preferred[groups.users][:, None]).any(2)
    assert listed_[:, 0].all()
    assert not listed_[:, 1:].any()
    group, place = (groups.items[:, 1:] >= 0).nonzero(as_tuple=True)
    users, negatives = groups.users[group], groups.items[group, place + 1]
    assert len(negatives) > 0.95 * 4 * len(groups.users)
    assert not in_history(graph, users).gather(1, negatives[:, None]).any()
    assert count_paths(graph, users, negatives).any(1).all()
    keys = [g.users << 32 | g.items[:, 0] for g in (groups, held)]
    assert len(keys[1]) > 500
    assert not torch.isin(*keys).any()


def test_vanilla_training_cannot_read_a_pairs_own_review(tmp_path):
    interactions = "user item split\n" + "\n".join(
        f"{p} train" for p in ("u a", "u b", "v a", "v b")
    )
    aspects = """
        user item aspect sentiment
        u    a    zoom   1
        u    a    price  1
        u    b    price  1
        v    a    price  1
    """
    dataset = build(write(tmp_path, interactions=interactions, aspects=aspects), valid=0)[0]
    graph, first = dataset.graph, torch.tensor([0])
    assert [
        graph.node(n).id for n in own_review_aspects(graph).blocked(first, first)[0].tolist()
    ] == ["zoom"]
    with seeded(0, graph.device):
        groups = InteractionGroups(graph, dataset.held_out["valid"], 4).draw(first.repeat(5))
    assert {graph.node(n).id for n in groups.blocked[groups.items[:, 0] == 0, 0].tolist()} == {
        "zoom"
    }
