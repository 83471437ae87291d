"""RGCL (Shuai et al. 2022): ratings from a graph whose edges carry their reviews' vectors."""

import math
from collections.abc import Callable
from typing import ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, gelu, normalize, pad, softplus

from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, run_epochs, take_step
from kgxai.graphs.messages import Links
from kgxai.text.corpus import Corpus
from kgxai.text.models.base import Batch, RatingModel, validation_loss
from kgxai.text.models.parts import Dropout, linear

MOST_CLASSES = 11
_CLIP, _STALE_STEPS = 1.0, 20


class RGCLSettings(TrainingSettings):
    search: ClassVar = {
        "dropout": (0.8, 0.9, 0.5),
        "learning_rate": (3e-3, 0.02),
        "node_weight": (1.0, 0.1),
        "edge_weight": (0.4, 2.0),
    }

    encoder: str = Field(
        "bert-base-uncased", description="reads the reviews: a Hugging Face name or folder"
    )
    dim: Width = Field(64, description="size of the vectors of nodes and reviews")
    dropout: Dropout = Field(0.7, description="share of messages and hidden units to drop")
    edge_weight: NonNegativeFloat = Field(1.0, description="weight of matching pairs to reviews")
    node_weight: NonNegativeFloat = Field(0.3, description="weight of matching a node's two views")
    learning_rate: PositiveFloat = Field(0.01, description="Adam's first step size")
    epochs: PositiveInt = Field(400, description="most steps, each on the whole graph")
    patience: PositiveInt = Field(
        50, description="steps without a better validation score to allow"
    )


def rating_classes(ratings: Tensor) -> tuple[Tensor, Tensor]:
    """Return each rating's class and each class's mean. Many distinct ratings share even bins.

    >>> [part.tolist() for part in rating_classes(torch.tensor([5.0, 0.5, 5.0, 2.0]))]
    [[2, 0, 2, 1], [0.5, 2.0, 5.0]]
    """
    values, classes = ratings.unique(return_inverse=True)
    if len(values) <= MOST_CLASSES:
        return classes, values
    bins = ((ratings - values[0]) / (values[-1] - values[0]) * (MOST_CLASSES - 1)).round()
    used, classes = bins.unique(return_inverse=True)
    return classes, torch.stack([ratings[bins == number].mean() for number in used])


def whiten(vectors: Tensor, dim: int) -> Tensor:
    """Return [n, dim] unit vectors on the leading principal axes. A row of 0 stays 0."""
    present = vectors.any(1)
    found = torch.zeros(len(vectors), dim, device=vectors.device)
    if present.sum() > 1:
        centred = vectors[present].float()
        centred -= centred.mean(0)
        variances, axes = torch.linalg.eigh((centred.T @ centred).double())
        # An axis along which the reviews do not vary would only magnify rounding errors.
        kept = (variances > 1e-6 * variances[-1]).nonzero()[-dim:, 0]
        white = centred @ (axes[:, kept] * variances[kept].rsqrt()).float()
        found[present] = pad(normalize(white), (0, dim - len(kept)))
    return found


class Convolution(nn.Module):
    """One direction of the layer, in which every rating class r has its own parameters.

    h = Linear(GELU(Σ [sig(a_r·z)·E^r_j + sig(b_r·z)·W_r·z] / sqrt(deg · deg j))), over the edges
    from nodes j. `ends` are each edge's receiver and sender, and `sizes` count both kinds of node.
    """

    def __init__(
        self, ends: tuple[Tensor, Tensor], sizes: tuple[int, int], classes: Tensor, dim: int
    ) -> None:
        super().__init__()
        count, (receivers, senders) = int(classes.max()) + 1, sizes
        self.order = ((ends[0] * count + classes) * senders + ends[1]).argsort(stable=True)
        heads, tails, self.classes = (column[self.order] for column in (*ends, classes))
        self.places = torch.arange(len(heads), device=heads.device)
        norms = (heads.bincount()[heads] * tails.bincount()[tails]).float().rsqrt()
        # All classes pass at once: a sender, or a receiver, has a row for each class.
        rows = self.classes * senders + tails, heads * count + self.classes
        self.from_nodes = Links(heads, rows[0], norms, (receivers, count * senders))
        self.from_edges = Links(rows[1], self.places, norms, (receivers * count, len(heads)))

        def xavier(rows: int) -> nn.Parameter:
            blocks = [nn.init.xavier_uniform_(torch.empty(rows, dim)) for _ in range(count)]
            return nn.Parameter(torch.cat(blocks))

        self.nodes, self.reviews = xavier(senders), xavier(dim)  # E^r and W_r, class after class
        self.node_gates, self.review_gates = xavier(1), xavier(1)  # a_r and b_r
        self.output = linear(dim, dim)

    def forward(self, reviews: Tensor, drop: float) -> Tensor:
        z, weights = reviews[self.order], dropout(self.from_nodes.values, drop, self.training)

        def gated(gates: Tensor) -> Tensor:
            return weights * (z @ gates.T).gather(1, self.classes[:, None])[:, 0].sigmoid()

        of_nodes = self.from_nodes.send(self.nodes, gated(self.node_gates), "head")
        # W_r is linear, so it can wait until each class's vectors are added up.
        sums = self.from_edges.send(z, gated(self.review_gates), "head")
        total = of_nodes + sums.view(len(of_nodes), -1) @ self.reviews
        return self.output(dropout(gelu(total), drop, self.training))


