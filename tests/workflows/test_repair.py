"""Repair, checked against masks that are tried one by one through the public calls."""

from functools import partial
from itertools import combinations
from types import SimpleNamespace

import pytest
import torch

import kgxai
from kgxai.core.ranking import ranks_of, top_items
from kgxai.core.reasons import AspectReasons, PathReasons
from kgxai.graphs import ALL_ITEMS, ASPECT, Mask, sample_paths
from kgxai.workflows.repair.goal import Goal
from kgxai.workflows.repair.nodes import fix_aspects
from kgxai.workflows.repair.paths import fix_paths
from kgxai.workflows.repair.survey import failure_goals, survey
from tests.helpers import run, run_json

USERS = torch.arange(2, 300, 24)  # who shop for an aspect


def rank_under(zoo, teacher, goal, nodes):
    target = goal.item if goal.scope == "item" else torch.tensor([ALL_ITEMS])
    scores = teacher.masked(Mask.of(goal.user, target, nodes.view(1, -1))).score(goal.user)
    return int(ranks_of(scores, zoo.dataset.seen(goal.user), goal.item[None]))


@pytest.mark.parametrize("scope", ["item", "user"])
@pytest.mark.parametrize("name", ["a2cf", "pgpr", "cafe"])
def test_a_set_that_is_found_takes_the_item_out(zoo, name, scope):
    repairer = kgxai.Repairer(zoo, name, "raw")
    goals = failure_goals(repairer, USERS, scope, 5, "test")
    fixed = [(goal, fix) for goal in goals if (fix := repairer.fix(goal))]
    assert len(fixed) > 3
    for goal, fix in fixed:
        assert rank_under(zoo, repairer.teacher, goal, fix.nodes) > 5
        assert torch.equal((fix.nodes >= 0).any(2), fix.reasons.present)
        assert ((fix.nodes == fix.reasons.interior) | (fix.nodes < 0)).all()


@pytest.mark.parametrize("name", ["efm", "a2cf"])
def test_no_smaller_set_of_aspects_works_and_none_is_missed(zoo, name):
    repairer, sizes = kgxai.Repairer(zoo, name, "raw"), set()
    first = zoo.graph.start[ASPECT]
    every = [torch.tensor(list(combinations(range(first, first + 20), n))) for n in range(1, 6)]
    for top in (4, 20, 60):
        for goal in failure_goals(repairer, USERS[:6], "item", top, "test"):
            room = goal.scores[0, goal.item] - goal.scores[goal.rivals].topk(top).values[-1]
            changes = [repairer.teacher.score_change(goal.user, goal.item, s[None]) for s in every]
            works = [change[0] < -room for change in changes]
            if name == "a2cf":  # the search tries only aspects that cost something alone
                costs = changes[0][0] < 0
                works = [w & costs[s - first].all(1) for w, s in zip(works, every, strict=True)]
            smallest = next((n for n, found in enumerate(works, 1) if found.any()), None)
            fix = repairer.fix(goal)
            assert (fix and int(fix.reasons.present.sum())) == smallest
            sizes.add(smallest)
    assert sizes >= {None, 1}


@pytest.mark.parametrize(("bar", "size"), [(12.5, 1), (10, 2), (6.5, 4), (4.5, 5), (3.5, None)])
def test_aspects_of_an_additive_teacher_are_taken_largest_first(zoo, bar, size):
    first, zero = zoo.graph.start[ASPECT], torch.tensor([0])
    terms = torch.zeros(zoo.graph.num_nodes + 1)  # the last is for padding
    terms[first + 3 : first + 12] = torch.tensor([1, 3, 1, 2.5, 2, 1, 1.5, 1.2, 1])
    teacher = SimpleNamespace(score_change=lambda users, items, hidden: -terms[hidden].sum(2))
    scores, rivals = torch.tensor([[14.2, bar]]), torch.tensor([[False, True]])
    goal = Goal(zero, zero, 1, "item", scores, rivals, zero[None, :0])
    credit = AspectReasons.strongest(zoo.graph, terms[None, first : first + 20], 20)
    fix = fix_aspects(zoo.graph, teacher, goal, lambda: credit)
    assert (fix and (fix.nodes[fix.nodes >= 0] - first).tolist()) == (
        size and [4, 6, 7, 9, 10][:size]
    )


