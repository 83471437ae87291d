"""The one tie rule, for items, actions and paths alike: falling score, then rising position."""

from torch import Tensor


def top_columns(scores: Tensor, k: int) -> Tensor:
    """Return the columns of each row's `k` largest scores, best first.

    >>> top_columns(Tensor([[1, 3, 1, 3, 1]]), 3).tolist()
    [[1, 3, 0]]
    """
    if k == 1:
        return scores.argmax(1, keepdim=True)  # documented to give the first of equals
    values, columns = scores.topk(min(k + 1, scores.shape[1]), dim=1)
    # topk leaves the order of equals open, so rows that have any are sorted in full.
    tied = (values[:, 1:] == values[:, :-1]).any(1).nonzero()[:, 0]
    columns = columns[:, :k]
    columns[tied] = scores[tied].sort(dim=1, descending=True, stable=True).indices[:, :k]
    return columns
