from itertools import combinations

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from kgxai.baselines import prince
from kgxai.baselines.ceilings import AspectOcclusion, PathOcclusion
from kgxai.baselines.counter import CountERSettings
from kgxai.baselines.counter_forms import AspectCountER, PathCountER
from kgxai.baselines.prince import AspectPrince, PathPrince, decisive_leads
from kgxai.baselines.references import PopularAspects, RawAspects, SharedAspects
from kgxai.core.aspects import attention, quality
from kgxai.core.dataset import in_history
from kgxai.core.ranking import top_items
from kgxai.core.reasons import PathReasons
from kgxai.core.runtime import seeded
from kgxai.graphs import ASPECT, ITEM, Mask, count_paths, enumerate_paths, sample_paths
from kgxai.graphs.paths import log_walk_probability
from tests.graphs.reference import Reference, all_pairs, generator, random_graph
from tests.helpers import Scores, aspect_graph, build, write

ONE, USERS = tensor([0]), torch.arange(0, 300, 10)


def names(graph, reasons):
    return [graph.node(node).id for node in reasons.nodes[0].tolist() if node >= 0]


def best_pairs(zoo, teacher, top=5):
    best = top_items(zoo.teacher(teacher).score(USERS), zoo.dataset.seen(USERS), top)
    return USERS.repeat_interleave(top), best.flatten()


def test_the_references_that_need_no_learning(tmp_path):
    mine = [("u", "own", aspect, 1) for aspect in "abbc"]
    theirs = [("v", "i", aspect, 1) for aspect in "abddddd"]
    graph = aspect_graph(tmp_path, mine + theirs)
    assert names(graph, RawAspects(graph).explain(ONE, ONE, 5)) == ["b", "a"]
    assert names(graph, PopularAspects(graph).explain(ONE, ONE, 3)) == ["d", "b", "a"]
    drawn = {tuple(names(graph, SharedAspects(graph, n).explain(ONE, ONE, 5))) for n in range(9)}
    assert drawn == {("a", "b"), ("b", "a")}


def test_raw_takes_the_likeliest_path_and_popular_that_of_the_commonest_metapath(zoo):
    graph, pairs = zoo.graph, best_pairs(zoo, "pgpr")
    totals = count_paths(graph, *all_pairs(graph)).sum(0).tolist()
    raw, popular = (zoo.explainer(name, "pgpr").explain(*pairs, 1) for name in ("raw", "popular"))
    (paths,) = enumerate_paths(graph, *pairs)
    columns = log_walk_probability(graph, paths), paths.metapaths, paths.nodes
    split = (column.split(paths.counts.tolist()) for column in columns)
    for pair, (log_p, kinds, nodes) in enumerate(zip(*split, strict=True)):
        commonest = max(kinds.tolist(), key=totals.__getitem__)
        assert raw.nodes[pair, 0].tolist() == nodes[log_p.argmax()].tolist()
        along = log_p.masked_fill(kinds != commonest, -torch.inf)
        assert popular.nodes[pair, 0].tolist() == nodes[along.argmax()].tolist()


@given(st.integers(0, 999))
def test_pagerank_without_a_users_edges_equals_networkx_on_that_graph(seed):
    graph = random_graph(seed)
    pagerank, network = PathPrince(graph, None).pagerank, Reference(graph).nx
    weights = tensor(nx.to_numpy_array(network, range(graph.num_nodes)))
    steps = weights / weights.sum(1, keepdim=True).clamp(min=1)
    steps[0] = 0
    expected = 0.15 * torch.linalg.inv(torch.eye(graph.num_nodes) - 0.85 * steps)[:, 1:]
    nodes = torch.arange(graph.num_nodes)
    found = pagerank.without(0 * nodes, nodes, nodes[1:].expand(len(nodes), -1))
    torch.testing.assert_close(found.double(), expected, atol=1e-4, rtol=0)