class Rerouting:
    """Reaches item 0, as node 99, by the first `beam` of its (first, last) paths that stand."""

    def __init__(self, paths, beam):
        self.paths, self.beam = paths, beam

    def tracer(self, user, item):
        def trace(blocked):
            rows = [
                [p for p in self.paths if not set(p) & set(b)][: self.beam]
                for b in blocked.tolist()
            ]
            nodes = torch.full((len(rows), self.beam, 4), -1)
            for n, row in enumerate(rows):
                for place, path in enumerate(row):
                    nodes[n, place] = torch.tensor([0, *path, 99])
            scores = torch.tensor([[2.0 * bool(row), 1.0] for row in rows])
            return scores, PathReasons(nodes, nodes[..., 1:].clamp(max=0), (nodes[..., 0] + 1.0))

        return trace


@pytest.mark.parametrize("beam", [1, 3, 20])
@pytest.mark.parametrize(
    ("paths", "size", "nodes"),
    [
        ([(n, 50) for n in range(1, 12)], 1, {50}),  # a shared entity
        ([(1, n) for n in range(50, 61)], 1, {1}),  # a shared history item
        ([(1, 50), (1, 51), (1, 52), (2, 50), (3, 50)], 1, {1, 50}),  # one path crosses them all
        ([(n, last) for n in range(1, 8) for last in (50, 51, 52)], 3, {50, 51, 52}),
        ([(n, 50 + n) for n in range(1, 7)], None, None),  # six that share nothing
    ],
)
def test_what_the_paths_share_is_masked_even_if_they_come_to_light_one_by_one(
    paths, size, nodes, beam
):
    zero = torch.tensor([0])
    rivals = torch.tensor([[False, True]])
    goal = Goal(zero, zero, 1, "item", torch.tensor([[2.0, 1.0]]), rivals, zero[None, :0])
    teacher = Rerouting(paths, beam)
    fix = fix_paths(teacher, goal, lambda: teacher.tracer(zero, zero)(goal.standing)[1])
    assert (fix and int(fix.reasons.present.sum())) == size
    assert (fix and set(fix.nodes[fix.nodes >= 0].tolist())) == nodes


@pytest.mark.parametrize("name", ["pgpr", "cafe"])
def test_two_nodes_that_lie_on_one_path_are_one_reason(zoo, name):
    repairer, merges = kgxai.Repairer(zoo, name, "raw"), 0
    raw = zoo.explainer("raw", name)
    for goal in failure_goals(repairer, torch.arange(40), "item", 5, "test"):
        if not (fix := repairer.fix(goal)):
            continue
        apart = fix_paths(repairer.teacher, goal, partial(raw.explain, goal.user, goal.item, 100))
        masked = fix.nodes[fix.nodes >= 0].unique()
        assert torch.equal(masked, apart.nodes[apart.nodes >= 0].unique())
        merges += int(apart.reasons.present.sum() - fix.reasons.present.sum())
        paths = sample_paths(zoo.graph, goal.user, goal.item, 10**6).nodes
        if len(masked) == 2 and torch.isin(paths[:, 1:3], masked).all(1).any():
            assert fix.reasons.present.sum() == 1
    assert merges > 0


@pytest.mark.parametrize("name", ["pgpr", "cafe"])
def test_a_tracer_gives_the_masked_scores_and_the_teachers_own_paths(zoo, name):
    teacher, user = zoo.teacher(name), torch.tensor([7])
    item = top_items(teacher.score(user), zoo.dataset.seen(user), 1)[0]
    own = teacher.explain(user, item, 1)
    blocked = torch.cat([torch.full((1, 2), -1), own.interior[0]])
    scores, paths = teacher.tracer(user, item)(blocked)
    torch.testing.assert_close(scores, teacher.score(user.repeat(2), blocked))
    assert torch.equal(paths.nodes[0, 0], own.nodes[0, 0])
    assert not paths.using(blocked).any()


