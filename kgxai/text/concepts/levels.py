"""How much each word tells of the rating: an information bottleneck, or a β-VAE in its place.

Both draw on torch's random state, so call them under `seeded`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kgxai.core.progress import track
from kgxai.text.concepts.vectors import WordVectors

TAUS = (0.01, 0.1, 0.3, 1.0)
_BATCH = 64
_LEAST_REVIEWS, _LEAST_SIGMA = 20, 1e-4
_LEAST_SPREAD = 0.2
# A stronger bottleneck is preferred while it explains this share of what the best one does.
_ENOUGH = 0.9


class Trial(NamedTuple):
    """`explained` is the share of the held-back ratings' variance, through the noise."""

    tau: float
    explained: float
    levels: Tensor

    @property
    def collapsed(self) -> bool:
        """Whether it treats nearly all words alike: it lets them all through, or none."""
        return bool(self.levels.max() - self.levels.quantile(0.25) < _LEAST_SPREAD)


class _Standard(nn.Module):
    """Gives each dimension mean 0 and variance 1, so that unit noise means the same in all."""

    mean: Tensor
    scale: Tensor

    def __init__(self, vectors: WordVectors) -> None:
        super().__init__()
        sample = torch.cat(vectors.reviews[:512]).float()  # the reviews come shuffled
        self.register_buffer("mean", sample.mean(0))
        self.register_buffer("scale", 1 / sample.std(0, correction=0).clamp(min=1e-3))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors.to(self.mean.device) - self.mean).mul_(self.scale)


class Bottlenecks(nn.Module):
    """Zhou et al. 2024, eq. 2 and 3, for each τ at once.

        t_m = (1 - σ_m)·h_m + σ_m·ε_m      L = (r̂(mean t) - r)² - τ·mean log σ_m

    The paper leaves σ's form open: here σ_m = sigmoid(w·h_m + b), for each occurrence. Its r̂ is a
    graph encoder whose edges are typed by the rating, and so need not read the text; here it is an
    MLP. Ratings are standardised, so that τ means the same on any scale.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, len(TAUS))
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 1)) for _ in TAUS
        )

    def sigma(self, words: Tensor) -> Tensor:
        return _LEAST_SIGMA + (1 - _LEAST_SIGMA) * self.gate(words).sigmoid()

    def forward(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ratings and the mean of -log σ, each [reviews, τ], from [all words, d]."""
        sigma, starts = self.sigma(words), lengths.cumsum(0) - lengths
        rows, sizes = torch.arange(len(words), device=words.device), lengths.clamp(min=1)[:, None]

        def total(values: Tensor, weights: Tensor | None = None) -> Tensor:
            return F.embedding_bag(rows, values, starts, mode="sum", per_sample_weights=weights)

        # A sum of independent Gaussians is one Gaussian, so a review needs a single draw.
        spread = total(sigma.square()).clamp(min=1e-12).sqrt()
        ratings = []
        for place, head in enumerate(self.heads):
            kept = total(words, 1 - sigma[:, place])
            ratings.append(head((kept + spread[:, [place]] * torch.randn_like(kept)) / sizes))
        return torch.cat(ratings, 1), total(-sigma.log()) / sizes


def bottleneck(
    vectors: WordVectors, ratings: Tensor, steps: int, device: torch.device
) -> Trial | None:
    """Return the best τ's levels, or None if no word tells the rating.

    A word's level is the mean of 1 - σ over its occurrences, times n / (n + 2) if n reviews have
    it. The paper has no such factor, but without it rare words and misspellings lead by chance.
    """
    if len(ratings) < _LEAST_REVIEWS or ratings.min() == ratings.max():
        return None
    best, counts = best_trial(_trials(vectors, ratings, steps, device)), vectors.review_counts()
    return best._replace(levels=best.levels * counts / (counts + 2)) if best else None


def _trials(vectors: WordVectors, ratings: Tensor, steps: int, device: torch.device) -> list[Trial]:
    standard = _Standard(vectors).to(device)
    model, taus = Bottlenecks(len(standard.mean)).to(device), torch.tensor(TAUS, device=device)
    ratings = ((ratings - ratings.mean()) / ratings.std(correction=0)).to(device)
    # A tenth is held back, or up to a quarter where a tenth is too few to judge by.
    count = max(len(ratings) // 10, min(len(ratings) // 4, 200))
    order = torch.randperm(len(ratings))
    held, own = order[:count], order[count:]

    def errors(batch: Tensor) -> tuple[Tensor, Tensor]:
        reviews = [vectors.reviews[row] for row in batch.tolist()]
        lengths = torch.tensor(list(map(len, reviews)), device=device)
        predicted, leak = model(standard(torch.cat(reviews)), lengths)
        return (predicted - ratings[batch.to(device), None]).square(), leak

    # Adam moves each weight alike, so the gate's output moves in proportion to its width.
    groups = [
        {"params": [model.gate.weight], "lr": 0.5 / len(standard.mean)},
        {"params": [model.gate.bias], "lr": 0.03},
        {"params": model.heads.parameters(), "lr": 0.03 / len(standard.mean) ** 0.5},
    ]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    for _ in track(range(steps), "Finding informative words"):
        error, leak = errors(own[torch.randint(len(own), (_BATCH,))])
        (error + taus * leak).mean(0).sum().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()

    with torch.no_grad():
        error = torch.cat([errors(batch)[0] for batch in held.split(128)]).mean(0)
        explained = 1 - error / ratings[held.to(device)].square().mean().clamp(min=1e-6)
        levels = vectors.mean_by_word(lambda words: 1 - model.sigma(standard(words)))
    return list(map(Trial, TAUS, explained.tolist(), levels.T))


def best_trial(trials: list[Trial]) -> Trial | None:
    """Return the strongest bottleneck that still tells the rating; None if none does.

    The least error alone would always choose the weakest, which lets every word through.
    """
    alive = [trial for trial in trials if trial.explained > 0 and not trial.collapsed]
    if not alive:
        return None
    enough = _ENOUGH * max(trial.explained for trial in alive)
    return max((trial for trial in alive if trial.explained >= enough), key=lambda t: t.tau)


def vae_levels(vectors: WordVectors, steps: int, device: torch.device) -> Tensor:
    """Return [words]: the posterior variance of a β-VAE (Higgins et al. 2017), scaled to 0..1.

    The paper names no sizes: here the code has 32 dimensions, and β = 4. No rating is read.
    """
    standard = _Standard(vectors).to(device)
    width, hidden, code, beta = len(standard.mean), 128, 32, 4.0
    encode = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, 2 * code))
    decode = nn.Sequential(nn.Linear(code, hidden), nn.ReLU(), nn.Linear(hidden, width))
    optimiser = torch.optim.Adam(nn.ModuleList([encode, decode]).to(device).parameters(), 2e-3)
    for _ in track(range(steps), "Training the β-VAE"):
        rows = torch.randint(len(vectors.reviews), (_BATCH,)).tolist()
        words = torch.cat([vectors.reviews[row] for row in rows])
        words = standard(words[torch.randperm(len(words))[:256]])
        mean, log_variance = encode(words).chunk(2, 1)
        drawn = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        loss = (decode(drawn) - words).square().sum() + beta * divergence
        (loss / max(len(words), 1)).backward()
        optimiser.step()
        optimiser.zero_grad()

    with torch.no_grad():
        levels = vectors.mean_by_word(lambda w: encode(standard(w))[:, code:].exp()).mean(1)
    return (levels - levels.min()) / (levels.max() - levels.min()).clamp(min=1e-12)
