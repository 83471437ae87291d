"""A sample of a Python model's scores, by which a workspace knows that model again."""

from collections.abc import Mapping

import torch
from torch import Tensor

from kgxai.core.folding import half_histories
from kgxai.core.protocols import Maskable, Recommender
from kgxai.core.ranking import LOWEST, sample_users, scores_of, user_batches
from kgxai.graphs import ALL_ITEMS, Graph
from kgxai.students.answers import filled

_SAMPLED_USERS, _MASKED_USERS, _SAMPLED_ITEMS, _TOLERANCE = 256, 32, 32, 1e-4


def sample_scores(graph: Graph, model: Recommender) -> dict[str, Tensor]:
    """Return some users' best scores and random sums of all, with and without a mask."""
    users = sample_users(torch.arange(graph.num_users, device=graph.device), _SAMPLED_USERS)
    size = graph.num_items, min(_SAMPLED_ITEMS, graph.num_items)
    mixes = torch.randn(size, generator=torch.Generator().manual_seed(0)) / size[0] ** 0.5
    views = [(model, users)]
    if isinstance(model, Maskable):
        some = users[:: _SAMPLED_USERS // _MASKED_USERS]
        views.append((model.masked(half_histories(graph, some, ALL_ITEMS)), some))
    rows = []
    for view, asked in views:
        for batch in user_batches(graph, asked):
            scores = scores_of(view, graph, batch).cpu()
            # A large constant in all scores would hide a change in their order.
            scores = (scores - scores.amax(1, True)).where(scores > LOWEST, LOWEST)
            whole = filled(scores, torch.zeros_like(scores, dtype=torch.bool))
            mixed = whole.where(whole > LOWEST, 0) @ mixes
            rows.append(torch.cat([scores.topk(len(mixes.T)).values, mixed], 1))
    return {"sample": torch.cat(rows)}


def alike(stored: Mapping[str, Tensor], new: Mapping[str, Tensor]) -> bool:
    """Allow for the rounding that differs from one machine or thread count to another."""
    if "sample" not in stored or stored["sample"].shape != new["sample"].shape:
        return False
    before, now = stored["sample"].double(), new["sample"].double()
    size = before.where(before > LOWEST, 0).abs().amax(1, True)
    return bool(((now - before).abs() <= _TOLERANCE * size).all())
