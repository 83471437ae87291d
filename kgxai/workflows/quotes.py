"""What a real review says about an aspect of an item. Only training reviews are quoted."""

from dataclasses import dataclass

import numpy as np

from kgxai.graphs import ASPECT, ITEM, Graph

# Characters. A much shorter sentence says little, and a much longer one is not read.
_IDEAL_LENGTH = 80


@dataclass(frozen=True)
class Quote:
    """`sentiment` is above 0 for praise and below it for a complaint."""

    text: str
    sentiment: float


class Quotes:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._said = graph, None
        if graph.mentions is not None and "sentence" in graph.mentions:
            self._said = graph.mentions.sort_values(ITEM, kind="stable")

    def about(self, item: str, aspect: str) -> Quote | None:
        """Return a sentence that takes the side of most of the item's reviews, if there is one."""
        ids = self._graph.ids
        row = ids[ITEM].row(item)
        if self._said is None:
            return None
        said = self._said.iloc[slice(*self._said[ITEM].searchsorted([row, row + 1]))]
        said = said[said[ASPECT] == ids[ASPECT].row(aspect)]
        side, length = np.sign(said["sentiment"].sum()), said["sentence"].fillna("").str.len()
        fit = (length > 0) & ((np.sign(said["sentiment"]) == side) | (side == 0))
        if not fit.any():
            return None
        best = said[fit].iloc[(length[fit] - _IDEAL_LENGTH).abs().argmin()]
        return Quote(best["sentence"], float(best["sentiment"]))
