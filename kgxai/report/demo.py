"""`kgxai demo`."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kgxai.core.progress import log
from kgxai.data.shop import Shop, generate_shop
from kgxai.data.summary import Summary
from kgxai.errors import UsageError
from kgxai.graphs import ASPECT
from kgxai.report.contents import Report, contents
from kgxai.report.file import check_out
from kgxai.report.write import written
from kgxai.workflows.build import build_graph
from kgxai.workflows.evaluate import Evaluation
from kgxai.workflows.explain import Explaining, Explanation
from kgxai.workflows.models import Models, WorkspacePath
from kgxai.workflows.repair.pair import Repair, Repairer
from kgxai.workflows.train import distill

_LISTED, _TRIES = 5, 20


@dataclass(frozen=True)
class Story:
    """The report has no `path` if the default file could not be written."""

    shop: Summary
    taste: str
    explanations: list[Explanation]
    evaluation: Evaluation
    repair: Repair
    report: Report


def demo(
    *,
    out: str | os.PathLike[str] | None = None,
    workspace: WorkspacePath | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Story:
    """Build the shop, distil PGPR into KPRN, evaluate, follow one dislike, and write the report.

    KPRN is measured with probes and without. The customer is chosen to show a repair that works;
    the report says how often one does. It goes to `out`, or else to kgxai-demo.html if it can.
    """
    if out is not None:
        check_out(Path(out))
    with tempfile.TemporaryDirectory(prefix="kgxai-demo-") as scratch:
        where = scratch if workspace is None else workspace
        log.info("Building a generated shop and training on it. This takes about a minute.")
        summary, shop = build_graph(workspace=where, seed=seed), generate_shop(seed)
        distill("pgpr", "kprn", probes=20, workspace=where, seed=seed, device=device)
        models = Models(where, seed=seed, device=device)
        report = contents(models, "pgpr", ["kprn-probed", "kprn"])

        explaining, repairer = Explaining(models), Repairer(models)
        for row in _likely_dislikes(shop, list(explaining.of_all(_LISTED)))[:_TRIES]:
            if (repair := repairer.repair(row.user, row.item, top=_LISTED)).outcome == "repaired":
                break
        explanations = explaining.of(repair.user, top=_LISTED)
    try:
        report = written(report, Path(out or "kgxai-demo.html"))
    except (UsageError, OSError) as error:
        log.warning("The report was not written: %s.", error)
    kind, favourite = shop.tastes.loc[repair.user]
    return Story(summary, f"{kind} “{favourite}”", explanations, report.evaluation, repair, report)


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
