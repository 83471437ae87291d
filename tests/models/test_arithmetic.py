"""The path teachers' quick products, against plain ones."""

import pytest
import torch

from kgxai.core.runtime import seeded
from kgxai.teachers.losses import sampled_softmax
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


def test_a_few_rows_times_a_large_table_match_torchs():
    rows, table = torch.randn(13, 5), torch.randn(2**14 + 1, 5)
    torch.testing.assert_close(linear(rows, table), rows @ table.T)


@pytest.mark.parametrize(("count", "scale"), [(1, 1.0), (700, 1.0), (700, 30.0)])
def test_the_sampled_softmax_matches_a_plain_one_in_values_and_gradients(count, scale):
    queries, table = (torch.randn(n, 6, requires_grad=True) for n in (count, 40))
    ids, rival_ids = torch.randint(40, (count,)), torch.randperm(40)[:25]
    logits = scale * queries @ table.T
    own = logits.gather(1, ids[:, None])
    others = logits[:, rival_ids].masked_fill(ids[:, None] == rival_ids, -torch.inf)
    plain = -torch.cat([own, others], 1).log_softmax(1)[:, 0].mean()
    quick = sampled_softmax(scale * queries, table[ids], table[rival_ids], ids, rival_ids)

    def results(loss):
        return loss, torch.autograd.grad(3 * loss, (queries, table))

    torch.testing.assert_close(results(quick), results(plain), atol=1e-4, rtol=1e-4)


def test_products_and_the_loss_take_other_precisions():
    rows, table, ids = torch.randn(200, 6), torch.randn(9, 6), torch.arange(9)
    torch.testing.assert_close(linear(rows.double(), table.double()).float(), rows @ table.T)
    plain = sampled_softmax(rows[:9], table, table, ids, ids)
    with torch.autocast("cpu"):
        assert sampled_softmax(rows[:9], table, table, ids, ids) == plain
