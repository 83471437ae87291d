"""Checking reasons on the teacher: each is masked for its item alone, and the item ranked again."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.protocols import Maskable
from kgxai.core.ranking import ranks_of
from kgxai.core.reasons import Reasons
from kgxai.graphs import Mask
from kgxai.workflows.feedback.steering import Ranking
from kgxai.workflows.wording import Effect, Reason, called, inner_nodes, ordinal

CHECKED = 3
_PAIRS = 2048


def measure_effects(
    teacher: Maskable, mask: Mask, users: Tensor, ranking: Ranking, items: Tensor, reasons: Reasons
) -> tuple[Tensor, Tensor]:
    """Return [pairs, CHECKED] changes of score and new ranks, on top of the stored `mask`.

    The pairs are the [users, k] `items` that are not padding.
    """
    listed = items >= 0
    pairs = users[listed.nonzero()[:, 0]], items[listed]
    # The first mask is the stored one alone.
    tried = pad(reasons.interior[:, :CHECKED], (0, 0, 1, 0), value=-1)
    hidden = torch.cat([tried, mask.blocked(*pairs)[:, None].expand(-1, tried.shape[1], -1)], 2)
    parts = (column.split(_PAIRS) for column in (*pairs, hidden))
    change = torch.cat(list(map(teacher.score_change, *parts)))
    change = change[:, 1:] - change[:, :1]

    scores, ranks = ranking.scores.gather(1, items.clamp(min=0)), []
    for column in change.T:
        after = scores.index_put((listed,), column, accumulate=True)
        ranks.append(ranks_of(ranking.scores, ranking.closed, items, after)[listed])
    return change, torch.stack(ranks, 1)


def verified(
    reasons: Sequence[Reason],
    rank: int,
    changes: Sequence[float],
    ranks: Sequence[int],
) -> list[Reason]:
    """Give the checked reasons their effects, and put first those that cost the item most."""
    checked = []
    for reason, change, after in sorted(
        zip(reasons, changes, ranks, strict=False), key=lambda r: r[1]
    ):
        if after == rank:
            outcome = f"stays {ordinal(rank)}"
        else:
            outcome = (
                f"{'falls' if after > rank else 'rises'} from {ordinal(rank)} to {ordinal(after)}"
            )
        hidden = " and ".join(map(called, inner_nodes(reason)))
        effect = Effect(rank, after, change, f"Without {hidden} it {outcome}.")
        checked.append(replace(reason, estimate=False, effect=effect))
    return [*checked, *reasons[len(checked) :]]