def test_princes_leads_add_up_to_more_than_0_exactly_where_pagerank_prefers_the_item(zoo):
    graph, pairs = zoo.graph, torch.randint(400, (2, 300), generator=generator(0))
    pagerank, users = PathPrince(graph, None).pagerank, torch.arange(300)
    actions, targets = pagerank.steps.take(users), pairs.T + graph.start[ITEM]
    reach = pagerank.without(actions.heads, actions.tails, targets[actions.heads])
    sums = torch.bincount(actions.heads, actions.values * (reach[:, 0] - reach[:, 1]))
    own = pagerank.between(users[:, None], targets)
    clear = (own[:, 0] - own[:, 1]).abs() > 1e-5
    assert clear.sum() > 250
    assert torch.equal((sums > 0)[clear], (own[:, 0] > own[:, 1])[clear])


@given(st.lists(st.lists(st.tuples(*[st.integers(-4, 6)] * 3), max_size=5), min_size=1, max_size=4))
def test_the_rival_that_needs_the_fewest_actions_removed_decides(pairs):
    def by_trying_every_set(actions):
        options = [
            (size, sum(kept), rival)
            for rival, leads in enumerate(zip(*actions, strict=True))
            for size in range(1, len(leads))
            for kept in combinations(leads, len(leads) - size)
            if sum(kept) < 0 < sum(leads)
        ]
        return [action[min(options, default=[0])[-1]] for action in actions]

    leads = tensor([action for actions in pairs for action in actions]).float().view(-1, 3)
    found = decisive_leads(leads, tensor([len(actions) for actions in pairs]))
    assert found.tolist() == [lead for actions in pairs for lead in by_trying_every_set(actions)]


def test_prince_names_what_sets_an_item_apart_from_the_teachers_next_one(tmp_path):
    mine = [("u", "own", aspect, 1) for aspect in "ab"]
    theirs = [("v", "i", "a", 1), ("v", "i", "b", 1), ("w", "j", "a", 1), ("x", "k", "b", 1)]
    graph = aspect_graph(tmp_path, mine + theirs)
    for scores, expected in (([2, 1, 3, 9], ["b", "a"]), ([2, 3, 1, 9], ["a", "b"])):
        teacher = Scores(tensor([scores]).float())  # for i, j, k and the user's own item
        assert names(graph, AspectPrince(graph, teacher).explain(ONE, ONE, 5)) == expected


def test_princes_chunks_change_memory_and_not_reasons(zoo, monkeypatch):
    explainer, pairs = zoo.explainer("prince", "pgpr"), best_pairs(zoo, "pgpr")
    whole = explainer.explain(*pairs, 2)
    monkeypatch.setitem(prince._ACTIONS, "cpu", 300)
    assert torch.equal(explainer.explain(*pairs, 2).nodes, whole.nodes)


def test_counter_changes_only_what_it_takes_and_then_follows_the_gradient(models):
    model = AspectCountER(models.graph, CountERSettings(steps=400, step_size=0.01, margin=0))
    slopes, pair = tensor([0.01, 0.05, -0.02, 0.02] * 2), tensor([0, 0, 0, 0, 1, 1, 1, 1])

    def score(change):
        return tensor([0.6, 0.4]).index_add(0, pair, slopes * change)

    weights = model.least_change(score, tensor([4, 4]), torch.full((8,), -5.0), tensor([0.5, 0.5]))
    assert weights.view(2, 4).argsort(descending=True).tolist() == [[1, 3, 0, 2]] * 2
    assert score(-weights.float())[0].item() == pytest.approx(0.5, abs=0.01)
    assert weights[2] < 1e-5 > weights[4:].max()  # the second pair is out of the list already


def test_counter_finds_the_aspects_that_a_teacher_heeds(models):
    """The teacher heeds the first ten aspects alone, which raw X·Y cannot know."""
    graph = models.graph
    x, y = attention(graph).dense(), quality(graph).dense()
    table, users = x[:, :10] @ y[:, :10].T, torch.arange(300)
    with seeded(0, models.device):
        model = AspectCountER(graph, CountERSettings())
        model.distill(Scores(table))
    pairs = torch.cartesian_prod(users, torch.arange(400)).T
    shared = (x[pairs[0]] * y[pairs[1]] > 0).view(-1, 2, 10).any(2).all(1)

    def heeded(explainer):
        return (
            (explainer.explain(*pairs[:, shared], 1).nodes < graph.start[ASPECT] + 10)
            .float()
            .mean()
        )

    best = top_items(table, in_history(graph, users), 1)[:, 0]
    # Even for the top item, where G is nearly 1, Δ has to leave 0.
    assert (
        model.explain(users, best, 1).weights[table[users, best] > 0] > 0.1
    ).float().mean() > 0.9
    assert heeded(model) > 0.85 > 0.65 > heeded(RawAspects(graph))


