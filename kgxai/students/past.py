"""A student whose reasons are past items: s_ui = b_i + |H_u|^-γ · Σ_{j in H_u} w_ji.

w_ji = p_j·q_i + Σ_k α_k·G_ji·n_j^-a_k·n_i^-b_k, where G_ji users have both items and n_j have j.
The first term follows a latent-factor teacher and the second a neighbourhood teacher. All of it is
fitted by least squares, in time and memory that grow with the interactions and not with items².
"""

import time
from collections.abc import Callable
from typing import ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from kgxai.core.dataset import HeldOut, in_history
from kgxai.core.folding import Behind
from kgxai.core.histories import Cooccurrence, PastItemExplainer
from kgxai.core.progress import log
from kgxai.core.protocols import Recommender
from kgxai.core.ranking import LOWEST, sample_users, scores_of, top_items, user_batches
from kgxai.core.runtime import fixed_order
from kgxai.core.settings import Settings, Width
from kgxai.core.training import Training
from kgxai.errors import UsageError
from kgxai.graphs import Graph
from kgxai.graphs.messages import Links
from kgxai.students.answers import filled
from kgxai.students.latent_fit import LatentFit, least_squares

_POWERS = ((0.0, 0.0), (0.5, 0.5), (0.5, 0.0), (1.0, 0.5))  # (a_k, b_k)
_WHOLE_USERS, _WHOLE_CELLS = 2048, 2**24  # whose scores for every item are held at once
_LEAST_SPREAD = 0.3  # of the usual one
_COMMON_TOP, _COMMON_SHARE = 10, 0.95
_METRIC = "held-out R²"

Answers = Callable[[Tensor], Tensor]


class PastSettings(Settings):
    search: ClassVar = {"dim": (64, 256, 32, 512, 16, 96, 192)}

    dim: Width = Field(128, description="size of an item's vectors")
    users: PositiveInt = Field(50_000, description="most users whose scores are read")


