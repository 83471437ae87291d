"""Students that may ask "what if this were masked?", and the anchored student without probes."""

from collections import Counter

import pytest
import torch

import kgxai
from kgxai.core.aspects import attention, quality
from kgxai.core.protocols import ScoresOnly
from kgxai.core.queries import Queries
from kgxai.core.ranking import top_items
from kgxai.core.runtime import seeded
from kgxai.graphs import ASPECT
from kgxai.metrics.faithfulness import aao, ngld
from kgxai.students.anchored import Anchored, AnchoredSettings
from kgxai.workflows.figures import Figures
from kgxai.workflows.measure import compare, unprobed
from kgxai.workflows.registry import entry_of
from tests.helpers import BRIEF, TINY, Scores, run, run_json, write


def sealed(teacher, asked):
    """Return a teacher that has `score` and `masked` and nothing else, and counts its queries."""

    class Sealed:
        __slots__ = ()

        def score(self, users):
            return teacher.score(users)

        def masked(self, mask):
            class View:
                __slots__ = ()

                def score(self, users):
                    asked.update(users[torch.isin(users, mask.users)].tolist())
                    return teacher.masked(mask).score(users)

            return View()

    return Sealed()


def probe(zoo, base, teacher, **settings):
    entry = entry_of(base[0] + "-probed")
    settings = entry.settings_class(**settings)
    with seeded(0, zoo.device):
        student = entry.model_class(entry.kind)(zoo.graph, settings, zoo.explainer(*base))
        queries = Queries(zoo.graph, teacher, settings.probes)
        student.distill(ScoresOnly(teacher), queries)
    return student.eval(), queries


def pairs_of(zoo, teacher, users, top=10):
    best = top_items(teacher.score(users), zoo.dataset.seen(users), top)
    return users.repeat_interleave(top), best.flatten()


@pytest.mark.parametrize(
    ("name", "of", "settings"),
    [
        ("anchored", "efm", {}),
        ("anchored", "efm", {"reads": "item"}),
        ("ham", "efm", {}),
        ("sam", "efm", {}),
        ("kprn", "pgpr", {"probed_users": 32}),
    ],
)
def test_a_teacher_that_exposes_only_masked_scores_teaches_within_the_budget(
    zoo, name, of, settings
):
    teacher, asked = zoo.teacher(of), Counter()
    student, queries = probe(zoo, (name, of), sealed(teacher, asked), probes=12, **settings)

    assert max(asked.values()) == 12
    assert sum(asked.values()) == queries.total
    probed = (student.probed_items(torch.arange(300)) >= 0).any(1).nonzero()[:, 0]
    assert set(probed.tolist()) == set(asked)
    pairs = pairs_of(zoo, teacher, probed)
    own, metric = teacher.explain(*pairs, 5), ngld if name == "kprn" else aao
    before, after = (
        metric(own, s.explain(*pairs, 5)).nanmean() for s in (zoo.explainer(name, of), student)
    )
    # HAM names only mentioned aspects, and the shop's pairs share too few to put in another order.
    assert after > before + 0.02 or name == "ham"


def test_the_quick_call_gives_the_answers_of_the_plain_one(zoo):
    teacher, users = zoo.teacher("a2cf"), torch.tensor([3, 9])
    items = torch.tensor([[1, 5, 7], [2, 5, 300]])
    hidden = zoo.graph.start[ASPECT] + torch.tensor([[[0], [4]], [[4], [9]]])
    quick, plain = (Queries(zoo.graph, t, 2) for t in (teacher, sealed(teacher, Counter())))
    torch.testing.assert_close(
        quick.changes(users, items, hidden), plain.changes(users, items, hidden)
    )
    assert quick.total == plain.total == 4
    with pytest.raises(RuntimeError, match="more than 2 queries"):
        quick.changes(users, items, hidden)


@pytest.mark.parametrize("reads", ["list", "item"])
def test_a_loss_that_was_measured_is_the_reasons_weight(zoo, reads):
    teacher, graph = zoo.teacher("a2cf"), zoo.graph
    student, _ = probe(zoo, ("ham", "a2cf"), teacher, probes=3, epochs=1, reads=reads)
    users, place, column = (student.losses > 0).nonzero(as_tuple=True)
    items = student.probed_items(users).gather(1, place[:, None])[:, 0]
    nodes = student.asked[users, column].long() + graph.start[ASPECT]

    reasons = student.explain(users, items, graph.num_aspects)
    weights = (reasons.weights * (reasons.nodes == nodes[:, None])).sum(1)
    lost = -teacher.score_change(users, items, nodes[:, None, None])[:, 0]
    assert len(lost) > 300
    torch.testing.assert_close(weights, lost)