def test_counter_finds_the_metapath_that_a_teacher_follows(models):
    graph = models.graph
    pairs = all_pairs(graph)
    counts = count_paths(graph, *pairs)
    with seeded(0, models.device):
        model = PathCountER(graph, CountERSettings())
        model.distill(Scores(counts[:, 1].view(300, 400).float()))
    unseen = ~in_history(graph, torch.arange(300)).flatten()
    rows = (unseen & (counts[:, :2] > 0).all(1)).nonzero()[::50, 0]
    second = model.explain(*pairs[:, rows], 1).relations[:, 0, 1]
    assert (second == graph.number(graph.metapaths[1][1])).float().mean() > 0.9


@pytest.mark.parametrize("teacher", ["efm", "a2cf"])
def test_occlusion_equals_masking_each_aspect_by_hand(zoo, teacher):
    graph, model, (users, items) = zoo.graph, zoo.teacher(teacher), best_pairs(zoo, teacher, top=1)
    rows, losses = torch.arange(len(users)), []
    for aspect in range(graph.num_aspects):
        mask = Mask(users, items, torch.full_like(users, graph.start[ASPECT] + aspect))
        losses.append((model.score(users) - model.masked(mask).score(users))[rows, items])
    found = AspectOcclusion(graph, model).explain(users, items, 3)
    expected = torch.stack(losses, 1).topk(3).values.clamp(min=0)
    torch.testing.assert_close(found.weights, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("teacher", ["pgpr", "cafe"])
def test_occlusion_of_a_few_paths_costs_nearly_as_much_as_the_best_of_all(zoo, teacher):
    model, pairs = zoo.teacher(teacher), best_pairs(zoo, teacher, top=12)
    paths = sample_paths(zoo.graph, *pairs, 1000)
    every = PathReasons.among(paths, paths.stands_for, int(paths.counts.max()))
    best = model.score_change(*pairs, every.interior).amin(1).clamp(max=0)
    chosen = zoo.explainer("occlusion", teacher).explain(*pairs, 1)
    assert model.score_change(*pairs, chosen.interior).sum() < 0.95 * best.sum() < 0


def test_occlusion_hides_the_node_that_all_of_the_teachers_paths_share(tmp_path):
    facts = [f"item {item} has tag {tag}" for item, tag in ("a1", "a2", "b1", "c2", "x1", "x2")]
    source = write(
        tmp_path,
        interactions="user item split\n u a train\n u b train\n u c train",
        triples="\n".join(["head_type head relation tail_type tail", *facts]),
    )
    graph = build(source, valid=0)[0].graph
    paths = sample_paths(graph, ONE, tensor([3]), 9)  # through a1, a2, b1 and c2

    class Teacher:
        """Reaches x through a2, its favourite, and b1. Only a1 shares a node with both."""

        def explain(self, users, items, k):
            weights = tensor([0.7, 0.3])
            return PathReasons.strongest(
                paths.nodes[own], paths.relations[own], weights, tensor([2]), k
            )

        def score_change(self, users, items, hidden):
            hit = hidden[0, :, None, :, None] == paths.nodes[own, None, 1:3]
            return -hit.any(3).any(2).all(1).float()[None]

    inner = ["".join(graph.node(n).id for n in path[1:3]) for path in paths.nodes.tolist()]
    own = [inner.index("a2"), inner.index("b1")]
    found = PathOcclusion(graph, Teacher()).explain(ONE, tensor([3]), 1)
    assert found.nodes[0, 0].tolist() == paths.nodes[inner.index("a1")].tolist()