class Contrast(nn.Module):
    """D(x, y) = -log sig(xᵀBy) - log sig(-xᵀBy'), where y' is y with its rows shuffled."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.bilinear = linear(dim, dim, bias=False)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        x, others = self.bilinear(x), y.index_select(0, torch.randperm(len(y), device=y.device))
        losses = softplus(-(x * y).sum(1)) + softplus((x * others).sum(1))
        return losses.sum() / max(1, len(losses))


class RGCL(RatingModel):
    """Classifies a pair's rating and predicts the expected class. Only training edges send.

    Departures from the paper: an edge without a review has the vector 0 and is left out of the
    contrast of edges, and the classifier has a bias that starts at the classes' frequencies.
    """

    reviews: Tensor

    def __init__(
        self, corpus: Corpus, settings: RGCLSettings, review_vectors: Callable[[str], Tensor]
    ) -> None:
        super().__init__(corpus)
        self.settings, self._review_vectors, dim = settings, review_vectors, settings.dim
        train, sizes = corpus.train, (self.graph.num_users, self.graph.num_items)
        self.classes, self.values = rating_classes(train.ratings)
        self.register_buffer("reviews", torch.zeros(len(train), dim))
        self.to_users = Convolution((train.users, train.items), sizes, self.classes, dim)
        self.to_items = Convolution((train.items, train.users), sizes[::-1], self.classes, dim)
        self.pair = nn.Sequential(linear(2 * dim, dim, False), nn.ReLU(), linear(dim, dim, False))
        self.classifier = linear(dim, len(self.values))
        self.classifier.bias.data = (self.classes.bincount() / len(train)).log().cpu()
        self.edge_contrast, self.node_contrast = Contrast(dim), Contrast(dim)
        self._kept: tuple[Tensor, Tensor] | None = None
        self.register_load_state_dict_post_hook(lambda model, _: setattr(model, "_kept", None))

    def train(self, mode: bool = True) -> Self:
        self._kept = None
        return super().train(mode)

    def nodes(self) -> tuple[Tensor, Tensor]:
        """Return the vectors of all users and all items. In training each call is another view."""
        drop = self.settings.dropout
        return self.to_users(self.reviews, drop), self.to_items(self.reviews, drop)

    @torch.no_grad()
    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        self._kept = self._kept or self.nodes()
        return self.classifier(self._pairs(self._kept, users, items)).softmax(1) @ self.values

    def fit(self) -> Training:
        settings, valid = self.settings, Batch.of(self.corpus.valid, self.corpus)
        vectors = self._review_vectors(settings.encoder).to(self.graph.device)
        self.reviews = whiten(vectors, settings.dim)
        optimiser = torch.optim.AdamW(
            self.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimiser, factor=0.5, patience=_STALE_STEPS - 1, min_lr=settings.learning_rate / 10
        )

        def step() -> None:
            self._loss().backward()
            take_step("rgcl", optimiser, _CLIP)

        def validate() -> float:
            if not math.isnan(error := validation_loss(valid, None, self.mse)):
                schedule.step(error)
            return -error

        return run_epochs("rgcl", self, settings, step, validate, "validation -(MSE)")

    def _pairs(self, nodes: tuple[Tensor, Tensor], users: Tensor, items: Tensor) -> Tensor:
        ends = nodes[0].index_select(0, users), nodes[1].index_select(0, items)
        return self.pair(torch.cat(ends, 1))

    def _loss(self) -> Tensor:
        train, settings, views = self.corpus.train, self.settings, (self.nodes(), self.nodes())
        reviewed = self.reviews.any(1).nonzero()[:, 0]
        terms = [
            settings.node_weight * self.node_contrast(*both) for both in zip(*views, strict=True)
        ]
        for view in views:
            pairs = self._pairs(view, train.users, train.items)
            matching = self.edge_contrast(pairs.index_select(0, reviewed), self.reviews[reviewed])
            terms += [
                cross_entropy(self.classifier(pairs), self.classes),
                settings.edge_weight * matching,
            ]
        return torch.stack(terms).sum() / 2