def test_probing_leaves_the_student_beneath_it_as_it_was(zoo):
    before = {name: t.clone() for name, t in zoo.explainer("anchored", "efm").state_dict().items()}
    probe(zoo, ("anchored", "efm"), zoo.teacher("efm"), probes=2, epochs=1)
    torch.testing.assert_close(
        zoo.explainer("anchored", "efm").state_dict(), before, rtol=0, atol=0
    )


def test_from_scores_alone_anchored_finds_which_aspects_a_planted_teacher_uses(zoo):
    """Two teachers add up X·Y over opposite halves of the aspects. The mentions are the same."""

    graph, users = zoo.graph, torch.arange(300)
    shares = []
    for half in (slice(0, 10), slice(10, 20)):
        teacher = Scores(attention(graph).dense()[:, half] @ quality(graph).dense()[:, half].T)
        with seeded(0, zoo.device):
            student = Anchored(graph, AnchoredSettings())
            student.distill(teacher)
        reasons = student.eval().explain(*pairs_of(zoo, zoo.teacher("efm"), users), 20)
        shares.append(
            torch.bincount(reasons.nodes.flatten() - graph.start[ASPECT], reasons.shares.flatten())
        )
    assert (shares[0] > shares[1]).tolist() == [True] * 10 + [False] * 10


def test_anchored_names_the_aspect_that_a_customer_shops_for(zoo, shop):
    planted = shop.tastes[shop.tastes["type"] == ASPECT]["id"]
    users, items = pairs_of(zoo, zoo.teacher("efm"), zoo.graph.ids["user"].find(planted.index), 1)
    best = zoo.explainer("anchored", "efm").explain(users, items, 1).nodes[:, 0]
    assert (planted == [zoo.graph.node(node).id for node in best.tolist()]).mean() > 0.9


def test_distill_counts_queries_and_evaluate_shows_pairs_that_were_never_probed(copied):
    result = run_json("distill", "--teacher", "efm", "--probes", 6, "-w", copied)
    assert (result["model"], result["training"]["queries"]) == ("anchored-probed", 300 * 6)
    assert (
        "1,800 masked queries"
        in run("distill", "--teacher", "efm", "--probes", 6, "-w", copied).stdout
    )

    rows = run_json("evaluate", "-w", copied)["explainers"]
    own = rows["anchored-probed"]
    assert (own["queries"], rows["raw"]["queries"], rows["raw"]["unprobed"]) == (1800, None, None)
    assert own["aao"] != own["unprobed"]["aao"] > rows["random"]["aao"]
    assert 0.5 < own["unprobed"]["apc_share"] <= 1.05
    assert "no probe read" in run("evaluate", "-w", copied).stdout


def test_for_users_who_were_never_probed_every_pair_counts_as_such(everything, zoo):

    explainers = {name: zoo.explainer(name, "pgpr") for name in ("kprn-probed", "occlusion")}
    read = (explainers["kprn-probed"].probed_items(torch.arange(300)) >= 0).any(1)
    for users, same in ((~read, True), (read, False)):
        figures = Figures(compare(zoo, "pgpr", explainers, users.nonzero()[:20, 0]))
        for metric in ("ngld", "apc"):
            means = [
                figures.mean(name, metric) for name in ("kprn-probed", unprobed("kprn-probed"))
            ]
            assert (means[0] == means[1]) == same


@pytest.mark.parametrize("teacher", ["efm", "a2cf", "pgpr", "cafe"])
def test_probes_run_on_a_graph_of_two_users(tmp_path, teacher):
    where = {"workspace": tmp_path / "w"}
    kgxai.build_graph(write(tmp_path / "data", **TINY), **where)
    settings = {"pgpr": BRIEF, "cafe": {"transe.epochs": 2, "cafe.epochs": 1}}.get(teacher, {})
    assert kgxai.distill(teacher, probes=20, settings=settings, **where).training.queries <= 40
    assert [row.item for row in kgxai.explain("ann", verify=True, **where)] == ["bag"]
    assert kgxai.evaluate(**where).teacher.hr == 1
