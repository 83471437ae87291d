import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kgxai.metrics.statistics import ByUser


def by_user(sums, counts=1, users=None):
    return ByUser(pd.DataFrame({"sum": sums, "count": counts}, index=users))


def test_with_one_value_each_the_interval_and_the_test_are_the_textbook_ones():
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    expected = stats.ttest_1samp(first, 0).confidence_interval()
    assert by_user(first).interval() == pytest.approx(tuple(expected))
    lead, p = by_user(first).against(by_user(second))
    assert (lead, p) == pytest.approx(
        ((first - second).mean(), stats.ttest_rel(first, second).pvalue)
    )


def test_more_copies_of_a_users_value_add_no_certainty():
    values = np.random.default_rng(0).normal(size=30)
    copies = by_user(np.tile(values, 20), users=np.tile(np.arange(30), 20))
    assert copies.interval() == pytest.approx(by_user(values).interval())


def test_the_interval_covers_the_truth_95_times_in_100_when_users_differ_in_size():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        counts = rng.integers(1, 20, 80)
        low, high = by_user((3 + rng.normal(size=80)) * counts, counts).interval()
        covered += low < 3 < high
    assert 0.91 < covered / 300 < 0.98


def test_users_are_paired_by_id_and_degenerate_cases_give_no_nan():
    first = by_user([1.0, 2, 3, 99], users=[0, 1, 2, 7])
    assert first.against(by_user([2.0, 1, 0], users=[2, 1, 0])) == (1, 0)
    assert first.against(first) == (0, 1)
    assert not first.beats(first)
    assert by_user([1.0]).interval() is None
    assert by_user([0.0], 0).mean is None
