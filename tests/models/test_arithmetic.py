"""The path teachers' quick products, against plain ones."""

import pytest
import torch

from kgxai.core.runtime import seeded
from kgxai.teachers.products import linear, log_partition

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seed():
    with seeded(0, CPU):
        yield


@pytest.mark.parametrize("count", [0, 5, 192, 301])
def test_a_product_matches_torchs_in_values_and_gradients(count):
    rows, wide, bias = (torch.randn(s, requires_grad=True) for s in ((count, 21), (9, 42), (9,)))
    weights = torch.randn(count, 9)

    def results(product):
        out = product(rows, wide[:, 21:], bias)
        return out, torch.autograd.grad(out, (rows, wide, bias), weights)

    torch.testing.assert_close(
        results(linear), results(torch.nn.functional.linear), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("count", [0, 1, 700])
def test_the_partition_in_blocks_is_that_of_the_whole_table_even_for_huge_logits(count):
    queries, table = 50 * torch.randn(count, 7), torch.randn(4100, 7)
    torch.testing.assert_close(log_partition(queries, table), (queries @ table.T).logsumexp(1))
