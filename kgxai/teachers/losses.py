"""The ranking loss that the teachers' embeddings share."""

import torch
from torch import Tensor


def sampled_softmax(queries: Tensor, targets: Tensor, rivals: Tensor, repeats: Tensor) -> Tensor:
    """Return the mean of -log P(target | query), among the target and the batch's `rivals`.

    `repeats` is [queries, rivals]: where a rival is that query's own target, and is left out.
    """
    own = (queries * targets).sum(1, keepdim=True)
    others = (queries @ rivals.T).masked_fill(repeats, -torch.inf)
    return -torch.cat([own, others], 1).log_softmax(1)[:, 0].mean()
