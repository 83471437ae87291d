"""The training loop that every model uses: Adam, clipping, early stopping and progress."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from kgxai.core.distributed import sharers
from kgxai.core.progress import log, progress_bar
from kgxai.core.settings import Settings
from kgxai.errors import UsageError

_CLIP = 5.0


class EpochSettings(Settings):
    epochs: PositiveInt = Field(30, description="most epochs to train")
    patience: PositiveInt = Field(
        3, description="epochs without a better validation score to allow"
    )


class TrainingSettings(EpochSettings):
    learning_rate: PositiveFloat = Field(1e-3, description="Adam's step size")
    weight_decay: NonNegativeFloat = Field(0.0, description="decoupled weight decay")


@dataclass(frozen=True)
class Training:
    """What happened in training. `best` is None where there was nothing to validate on.

    `queries` counts the masked queries that the teacher answered, over all users. `ranks` is
    how many processes shared the steps, which changes how the gradients are rounded.
    """

    metric: str
    best: float | None
    best_epoch: int
    epochs: int
    seconds: float
    queries: int = 0
    ranks: int = 1


def take_step(name: str, optimiser: torch.optim.Optimizer, clip: float = _CLIP) -> None:
    """Clip the gradients, step, and clear them."""
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    norm = nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None])
    if not math.isfinite(size := norm.item()):
        raise UsageError(f"training {name} diverged; set a lower learning_rate")
    if size > clip:  # scaling by 1 would cost a pass over every embedding
        nn.utils.clip_grads_with_norm_(weights, clip, norm)
    optimiser.step()
    optimiser.zero_grad()


def train_loop(
    name: str,
    model: nn.Module,
    settings: TrainingSettings,
    losses: Callable[[], Iterable[Tensor]],
    validate: Callable[[], float],
    metric: str,
) -> Training:
    """Take a step of Adam on each loss of each epoch; see `run_epochs`."""
    optimiser = torch.optim.AdamW(
        model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    backward = ranks.backward_for(model) if (ranks := sharers()) else lambda loss: loss.backward()

    def epoch() -> None:
        for loss in losses():
            backward(loss)
            take_step(name, optimiser)

    return run_epochs(name, model, settings, epoch, validate, metric)


def run_epochs(
    name: str,
    model: nn.Module,
    settings: EpochSettings,
    train: Callable[[], None],
    validate: Callable[[], float],
    metric: str,
) -> Training:
    """Train until the validation score stops rising, and leave the model at its best.

    `validate` gives NaN where there is nothing to validate on; every epoch is then run.
    """
    began = time.perf_counter()
    best, best_epoch, best_state = math.nan, 0, {}
    with progress_bar() as bar:
        task = bar.add_task(f"training {name}", total=settings.epochs)
        for epoch in range(1, settings.epochs + 1):
            model.train()
            train()
            model.eval()
            with torch.no_grad():
                score = validate()
            if ranks := sharers():  # rounding must not let one stop before the others
                score = ranks.hear(score)
            log.debug("%s epoch %d: %s %.4f", name, epoch, metric, score)
            bar.update(task, advance=1, description=f"training {name}, {metric} {score:.4f}")
            if math.isnan(best) or score > best:
                best, best_epoch = score, epoch
                best_state = {key: value.clone() for key, value in model.state_dict().items()}
            elif epoch - best_epoch >= settings.patience:
                break
    model.load_state_dict(best_state)
    model.eval()  # which drops whatever it kept from the last validation
    seconds = time.perf_counter() - began
    result = "no validation data" if math.isnan(best) else f"{metric} {best:.4f}"
    log.info(
        "Trained %s in %.0f s: %s at epoch %d of %d.", name, seconds, result, best_epoch, epoch
    )
    return Training(metric, None if math.isnan(best) else best, best_epoch, epoch, seconds)
