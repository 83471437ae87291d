"""The ranking loss that the teachers' embeddings share."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from kgxai.teachers.products import linear

# Queries whose logits are held at once. On the CPU they stay in the cache.
_QUERIES = {"cpu": 512, "cuda": 2**16}


def sampled_softmax(
    queries: Tensor, targets: Tensor, rivals: Tensor, target_ids: Tensor, rival_ids: Tensor
) -> Tensor:
    """Return the mean of -log P(target | query), among the target and the batch's `rivals`.

    The rivals are distinct. One that is a query's own target is left out for that query.
    """
    ordered, order = rival_ids.sort()
    columns = order[torch.searchsorted(ordered, target_ids.long()).clamp(max=len(order) - 1)]
    shut = torch.where(rival_ids[columns] == target_ids, -torch.inf, 0.0)
    queries, own = queries.float(), (queries * targets).float().sum(1, keepdim=True)
    with torch.autocast(queries.device.type, enabled=False):
        total = _Softmax.apply(queries, own, rivals.float(), columns[:, None], shut[:, None])
    return total / len(queries)


class _Softmax(torch.autograd.Function):
    """Σ (log Z - own). Each block's gradients are found at once, so that no logit is kept."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, own: Tensor, rivals: Tensor, columns: Tensor, shut: Tensor
    ) -> Tensor:
        losses, to_queries, to_rivals = [], [], torch.zeros_like(rivals)
        parts = (part.split(_QUERIES[own.device.type]) for part in (queries, own, columns, shut))
        across = rivals.T.contiguous()
        for some, logit, column, bar in zip(*parts, strict=True):
            logits = linear(some, rivals)
            logits.scatter_(1, column, logits.gather(1, column) + bar)
            peak = logits.amax(1, keepdim=True).maximum(logit)
            total = logits.sub_(peak).exp_().sum(1, keepdim=True) + (logit - peak).exp()
            losses.append(total.log() + (peak - logit))
            to_queries.append(linear(logits, across).div_(total))
            to_rivals.addmm_(logits.T, some / total)
        loss = torch.cat(losses)
        ctx.save_for_backward(torch.cat(to_queries), torch.expm1(-loss), to_rivals)  # P(own) - 1
        return loss.sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(part * gradient for part in ctx.saved_tensors), None, None
