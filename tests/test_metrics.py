"""Worked examples whose answers are known without running the code."""

import math
from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from kgxai.core.ranking import ranks_of, top_items
from kgxai.core.reasons import AspectReasons, PathReasons
from kgxai.graphs.segments import segment_logsumexp, segment_mean, segment_top
from kgxai.metrics.accuracy import by_chance, hit_rate, ndcg
from kgxai.metrics.faithfulness import aao, ngld, path_matches
from kgxai.metrics.fidelity import item_overlap, spearman
from kgxai.metrics.scrutability import position_change

NO_PATH = ([-1] * 4, [-1] * 3)


def reasons(*paths):
    nodes, relations = (tensor(column)[:, None] for column in zip(*paths, strict=True))
    return PathReasons(nodes, relations, torch.ones(len(paths), 1))


def test_ngld_counts_nodes_and_relations_as_tokens():
    own = [1, 2, 20, 9], [0, 2, 3]
    others = [([1, 3, 20, 9], [0, 2, 3]), ([1, 3, 30, 9], [0, 4, 5]), ([1, 40, 9, -1], [6, 9, -1])]
    found = ngld(reasons(*[own] * 5), reasons(*others, own, NO_PATH))
    assert found.tolist() == pytest.approx([6 / 7, 3 / 7, 2 / 7, 1, 0])
    assert ngld(reasons(NO_PATH), reasons(own)).isnan().all()


def test_exact_and_same_metapath_rates():
    own = [1, 2, 20, 9], [0, 2, 3]
    others = own, ([1, 3, 20, 9], [0, 2, 3]), ([1, 2, 20, 9], [0, 4, 5]), NO_PATH, NO_PATH
    exact, metapath = path_matches(reasons(*[own] * 4, NO_PATH), reasons(*others))
    assert exact.tolist() == pytest.approx([1, 0, 0, 0, math.nan], nan_ok=True)
    assert metapath.tolist() == pytest.approx([1, 1, 0, 0, math.nan], nan_ok=True)


def test_aao_is_a_share_and_a_short_list_still_divides_by_k():
    def aspects(*lists):
        return AspectReasons(tensor(lists), torch.ones(len(lists), 2), torch.ones(len(lists)))

    teacher = aspects([1, 2], [1, 4], [1, 2], [1, 2], [-1, -1])
    found = aao(teacher, aspects([2, 3], [4, 1], [2, -1], [-1, -1], [-1, -1]))
    assert found[:2].mean() == 0.75
    assert found[2:].tolist() == pytest.approx([0.5, 0, math.nan], nan_ok=True)


@pytest.mark.parametrize(("candidates", "reachable", "k"), [(5, 2, 3), (2, 1, 4), (4, 0, 2)])
def test_chance_is_the_mean_over_every_order(candidates, reachable, k):
    hits = tensor(list(permutations(range(candidates))))[:, :k] < reachable
    found = by_chance(tensor([candidates]), tensor([reachable]), tensor([2]), k)
    assert found["hr"].item() == pytest.approx(hit_rate(hits).mean().item())
    assert found["ndcg"].item() == pytest.approx(
        ndcg(hits, torch.full((len(hits),), 2)).mean().item()
    )


def test_apc_re_ranks_once_with_all_of_a_users_masks_in_place():
    before, after = tensor([[0.9, 0.8, 0.7, 0.6, 0.5]]), tensor([[0.55, 0.8, 0.65, 0.6, 0.5]])
    for ranks in (None, tensor([[1, 3]])):
        found = position_change(before, after, before < 0, tensor([[0, 2]]), ranks)
        assert found.tolist() == [[3, -1]]


def test_hit_rate_and_ndcg():
    hits = tensor([[0, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 1, 1]]).bool()
    assert hit_rate(hits).tolist() == [1, 1, 0, 1]
    assert ndcg(hits, tensor([2, 2, 1, 9])).tolist() == pytest.approx(
        [0.386853, 0.650921, 0, 1], abs=1e-6
    )


def test_item_overlap_ignores_padding():
    teacher, student = (
        tensor([[1, 2, 3], [1, 2, 3], [1, -1, -1]]),
        tensor([[3, 4, 1], [4, 5, 6], [1, -1, -1]]),
    )
    assert item_overlap(teacher, student).tolist() == [2, 0, 1]


def test_spearman_averages_tied_ranks_and_leaves_out_seen_items():
    teacher = tensor([[4.0, 3, 9, 2, 1]] * 3)
    student = tensor([[3.0, 4, 0, 1, 2], [2, 1, 0, 0, 0], [5, 5, 0, 5, 5]])
    found = spearman(teacher, student, teacher == 9)
    assert found.tolist() == pytest.approx([0.6, 0.948683, math.nan], abs=1e-6, nan_ok=True)


@given(
    st.lists(st.tuples(st.integers(-2, 2), st.booleans()), min_size=1, max_size=12),
    st.integers(1, 14),
)
def test_ranking_is_by_falling_score_then_rising_id_without_seen_items(items, k):
    scores, seen = (tensor([column]) for column in zip(*items, strict=True))
    expected = sorted(
        (n for n, (_, has) in enumerate(items) if not has), key=lambda n: -items[n][0]
    )
    assert [n for n in top_items(scores.float(), seen, k)[0].tolist() if n >= 0] == expected[:k]
    ranks = ranks_of(scores.float(), seen, tensor([expected], dtype=torch.long))
    assert ranks.tolist() == [list(range(1, len(expected) + 1))]


def test_pooling_paths():
    scores, counts = tensor([2.0, 0, -1, 5], requires_grad=True), tensor([3, 0, 1])
    assert segment_mean(scores, counts).tolist() == pytest.approx([1 / 3, -math.inf, 5])
    pooled = segment_logsumexp(scores, counts)
    assert pooled.tolist() == pytest.approx([2.169846, -math.inf, 5])
    (gradient,) = torch.autograd.grad(pooled[[0, 2]].sum(), scores)
    assert gradient.tolist() == pytest.approx([*scores[:3].softmax(0).tolist(), 1])
    assert segment_top(tensor([1.0, 3, 3, 0]), counts, 2).tolist() == [[1, 2], [-1, -1], [3, -1]]
