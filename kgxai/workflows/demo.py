"""`kgxai demo`."""

import tempfile
from dataclasses import dataclass

from kgxai.core.progress import log
from kgxai.data.shop import generate_shop
from kgxai.data.summary import Summary
from kgxai.workflows.build import build_graph
from kgxai.workflows.evaluate import Evaluation, evaluate
from kgxai.workflows.explain import Explanation, explain
from kgxai.workflows.models import WorkspacePath
from kgxai.workflows.scrutinize import Repair, scrutinize, scrutinize_pair
from kgxai.workflows.train import distill


@dataclass(frozen=True)
class Story:
    shop: Summary
    taste: str
    explanations: list[Explanation]
    evaluation: Evaluation
    repair: Repair


def demo(*, workspace: WorkspacePath | None = None, seed: int = 0, device: str = "auto") -> Story:
    """Build the shop, distil PGPR into KPRN, evaluate, and follow one customer's dislike.

    The dislike is one that masking repairs, if a sample has any; the evaluation says how many are.
    """
    with tempfile.TemporaryDirectory(prefix="kgxai-demo-") as scratch:
        where = scratch if workspace is None else workspace
        log.info("Building a generated shop and training on it. This takes about a minute.")
        shop = build_graph(workspace=where, seed=seed)
        distill("pgpr", "kprn", workspace=where, seed=seed, device=device)
        evaluation = evaluate(ranked_users=100, workspace=where, seed=seed, device=device)

        falls = scrutinize(users=50, workspace=where, seed=seed, device=device).largest_falls
        tastes = generate_shop(seed).tastes
        user = falls[0].user if falls else tastes.index[0]
        explanations = explain(user, top=5, workspace=where, device=device)
        item = (falls or explanations)[0].item
        repair = scrutinize_pair(user, item, top=5, workspace=where, device=device)
    return Story(shop, "{} {}".format(*tastes.loc[user]), explanations, evaluation, repair)