class Past(PastItemExplainer, nn.Module):
    sources: Tensor  # p
    targets: Tensor  # q
    bias: Tensor  # b
    mix: Tensor  # α
    length_power: Tensor  # γ

    def __init__(self, graph: Graph, settings: PastSettings) -> None:
        super().__init__(graph)
        self.settings, self.both, self._training = settings, Cooccurrence(graph), self.histories
        self._behind = Behind(graph)
        items, dim = graph.num_items, settings.dim
        sizes = {"sources": (items, dim), "targets": (items, dim), "bias": (items,)}
        for name, size in (sizes | {"mix": (len(_POWERS),), "length_power": ()}).items():
            self.register_buffer(name, torch.zeros(size))

    @torch.no_grad()
    def score(self, users: Tensor) -> Tensor:
        past = self.histories.take(users)
        sums = past.send(self.sources, past.values, "head") @ self.targets.T
        sums += self._neighbours(past) @ self.mix
        return self.bias + sums * self._shrink(past, self.length_power)[:, None]

    def weigh(self, users: Tensor, items: Tensor, past: Links) -> Tensor:
        return sum(self.terms(items, past, self.both.of(items, past)), torch.zeros(()))

    @torch.no_grad()
    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """Return [pairs, masks]: how its own score changes without the past items behind them."""
        past, masks = self.histories.take(users), hidden.shape[1]
        weights = self.weigh(users, items, past)
        row, gone = self._behind.removed(
            self.histories, users.repeat_interleave(masks), hidden.flatten(0, 1)
        )
        with fixed_order(users.device):
            sums = weights.new_zeros(len(users)).index_add_(0, past.heads, weights)[:, None]
            lost = weights.new_zeros(len(users) * masks)
            lost = lost.index_add_(0, row, weights[past.find(row // masks, gone)]).view(-1, masks)
        lengths = past.degrees("head")[:, None]
        left = lengths - torch.bincount(row, minlength=lost.numel()).view_as(lost)
        growth = (lengths.clamp(min=1) / left.clamp(min=1)) ** self.length_power
        return (sums - lost) * growth - sums

    def terms(self, items: Tensor, past: Links, both: Tensor) -> tuple[Tensor, Tensor]:
        """Return the latent and the neighbourhood part of each edge's weight. `both` is G."""
        sources, targets = self._scales()
        local = (sources[past.tails] * (targets[items] * self.mix)[past.heads]).sum(1) * both
        shrink = self._shrink(past, self.length_power)[past.heads]
        return past.dot(self.targets[items], self.sources) * shrink, local * shrink

    def _shrink(self, past: Links, power: Tensor | float) -> Tensor:
        return past.degrees("head").clamp(min=1).float() ** -power

    def _scales(self) -> tuple[Tensor, Tensor]:
        """Return [items, k] n^-a and n^-b."""
        scales = self.both.counts[:, None, None] ** -self.mix.new_tensor(_POWERS)
        return scales[..., 0], scales[..., 1]

    def _times_counts(self, vectors: Tensor) -> Tensor:
        """Return G·vectors, without G's diagonal."""
        links = self._training
        there_and_back = links.send(links.send(vectors, links.values, "head"), links.values, "tail")
        return there_and_back - links.degrees("tail")[:, None] * vectors

    def _neighbours(self, past: Links) -> Tensor:
        """Return [rows, items, k]: each neighbourhood term, summed over a row's past items."""
        (sources, targets), dense = self._scales(), past.dense().T
        by_power = {a: sources[:, k, None] for k, (a, _) in enumerate(_POWERS)}
        # The step through the users holds [users, rows] numbers.
        size = max(1, _WHOLE_CELLS // self._training.shape[0])
        sums = {
            a: torch.cat([self._times_counts(part) for part in (dense * scale).split(size, 1)], 1).T
            for a, scale in by_power.items()
        }
        return torch.stack([sums[a] for a, _ in _POWERS], 2) * targets

    def distill(self, teacher: Recommender) -> Training:
        return self._fit("past", lambda users: scores_of(teacher, self.graph, users), True)

    def fit_vanilla(self, valid: HeldOut) -> Training:
        """Reproduce each user's own items, with no teacher."""
        return self._fit("past-vanilla", lambda u: in_history(self.graph, u).float(), False)

    @torch.no_grad()
    def _fit(self, name: str, ask: Answers, taught: bool) -> Training:
        began, graph = time.perf_counter(), self.graph
        users, everyone = self._sample(ask)
        past, scores = self.histories.take(users), self._centred(ask, users)
        spreads = _spreads(scores)
        least = _LEAST_SPREAD * max(spreads.median(), spreads.mean() / 4).item() or 1.0
        weights = _weights(spreads, least)
        means = weights.square() @ scores / weights.square().sum()
        if taught and (common := self._common_ranking(users, scores, weights)) is not None:
            log.warning("The teacher gives everyone the same ranking, so no past item is a reason.")
            self.bias = common
            return Training(_METRIC, None, 1, 1, time.perf_counter() - began)
        # At a high rank, a user's own items would each be fitted by itself alone.
        rank = min(self.settings.dim, len(users), graph.num_items // (1 if taught else 16) or 1)
        scores = (scores - means) * weights[:, None]
        targets = torch.svd_lowrank(scores, rank, niter=4)[2].contiguous()

        def project(batch: Tensor) -> Tensor:
            found = self._centred(ask, batch)
            own = _weights(_spreads(found), least)
            return torch.cat([own[:, None], (found - means) @ targets], 1)

        table = torch.cat(list(map(project, user_batches(graph, everyone, "asking the teacher"))))
        fit = LatentFit(self.histories.take(everyone), table[:, 0], targets)
        power, penalty, explained = fit.choose(table[:, 1:])

        # The neighbourhood terms are fitted to what lies outside the latent directions.
        shrink = self._shrink(past, power)
        local = self._neighbours(past) * shrink[:, None, None]
        usual = torch.einsum("u,uik->ik", weights.square(), local) / weights.square().sum()
        local = ((local - usual) * weights[:, None, None]).permute(2, 0, 1).contiguous()
        local -= local.mean(2, True) + local @ targets @ targets.T
        self.mix = least_squares(local.flatten(1).T, scores.flatten()[:, None])[:, 0] * taught

        sources, sinks = self._scales()
        inside = torch.zeros_like(targets)
        for k, share in enumerate(self.mix):
            inside += share * sources[:, k, None] * self._times_counts(sinks[:, k, None] * targets)
        self.sources[:, :rank], offset = fit.solve(table[:, 1:], power, penalty, inside)
        self.targets[:, :rank] = targets
        self.length_power.fill_(power)
        outside = usual @ self.mix
        self.bias = means + targets @ offset - outside + targets @ (outside @ targets)
        seconds = time.perf_counter() - began
        log.info("Trained %s in %.0f s.", name, seconds)
        # Without a teacher the targets are the inputs, whose fit would always look perfect.
        return Training(_METRIC, explained if taught else None, 1, 1, seconds)

    def _sample(self, ask: Answers) -> tuple[Tensor, Tensor]:
        """Return some, and all, of the users who are read and whom the teacher scores."""
        graph = self.graph
        everyone = sample_users(torch.arange(graph.num_users), self.settings.users)
        whole = torch.cat(
            [
                users[(filled(ask(users), in_history(graph, users)) > LOWEST).all(1)]
                for users in user_batches(graph, everyone)
            ]
        )
        if not len(whole):
            raise UsageError("the teacher recommends nothing new to any of the users who were read")
        most = min(_WHOLE_USERS, max(2, _WHOLE_CELLS // graph.num_items))
        return sample_users(whole, most), whole

    def _centred(self, ask: Answers, users: Tensor) -> Tensor:
        rows = []
        for batch in user_batches(self.graph, users):
            given = ask(batch)
            scores = filled(given, in_history(self.graph, batch)).double()
            scores -= scores.mean(1, True)
            # How far a short list stands above the unlisted items is not known, nor is its scale.
            short = (given <= LOWEST).float().mean(1) > 0.5
            span = (scores.amax(1) - scores.amin(1)).clamp(min=1e-30)
            rows.append(scores / span.where(short, 1)[:, None])
        return torch.cat(rows).float()

    def _common_ranking(self, users: Tensor, scores: Tensor, weights: Tensor) -> Tensor | None:
        """Return scores for the items, if one order gives nearly all of these users' best items."""
        seen = in_history(self.graph, users)
        counted = weights.square()[:, None] * ~seen
        common = (counted * scores).sum(0) / counted.sum(0).clamp(min=1e-30)
        own, same = (top_items(s, seen, _COMMON_TOP) for s in (scores, common.expand_as(scores)))
        # With few items or users, any teacher's lists would pass.
        if min(len(users), int((~seen).sum(1).median())) < 4 * _COMMON_TOP:
            return None
        # An item that ties with the rest of the catalogue is on no list.
        listed = scores.gather(1, own.clamp(min=0)) > scores.amin(1, True)
        shared = (own[:, :, None] == same[:, None]).any(2)[listed]
        return common if shared.float().mean() >= _COMMON_SHARE else None


def _spreads(centred: Tensor) -> Tensor:
    return centred.double().square().mean(1).sqrt().float()


def _weights(spreads: Tensor, least: float) -> Tensor:
    """Users count alike however widely their scores spread, and not at all if those are flat."""
    return 1 / (spreads / least + least / spreads.clamp(min=1e-6 * least))
