"""The one ranking: by falling score, then by rising item ID, without the items a user has seen."""

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

from kgxai.core.progress import track
from kgxai.core.protocols import Recommender
from kgxai.core.runtime import release_memory
from kgxai.errors import UsageError
from kgxai.graphs import Graph
from kgxai.graphs.ordering import top_columns

# Scores held at once: 16 MB on the CPU. With many items it is up to 64 MB, as each batch reads
# all their embeddings however few users it has. Past that a batch keeps 32 users, whose scores
# take less room than those embeddings.
_CELLS, _MANY_ITEMS, _FEWEST_USERS = {"cpu": 2**22, "cuda": 2**27}, 2**15, 32
_MANY_CELLS, _MOST_INSERTED = 2**20, 128
LOWEST = torch.finfo(torch.float32).min


def batch_size(num_items: int, device: torch.device) -> int:
    """Return for how many users every item's score may be held at once.

    >>> [batch_size(items, torch.device("cpu")) for items in (10**4, 10**5, 10**7)]
    [419, 125, 32]
    """
    times = min(4, max(1, num_items // _MANY_ITEMS)) if device.type == "cpu" else 1
    return max(_FEWEST_USERS, times * _CELLS[device.type] // num_items)


def user_batches(graph: Graph, users: Tensor, task: str | None = None) -> Iterator[Tensor]:
    """Split `users` so that a batch's [users, items] scores fit in bounded memory."""
    size = batch_size(graph.num_items, graph.device)
    batches = users.to(graph.device).split(size) if len(users) else ()
    for batch in batches if task is None else track(batches, task):
        yield batch
        if task is not None:
            release_memory()


def scores_of(model: Recommender, graph: Graph, users: Tensor) -> Tensor:
    """Ask a model for scores and check them. An item scored -inf gets `LOWEST`."""
    with torch.no_grad():
        scores = model.score(users).to(graph.device, torch.float32)
    if scores.shape != (len(users), graph.num_items):
        raise UsageError(
            f"the model gave scores of shape {tuple(scores.shape)}; "
            f"`score` must return [users, items], here {(len(users), graph.num_items)}"
        )
    if scores.numel() and scores.amax().isnan():
        raise UsageError(
            "the model gave NaN scores; train it again with settings nearer the defaults"
        )
    return scores.clamp(min=LOWEST)


def top_items(scores: Tensor, seen: Tensor, k: int) -> Tensor:
    """Return each user's `k` best unseen items, padded with -1 where there are too few.

    An item that is scored `LOWEST` or less is not recommended at all.

    >>> scores, seen = torch.tensor([[0.5, 0.9, 0.5]]), torch.tensor([[False, True, False]])
    >>> top_items(scores, seen, 3).tolist()
    [[0, 2, -1]]
    """
    k = min(k, scores.shape[1])
    if 0 < k <= _MOST_INSERTED and (fast := _kernels(scores, seen)):
        return fast.best_open(scores, seen, k, LOWEST)
    top = top_columns(scores.masked_fill(seen, -torch.inf), k)
    return top.masked_fill(seen.gather(1, top) | (scores.gather(1, top) <= LOWEST), -1)


def ranks_of(scores: Tensor, seen: Tensor, items: Tensor, own: Tensor | None = None) -> Tensor:
    """Return the place, from 1, that each of [users, k] unseen items has in `top_items`' order.

    Given `own`, each is placed as if it alone had that score instead.
    """
    items = items.clamp(min=0)
    own = scores.gather(1, items) if own is None else own
    if own.dtype == scores.dtype and (fast := _kernels(scores, seen)):
        return fast.count_ahead(scores, seen, items, own) + 1
    columns = torch.arange(scores.shape[1], device=scores.device)
    open_scores = scores.masked_fill(seen, -torch.inf)
    ranks = torch.empty_like(items)
    for place in range(items.shape[1]):
        item, score = items[:, place, None], own[:, place, None]
        ahead = torch.where(columns < item, open_scores >= score, open_scores > score)
        ranks[:, place] = ahead.scatter_(1, item, False).sum(1) + 1
    return ranks


def _kernels(scores: Tensor, seen: Tensor) -> ModuleType | None:
    """Return Numba's ranking, unless the table is too small to repay loading it."""
    fit = (
        scores.device.type == "cpu" and scores.dtype == torch.float32 and seen.shape == scores.shape
    )
    large = scores.numel() >= _MANY_CELLS
    return import_module("kgxai.graphs.kernels.cpu.ranks") if fit and large else None


def sample_users(users: Tensor, most: int | None, seed: int = 0) -> Tensor:
    """Return at most `most` of the users, in their order; the same ones on every device."""
    if most is None or len(users) <= most:
        return users
    chosen = torch.randperm(len(users), generator=torch.Generator().manual_seed(seed))[:most]
    return users[chosen.sort().values.to(users.device)]
