"""What a recommender's reasons are made of, over all the lists of a sample of users."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import torch
from torch import Tensor

from kgxai.core.reasons import PathReasons, kind_of
from kgxai.graphs import ASPECT, DESCRIBED_BY, INTERACT, ITEM, MENTIONS, USER, Graph, Metapath
from kgxai.graphs.metapaths import metapath_text
from kgxai.graphs.schema import BUILT_IN
from kgxai.metrics.statistics import ByUser
from kgxai.workflows.figures import Bounded
from kgxai.workflows.measure import Listed
from kgxai.workflows.registry import Kind
from kgxai.workflows.wording import Wording, relation_words

HUB_SHARE = 0.01
# A node or a metapath in a smaller share of the reasons drives nothing.
LEAST_SHARE = 0.003
_LISTED = 8


@dataclass(frozen=True)
class Driver:
    """A node or a metapath, and for each explainer the share of its reasons that have it.

    A metapath's `name` is in words, and `example` is the sentence of one of its paths.
    """

    type: str
    id: str
    name: str
    shares: dict[str, float]
    hub: bool = False
    example: str | None = None


@dataclass(frozen=True)
class Drivers:
    """From the best reason of each of `pairs` recommendations, by each of the `explainers`.

    `coverage` is a share of the pairs, and the other shares are of the pairs with a reason.
    `no_fact` counts paths without a triple, and `only_interactions` those without an aspect
    either. `hubs` counts reasons with a hub. `items` different ones are recommended.
    """

    kind: Kind
    explainers: list[str]
    pairs: int
    items: int
    coverage: dict[str, Bounded]
    hubs: dict[str, Bounded]
    no_fact: dict[str, Bounded]
    only_interactions: dict[str, Bounded]
    metapaths: list[Driver]
    aspects: list[Driver]
    entities: list[Driver]
    past_items: list[Driver]


def hubs_of(graph: Graph) -> Tensor:
    """Tell for each node whether it is among the best-connected 1% of its type, rounded up.

    Users and items count by their interactions. Those that tie with the best of the other
    nodes are no hubs, so that ties cannot make many.
    """
    degrees = torch.zeros(graph.num_nodes, dtype=torch.long, device=graph.device)
    for number, relation in enumerate(graph.relations):
        if relation.head not in (USER, ITEM) or relation in (INTERACT, INTERACT.reverse):
            first = graph.start[relation.head]
            nodes = torch.arange(first, first + len(graph.ids[relation.head]), device=graph.device)
            degrees[nodes] += graph.csr.degrees(nodes, number)
    parts = [own for own in degrees.split([len(ids) for ids in graph.ids.values()]) if len(own)]
    others = (max(1, len(own) - math.ceil(HUB_SHARE * len(own))) for own in parts)
    return torch.cat([own > own.sort().values[n - 1] for own, n in zip(parts, others, strict=True)])


def drivers(wording: Wording, listed: Listed) -> Drivers:
    """All the reasons are of one kind. Nodes and metapaths are ranked by all but `random`."""
    tally, reasons = _Tally(wording, listed), listed.reasons
    graph, kind = wording.graph, kind_of(next(iter(reasons.values())))
    paths = {name: found for name, found in reasons.items() if isinstance(found, PathReasons)}

    def within(*relations: object) -> dict[str, Bounded]:
        allowed = [n for n, _ in enumerate(graph.relations) if graph.relations[n & ~1] in relations]
        steps = listed.users.new_tensor([-1, *allowed])
        return tally.shares(
            {n: torch.isin(p.relations[:, 0], steps).all(1) for n, p in paths.items()}
        )

    inner = tally.inner
    return Drivers(
        kind=kind,
        explainers=list(reasons),
        pairs=len(listed.items),
        items=len(listed.items.unique()),
        coverage=tally.shares(tally.present, of_all=True),
        hubs=tally.shares({n: (tally.hubs[x] & (x >= 0)).any(1) for n, x in inner.items()}),
        no_fact=within(*BUILT_IN),
        only_interactions=within(INTERACT),
        metapaths=tally.metapaths(paths) if paths else [],
        aspects=tally.nodes(lambda type_: type_ == ASPECT),
        entities=tally.nodes(lambda type_: type_ not in (USER, ITEM, ASPECT)),
        past_items=tally.nodes(lambda type_: type_ == ITEM),
    )


class _Tally:
    def __init__(self, wording: Wording, listed: Listed) -> None:
        self._wording, self._graph, self._listed = wording, wording.graph, listed
        self.present = {name: found.present[:, 0] for name, found in listed.reasons.items()}
        self.inner = {name: found.interior[:, 0] for name, found in listed.reasons.items()}

    @cached_property
    def hubs(self) -> Tensor:
        return hubs_of(self._graph)

    def shares(self, marks: Mapping[str, Tensor], of_all: bool = False) -> dict[str, Bounded]:
        found = {}
        for name, marked in marks.items():
            counted = self.present[name] | of_all
            table = pd.DataFrame({"sum": marked[counted].double().cpu(), "count": 1})
            by_user = ByUser(table.set_index(self._listed.users[counted].cpu().numpy()))
            if share := Bounded.of(by_user):
                found[name] = share
        return found

    def nodes(self, wanted: Callable[[str], bool]) -> list[Driver]:
        sizes = self._graph.ids.items()
        fit = torch.cat([torch.full((len(ids),), wanted(type_)) for type_, ids in sizes])
        inner = {name: nodes[nodes >= 0].cpu() for name, nodes in self.inner.items()}
        commonest = self._commonest({name: nodes[fit[nodes]] for name, nodes in inner.items()})
        return [
            Driver(**vars(self._wording.node(number)), shares=shares, hub=bool(self.hubs[number]))
            for number, shares in commonest.items()
        ]

    def metapaths(self, paths: Mapping[str, PathReasons]) -> list[Driver]:
        best = {
            name: PathReasons(*(column[self.present[name], :1] for column in vars(found).values()))
            for name, found in paths.items()
        }
        every = PathReasons.cat(best.values())
        if not len(every):
            return []
        steps, group = every.relations[:, 0].unique(dim=0, return_inverse=True)
        groups = dict(zip(best, group.cpu().split(list(map(len, best.values()))), strict=True))
        found = []
        for number, shares in self._commonest(groups).items():
            metapath = tuple(self._graph.relations[r] for r in steps[number].tolist() if r >= 0)
            first = every[(group == number).nonzero()[0]]
            ends = first.nodes[:, 0, 0]  # a path's sentence needs nothing but the path
            example = self._wording.reasons(ends, ends, first)[0][0].text
            words = in_words(metapath, self._wording)
            found.append(
                Driver("metapath", metapath_text(metapath), words, shares, example=example)
            )
        return found

    def _commonest(self, things: Mapping[str, Tensor]) -> dict[int, dict[str, float]]:
        """Return the shares of the things that some explainer, other than chance, names most."""
        table = pd.DataFrame(
            {
                name: pd.Series(own.numpy()).value_counts() / max(1, int(self.present[name].sum()))
                for name, own in things.items()
            }
        ).fillna(0.0)
        judges = [name for name in table if name != "random"] or ["random"]
        most = table[judges].max(axis=1).sort_index()
        return table.loc[most[most >= LEAST_SHARE].nlargest(_LISTED).index].to_dict("index")


def in_words(metapath: Metapath, wording: Wording) -> str:
    """Say how a metapath leads from a user to an item."""
    first, second, *rest = metapath
    known = {
        (INTERACT, INTERACT.reverse, INTERACT): "Other people with the same past item",
        (INTERACT, DESCRIBED_BY, DESCRIBED_BY.reverse): "A review aspect shared with a past item",
        (MENTIONS, DESCRIBED_BY.reverse): "An aspect that the user wrote about",
        (MENTIONS, MENTIONS.reverse, INTERACT): "Other people who wrote about the same aspect",
    }
    if metapath in known:
        return known[metapath]
    if first == INTERACT and rest == [second.reverse]:
        if noun := wording.noun(second):
            return f"The same {noun} as a past item"
        return f"The same “{relation_words(second)}” link as a past item"
    if first == INTERACT and not rest:
        return f"Linked to a past item by “{relation_words(second)}”"
    if second == first.reverse and rest == [INTERACT]:
        return f"Other people with the same {wording.noun(first) or f'“{relation_words(first)}”'}"
    return "By " + ", then ".join(f"“{relation_words(relation)}”" for relation in metapath)
