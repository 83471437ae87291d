"""What CountER's network reads and changes: an item's qualities, or the weights of paths."""

from collections.abc import Callable

import torch
from torch import Tensor

from kgxai.baselines.candidates import CAP
from kgxai.baselines.counter import CountER, CountERSettings, slope
from kgxai.core.aspects import attention, quality
from kgxai.core.reasons import AspectReasons, PathReasons
from kgxai.graphs import Graph, PathSet, sample_paths
from kgxai.graphs.paths import log_walk_probability
from kgxai.graphs.segments import segment_top

_FITTING_CAP, _FITTING_PAIRS, _VARIABLES = 100, 8192, 20
_NO_PATH = 1e-9


class AspectCountER(CountER):
    """G reads [X_u ; Y_i]. Δ lowers the item's quality, down to 0, in aspects the user mentions."""

    samples = 32

    def __init__(self, graph: Graph, settings: CountERSettings) -> None:
        super().__init__(graph, settings, 2 * graph.num_aspects)
        self._attention, self._quality = attention(graph), quality(graph)

    def reader(self, users: Tensor, items: Tensor) -> Callable[[Tensor], Tensor]:
        def read(rows: Tensor) -> Tensor:
            halves = self._attention.take(users[rows]), self._quality.take(items[rows])
            return self.first(torch.cat([half.dense() for half in halves], 1))

        return read

    @torch.no_grad()
    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        effects = self.first.weight[:, self.graph.num_aspects :].T.detach().contiguous()

        def part(users: Tensor, items: Tensor) -> AspectReasons:
            own = self._attention.take(users)
            unchanged = self.reader(users, items)(torch.arange(len(users), device=users.device))
            weights = self.least_change(
                lambda change: self.rest(unchanged + own.send(effects, change, to="head")),
                own.degrees("head"),
                -self._quality.take(items).dense()[own.heads, own.tails],
                self.rival_scores(users),
            )
            return AspectReasons.strongest(self.graph, own.dense(weights), k)

        return AspectReasons.in_parts(part, users, items, self.graph.num_aspects)


class PathCountER(CountER):
    """G reads log Σ (1 + Δ_π)·ω_π for each metapath, where ω_π is a path's walk probability.

    Δ_π is between -1 and 0, and is free for the 20 paths with the largest gradients.
    """

    samples = 12

    def __init__(self, graph: Graph, settings: CountERSettings) -> None:
        super().__init__(graph, settings, len(graph.metapaths))

    def _layer(self, sums: Tensor) -> Tensor:
        """The logarithms are put on a scale from 0, for no path, to 1."""
        return self.first(
            torch.log1p(sums.clamp(min=0) / _NO_PATH) / torch.tensor(1 / _NO_PATH).log()
        )

    def _sums(self, paths: PathSet) -> tuple[Tensor, Tensor, Tensor]:
        """Return [pairs, metapaths] of Σ ω over all paths, and each sampled path's cell and ω."""
        kinds = len(self.graph.metapaths)
        cells = torch.repeat_interleave(paths.counts) * kinds + paths.metapaths
        chances = log_walk_probability(self.graph, paths).exp()
        sums = chances.new_zeros(len(paths.counts) * kinds)
        return sums.index_add_(0, cells, chances * paths.stands_for).view(-1, kinds), cells, chances

    def reader(self, users: Tensor, items: Tensor) -> Callable[[Tensor], Tensor]:
        parts = zip(users.split(_FITTING_PAIRS), items.split(_FITTING_PAIRS), strict=True)
        sums = torch.cat([self._sums(sample_paths(self.graph, *p, _FITTING_CAP))[0] for p in parts])
        return lambda rows: self._layer(sums[rows])

    @torch.no_grad()
    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        def part(users: Tensor, items: Tensor) -> PathReasons:
            paths = sample_paths(self.graph, users, items, CAP)
            sums, cells, chances = self._sums(paths)

            def scorer(rows: Tensor | slice) -> Callable[[Tensor], Tensor]:
                def score(change: Tensor) -> Tensor:
                    changed = sums.flatten().index_add(0, cells[rows], change * chances[rows])
                    return self.rest(self._layer(changed.view_as(sums)))

                return score

            gradients = slope(scorer(slice(None)), torch.zeros_like(chances))
            top = segment_top(gradients, paths.counts, _VARIABLES)
            rows, counts = top[top >= 0], (top >= 0).sum(1)
            lowest = -torch.ones_like(chances[rows])
            weights = self.least_change(scorer(rows), counts, lowest, self.rival_scores(users))
            pair = torch.repeat_interleave(counts)
            shares = weights / weights.new_zeros(len(users)).index_add_(0, pair, weights)[pair]
            return PathReasons.strongest(
                paths.nodes[rows], paths.relations[rows], shares, counts, k
            )

        return PathReasons.in_parts(part, users, items, CAP)
