"""Case studies: single bad recommendations, their masked reasons, and what became of them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kgxai.workflows.measure import Cases
from kgxai.workflows.wording import Wording


def case_studies(wording: Wording, cases: Cases, explainers: Sequence[str]) -> list[dict[str, Any]]:
    """Return three cases for each explainer, if the teacher has reasons to set beside them.

    The largest fall alone would flatter it.
    """

    def sentence(name: str, case: Tensor) -> str:
        reasons = cases.reasons[name][case]
        (worded,) = wording.reasons(cases.users[case], cases.items[case], reasons)
        return worded[0].text if worded else "No reason."

    return [
        {
            "explainer": name,
            "case": label,
            "user": wording.node(int(cases.users[case])).id,
            "item": wording.item(int(cases.items[case])).name,
            "rank_before": int(cases.ranks[case]),
            "rank_after": int(cases.ranks[case] + cases.falls[name][case]),
            "masked": sentence(name, case),
            "teachers_reason": sentence("teacher", case),
        }
        for name in explainers
        if name in cases.falls and "teacher" in cases.reasons
        for label, case in _chosen(cases.falls[name]).items()
        if len(case)
    ]


def _chosen(falls: Tensor) -> dict[str, Tensor]:
    order, fell = torch.argsort(falls, descending=True, stable=True), int((falls > 0).sum())
    return {
        "largest fall": order[:fell][:1],
        "median fall": order[1:fell][(fell - 1) // 2 :][:1],
        "no fall": order[fell:][:1],
    }