def test_the_survey_of_a2cf_equals_one_worked_out_case_by_case(zoo):
    repairer, graph = kgxai.Repairer(zoo, "a2cf", "raw"), zoo.graph
    every = torch.arange(20) + graph.start[ASPECT]
    goals = failure_goals(repairer, USERS, "user", 5, "test")
    fixed = [(goal, fix.nodes[fix.nodes >= 0]) for goal in goals if (fix := repairer.fix(goal))]
    stays = [
        rank_under(zoo, repairer.teacher, g, every[~torch.isin(every, n)]) <= 5 for g, n in fixed
    ]

    found = survey(repairer, USERS, "user", 5)
    assert found.repair.success == len(fixed) / len(goals) > 3 * found.random.success
    assert (
        found.repair.size
        == found.random.size
        == pytest.approx(sum(len(n) for _, n in fixed) / len(fixed))
    )
    assert (found.repair.pn, found.repair.ps) == (1, pytest.approx(sum(stays) / len(stays)))
    assert found.repair.displaced > 0 == survey(repairer, USERS, "item", 5).repair.displaced


def test_repairs_of_paths_beat_random_masks_and_cost_no_accuracy(trained):
    found = run_json("scrutinize", "--users", 30, "-w", trained)["repairs"]
    repair, random = found["repair"], found["random"]
    assert repair["success"] > random["success"]
    assert repair["f_ns"] > random["f_ns"]
    assert repair["ndcg_change"] >= 0


@pytest.mark.parametrize("scope", ["item", "user"])
def test_a_dislike_shows_both_lists_and_stores_nothing(trained, scope):
    case = kgxai.scrutinize(users=100, repaired_users=1, workspace=trained).largest_falls[0]
    pair = "--user", case.user, "--item", case.item, "-w", trained
    result = run_json("scrutinize", *pair, "--scope", scope)

    assert result["rank_before"] == case.rank_before <= 20 < result["rank_after"]
    assert (result["outcome"], len(result["masked"]), result["stored"]) == ("repaired", 1, None)
    before, after = ([node["id"] for node in result[when]] for when in ("before", "after"))
    assert before[case.rank_before - 1] == case.item not in after
    if scope == "item":
        assert [item for item in before if item != case.item] == after[:19]
    assert run_json("explain", *pair)[0]["rank"] == case.rank_before
    shown = run("scrutinize", *pair).stdout
    assert "It falls from" in shown
    assert "Add --apply" in shown


@pytest.mark.parametrize("name", ["efm", "a2cf", "pgpr", "cafe"])
def test_a_verified_reason_has_the_effect_that_its_mask_has(zoo, everything, name):
    graph, fell = zoo.graph, 0
    rows = kgxai.explain("u003", teacher=name, by="raw", top=8, verify=True, workspace=everything)
    for row in rows:
        user, item = (graph.ids[kind].find([getattr(row, kind)]) for kind in ("user", "item"))
        goal = SimpleNamespace(user=user, item=item, scope="item")
        for reason in row.reasons[:3]:
            inner = (
                [(n.type, n.id) for n in reason.nodes[1:-1]]
                if name in ("pgpr", "cafe")
                else [(ASPECT, reason.aspect)]
            )
            nodes = torch.tensor(
                [graph.start[kind] + graph.ids[kind].row(id_) for kind, id_ in inner]
            )
            assert reason.effect.rank_after == rank_under(zoo, zoo.teacher(name), goal, nodes)
            assert (reason.estimate, reason.effect.rank_before) == (False, row.rank)
            fell += " it falls from " in reason.effect.text
        assert all(reason.estimate and not reason.effect for reason in row.reasons[3:])
        changes = [reason.effect.score_change for reason in row.reasons[:3]]
        assert changes == sorted(changes)
    assert fell


def test_what_is_not_checked_is_labelled_an_estimate(trained):
    rows = run_json("explain", "--user", "u001", "-w", trained)
    assert all(reason["estimate"] for row in rows for reason in row["reasons"])
    assert "is an estimate" in run("explain", "--user", "u001", "-w", trained).stdout
    item = next(row["item"] for row in rows if len(row["reasons"]) == 5)
    shown = run("explain", "--user", "u001", "--item", item, "--verify", "-w", trained).stdout
    assert (shown.count("Without "), shown.count("(estimate)")) == (3, 2)
