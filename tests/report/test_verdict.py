"""The rules of the verdict, on measurements whose meaning is plain."""

import numpy as np
import pandas as pd
import pytest

from kgxai.report.verdict import UNKNOWN, verdict
from kgxai.workflows.figures import Figures

USUAL = {
    "aao": {"random": 0.1, "raw": 0.4, "teacher": 1.0},
    "apc": {"random": 2.0, "raw": 8.0, "occlusion": 20.0},
    "coverage": {"ham": 1.0},
    "ndcg": {"efm": 0.3, "popularity": 0.1, "chance": 0.01},
    "hr": {"efm": 0.5, "popularity": 0.2, "chance": 0.02},
}


def judged(users=50, maskable=True, **changes):
    """Each user is a little above or below the given mean, and alike for every model."""
    noise, rows = np.resize([0.98, 1.02], users), []
    for metric, usual in USUAL.items():
        if (changed := changes.get(metric, {})) is not None:
            for model, mean in (usual | changed).items():
                columns = {"model": model, "metric": metric, "sum": mean * noise, "count": 1}
                rows.append(pd.DataFrame({"user": range(users), **columns}))
    found = verdict(Figures(pd.concat(rows)), "efm", "ham", maskable)
    return found, {check.name: check.answer for check in found.checks}


@pytest.mark.parametrize(
    ("aao", "apc", "answers"),
    [
        (0.8, 15, ("yes", "yes", "yes")),
        (0.5, 10, ("partly", "partly", "partly")),  # above every reference, and far from the top
        (0.8, 4, ("partly", "yes", "no")),
        (0.5, 4, ("no", "partly", "no")),
        (0.1, 2, ("no", "no", "no")),
    ],
)
def test_the_answer_follows_the_way_to_the_ceiling(aao, apc, answers):
    found, checks = judged(aao={"ham": aao}, apc={"ham": apc})
    assert (found.answer, checks["likeness"], checks["effect"]) == answers
    assert found.checks[0].share == pytest.approx((aao - 0.1) / 0.9)
    assert found.checks[1].share == pytest.approx((apc - 2) / 18)


def test_a_reference_that_is_as_good_denies_a_yes_unless_both_are_nearly_perfect():
    found, checks = judged(aao={"ham": 0.95, "raw": 0.95}, apc={"ham": 15, "raw": 15})
    assert (checks["likeness"], checks["effect"]) == ("yes", "partly")
    assert "does not beat the simple rule “raw”" in found.checks[1].evidence


def test_a_clearly_better_reference_is_named_as_such():
    found, _ = judged(aao={"ham": 0.5, "raw": 0.7}, apc={"ham": 15})
    assert "worse than the simple rule “raw”" in found.checks[0].evidence


@pytest.mark.parametrize(("users", "answer"), [(20, UNKNOWN), (2000, "no")])
def test_a_no_needs_enough_users_to_rule_out_a_yes(users, answer):
    erratic = np.resize([-27.0, 33.0], users)  # 3 on average
    assert judged(users, aao=None, apc={"ham": erratic})[1]["effect"] == answer


def test_a_large_share_of_the_ceiling_is_no_good_if_random_has_it_too():
    assert judged(aao={"ham": 0.8}, apc={"ham": 16, "random": 16})[1]["effect"] == "no"


@pytest.mark.parametrize(
    ("flaw", "said"),
    [({"coverage": {"ham": 0.4}}, "get none"), ({"ndcg": {"efm": 0.01}}, "beat chance")],
)
def test_true_reasons_are_not_enough(flaw, said):
    found, _ = judged(aao={"ham": 0.9}, apc={"ham": 19}, **flaw)
    assert found.answer == "partly"
    assert said in found.summary


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ({"users": 19}, "Only 19 users"),
        ({"maskable": False}, "only gives scores"),
        ({"apc": {"ham": 0.5, "random": 0.1, "raw": 0.1, "occlusion": 0.5}}, "hardly depends"),
        ({"apc": {"ham": 20, "random": 20}}, "Even the ceiling"),
    ],
)
def test_good_figures_earn_nothing_where_the_test_has_no_force(case, said):
    found, _ = judged(**{"aao": None, "apc": {"ham": 19}} | case)
    assert found.answer == UNKNOWN
    assert said in found.checks[1].evidence


def test_with_nothing_held_out_only_the_accuracy_is_unknown():
    found, checks = judged(aao={"ham": 0.9}, apc={"ham": 19}, ndcg=None, hr=None)
    assert (found.answer, checks["accuracy"]) == ("yes", UNKNOWN)


def test_the_interval_of_a_share_of_the_ceiling_is_that_of_a_ratio():
    most = np.random.default_rng(0).exponential(10, 400)

    def share(own):
        table = pd.DataFrame({"user": range(400), "metric": "apc", "count": 1})
        parts = table.assign(model="ham", sum=own), table.assign(model="occlusion", sum=most)
        return Figures(pd.concat(parts)).apc_share("ham")

    assert tuple(vars(share(most / 2)).values()) == pytest.approx((0.5, 0.5, 0.5))
    own, draws = (
        most * np.resize([0, 1], 400),
        np.random.default_rng(1).integers(400, size=(2000, 400)),
    )
    resampled = np.quantile(own[draws].sum(1) / most[draws].sum(1), [0.025, 0.975])
    assert (share(own).low, share(own).high) == pytest.approx(resampled, abs=0.01)
