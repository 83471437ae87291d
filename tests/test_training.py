import math

import pytest
import torch

from kgxai.core.runtime import fixed_order, seeded
from kgxai.core.training import TrainingSettings, train_loop
from kgxai.errors import UsageError


def train(scores, scale=1.0):
    """Adam moves this weight by the learning rate, 1, in each epoch."""
    model = torch.nn.Linear(1, 1, bias=False)
    model.weight.data.zero_()
    settings = TrainingSettings(epochs=len(scores), patience=2, learning_rate=1)
    result = train_loop(
        "m", model, settings, lambda: [-scale * model.weight.sum()], iter(scores).__next__, "x"
    )
    return result, model.weight.item()


def test_training_stops_when_validation_stalls_and_keeps_the_best_weights():
    result, weight = train([0.1, 0.5, 0.4, 0.5, 0.9])
    assert (result.best, result.best_epoch, result.epochs) == (0.5, 2, 4)
    assert weight == pytest.approx(2)


def test_with_nothing_to_validate_on_every_epoch_counts():
    result, weight = train([math.nan] * 5)
    assert result.best is None
    assert weight == pytest.approx(5)


def test_divergence_is_an_error_and_not_a_model():
    with pytest.raises(UsageError, match="lower learning_rate"):
        train([0.1], scale=math.inf)


def test_a_seeded_run_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    with seeded(1, torch.device("cpu")):
        torch.rand(3)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_gpu_adds_in_a_fixed_order_until_the_outermost_block_ends():
    gpu = torch.device("cuda")
    with fixed_order(gpu):
        with fixed_order(gpu):
            pass
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.utils.deterministic.fill_uninitialized_memory
