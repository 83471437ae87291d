"""`kgxai demo`."""

import tempfile
from dataclasses import dataclass

import pandas as pd

from kgxai.core.progress import log
from kgxai.data.shop import Shop, generate_shop
from kgxai.data.summary import Summary
from kgxai.graphs import ASPECT
from kgxai.workflows.build import build_graph
from kgxai.workflows.evaluate import Evaluation, evaluate
from kgxai.workflows.explain import Explanation, explain, explain_all
from kgxai.workflows.models import WorkspacePath
from kgxai.workflows.repair.pair import Repair, scrutinize_pair
from kgxai.workflows.train import distill

_LISTED, _TRIES = 5, 20


@dataclass(frozen=True)
class Story:
    shop: Summary
    taste: str
    explanations: list[Explanation]
    evaluation: Evaluation
    repair: Repair


def demo(*, workspace: WorkspacePath | None = None, seed: int = 0, device: str = "auto") -> Story:
    """Build the shop, distil PGPR into KPRN, evaluate, and follow one customer's dislike.

    The customer is chosen to show a repair that works; the evaluation says how often one does.
    """
    with tempfile.TemporaryDirectory(prefix="kgxai-demo-") as scratch:
        where = scratch if workspace is None else workspace
        log.info("Building a generated shop and training on it. This takes under a minute.")
        summary, shop = build_graph(workspace=where, seed=seed), generate_shop(seed)
        distill("pgpr", "kprn", workspace=where, seed=seed, device=device)
        evaluation = evaluate(workspace=where, seed=seed, device=device)

        lists = list(explain_all(top=_LISTED, workspace=where, device=device))
        for row in _likely_dislikes(shop, lists)[:_TRIES]:
            repair = scrutinize_pair(
                row.user, row.item, top=_LISTED, workspace=where, device=device
            )
            if repair.outcome == "repaired":
                break
        explanations = explain(repair.user, top=_LISTED, workspace=where, device=device)
    kind, favourite = shop.tastes.loc[repair.user]
    return Story(summary, f"{kind} “{favourite}”", explanations, evaluation, repair)


def _likely_dislikes(shop: Shop, rows: list[Explanation]) -> list[Explanation]:
    """Put first the odd items out, in lists that otherwise fit their customer's planted taste.

    A brand or a category shows in the products' names, so those tastes are easiest to follow.
    """
    table = pd.DataFrame({"user": [row.user for row in rows]}).join(shop.tastes, on="user")
    table["fits"] = [
        shop.products.at[row.item, kind] == favourite
        for row, kind, favourite in zip(rows, table["type"], table["id"], strict=True)
    ]
    odd_one_out = ~table["fits"] & (table["type"] != ASPECT)
    appeal = table.groupby("user")["fits"].transform("sum") * odd_one_out
    return [rows[n] for n in appeal.sort_values(ascending=False, kind="stable").index]
