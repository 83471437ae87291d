import pytest
import torch

from kgxai.core.reasons import PathReasons
from kgxai.workflows.drivers import drivers, hubs_of
from kgxai.workflows.measure import Listed
from kgxai.workflows.wording import Wording
from tests.helpers import build, write

# Three users have the kit, and Acme makes three items. Nothing else stands out.
INTERACTIONS = """
user item split
ann  kit  train
ann  bag  train
bob  kit  train
bob  cap  train
cy   kit  train
cy   pen  train
"""
ASPECTS = "user item aspect sentiment\nann kit price 1\nbob cap price 1"
TRIPLES = """
head_type head relation tail_type tail
item      kit  made_by  brand     Acme
item      cap  made_by  brand     Acme
item      pen  made_by  brand     Acme
item      bag  made_by  brand     Zeta
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    tables = {"interactions": INTERACTIONS, "aspects": ASPECTS, "triples": TRIPLES}
    return build(write(tmp_path_factory.mktemp("drivers"), **tables), valid=0)[0]


def paths(graph, *routes):
    """Each route is its nodes' IDs, or "" for no path. Their types tell the relations."""
    number = {graph.node(n).id: n for n in range(graph.num_nodes)}
    steps = {(r.head, r.tail): graph.number(r) for r in graph.relations}
    nodes, relations = torch.full((len(routes), 1, 4), -1), torch.full((len(routes), 1, 3), -1)
    for pair, route in enumerate(routes):
        for hop, name in enumerate(route.split()):
            nodes[pair, 0, hop] = number[name]
            if hop:
                ends = (graph.node(int(n)).type for n in nodes[pair, 0, hop - 1 : hop + 1])
                relations[pair, 0, hop - 1] = steps[tuple(ends)]
    return PathReasons(nodes, relations, torch.ones(len(routes), 1))


def test_a_hub_has_more_links_than_the_others_of_its_type(dataset):
    graph = dataset.graph
    assert [graph.node(n).id for n in hubs_of(graph).nonzero()[:, 0].tolist()] == ["kit", "Acme"]


def test_the_shares_are_those_of_a_count_by_hand(dataset):
    graph = dataset.graph
    given = "ann kit Acme cap", "ann kit Acme pen", "bob kit ann bag", "ann price cap", ""
    chance = "ann price cap", "ann kit cy pen", "bob kit ann bag", "ann price cap", ""
    reasons = {"kprn": paths(graph, *given), "random": paths(graph, *chance)}
    listed = Listed(torch.tensor([0, 0, 1, 0, 2]), torch.tensor([1, 3, 0, 1, 0]), reasons)
    found = drivers(Wording(dataset), listed)

    def means(shares):
        return shares["kprn"].mean, shares["random"].mean

    assert (found.pairs, found.items) == (5, 3)
    assert means(found.coverage) == (0.8, 0.8)
    assert means(found.no_fact) == (0.5, 1)
    assert means(found.only_interactions) == (0.25, 0.5)
    assert means(found.hubs) == (0.75, 0.5)
    nodes = [*found.entities, *found.past_items, *found.aspects]
    assert [(d.id, d.hub, d.shares["kprn"], d.shares["random"]) for d in nodes] == [
        ("Acme", True, 0.5, 0),
        ("kit", True, 0.75, 0.5),
        ("price", False, 0.25, 0.5),
    ]
    assert {d.name: d.shares["kprn"] for d in found.metapaths} == {
        "The same brand as a past item": 0.5,
        "Other people with the same past item": 0.25,
        "An aspect that the user wrote about": 0.25,
    }
    assert (
        found.metapaths[0].example
        == "Because you chose kit, which shares its brand (Acme) with it."
    )
