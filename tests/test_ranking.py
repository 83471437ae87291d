"""The ranking kernels against the torch code that ranks small tables."""

import pytest
import torch

from kgxai.core.ranking import LOWEST, ranks_of, top_items


@pytest.mark.parametrize("seed", range(20))
def test_the_kernels_rank_as_torch_does(seed, monkeypatch):
    dice = torch.Generator().manual_seed(seed)
    width, k = int(torch.randint(1, 300, (), generator=dice)), 1 + seed * 3
    values = torch.tensor([-torch.inf, LOWEST, -0.0, 0.0, torch.inf, *range(1, 2 + seed**2)])
    scores = values[torch.randint(len(values), (9, width), generator=dice)]
    seen = torch.rand(scores.shape, generator=dice) < torch.linspace(0, 1, 9)[:, None]
    items = torch.randint(-1, width, (9, 4), generator=dice)
    own = values[torch.randint(len(values), items.shape, generator=dice)]

    def ranked():
        lists = top_items(scores, seen, k)
        return lists, ranks_of(scores, seen, items), ranks_of(scores, seen, items, own)

    plain = ranked()
    monkeypatch.setattr("kgxai.core.ranking._MANY_CELLS", 0)
    torch.testing.assert_close(ranked(), plain)
