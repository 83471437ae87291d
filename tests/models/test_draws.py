import pytest
import torch

from kgxai.teachers.draws import Dropout, draw_columns, survivors


@pytest.mark.parametrize("dropped", [0.0, 0.1, 0.5, 0.99])
def test_the_asked_share_is_dropped_and_neighbours_are_independent(dropped):
    torch.manual_seed(0)
    kept = survivors(torch.empty(1001, 251), dropped)
    assert set(kept.unique().tolist()) <= {0, 1}
    assert kept.mean() == pytest.approx(1 - dropped, abs=0.004)
    assert (kept[:, 1:] * kept[:, :-1]).mean() == pytest.approx((1 - dropped) ** 2, abs=0.004)


def test_draws_follow_torchs_seed():
    def two():
        torch.manual_seed(3)
        return torch.stack([survivors(torch.empty(99), 0.5) for _ in range(2)])

    first, second = two()
    assert torch.equal(torch.stack([first, second]), two())
    assert not torch.equal(first, second)


def test_dropout_keeps_the_mean_and_is_off_outside_training():
    torch.manual_seed(0)
    layer, ones = Dropout(0.75), torch.ones(400, 400, requires_grad=True)
    out = layer(ones)
    out.sum().backward()
    assert out.unique().tolist() == [0, 4]
    assert out.mean().item() == pytest.approx(1, abs=0.02)
    assert torch.equal(ones.grad, out)
    assert torch.equal(layer.eval()(ones), ones)


def test_columns_are_drawn_by_their_chances():
    torch.manual_seed(0)
    chances = torch.tensor([0, 0.1, 0, 0.6, 0.3, 0])
    shares = draw_columns(chances.repeat(10**5, 1))[:, 0].bincount(minlength=6) / 10**5
    assert shares.tolist() == pytest.approx(chances.tolist(), abs=0.005)


@pytest.mark.parametrize(("uniform", "column"), [(0.0, 2), (1 - 2**-24, 1)])
def test_the_extreme_draws_land_on_a_column_with_a_chance(monkeypatch, uniform, column):
    monkeypatch.setattr(torch, "rand", lambda *shape: torch.full(shape, uniform))
    assert draw_columns(torch.tensor([[0, 0.3, 0.7, 0]])).item() == column
