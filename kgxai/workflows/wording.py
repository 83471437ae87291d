"""From a reason's numbers to people's IDs and names, and to a sentence."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property, partial

from torch import Tensor

from kgxai.core.dataset import Dataset
from kgxai.core.reasons import ItemReasons, PathReasons, Reasons
from kgxai.graphs import (
    ASPECT,
    DESCRIBED_BY,
    INTERACT,
    ITEM,
    MENTIONS,
    USER,
    Metapath,
    Node,
    Relation,
)
from kgxai.graphs.schema import REVERSE_PREFIX
from kgxai.workflows.common_facts import CommonFacts

NO_PATH = "No reason: the explainer finds no path from this user to it."
ALL_MASKED = "No reason is left beside those that this user's stored dislikes mask."
NO_ASPECT = "No reason: the explainer finds no aspect that links this user to it."
NO_PAST_ITEM = "No reason: the explainer finds no past item of this user that speaks for it."
VISITOR, LEADS_TO = "visitor", "leads_to"
HIDDEN = "Hidden: the user dislikes it, so it is in none of their lists."

_VAGUE_TYPES = {"entity", "node", "thing", "attribute", ITEM, USER}
_AGENTS = {
    "composed by": "composer",
    "directed by": "director",
    "edited by": "editor",
    "made by": "maker",
    "produced by": "producer",
    "published by": "publisher",
    "written by": "writer",
}
_NOT_IN_A_NOUN = {
    "also",
    "at",
    "by",
    "for",
    "from",
    "in",
    "is",
    "of",
    "on",
    "to",
    "together",
    "with",
}


@dataclass(frozen=True)
class Effect:
    """What the teacher did when one reason was masked, for that item alone."""

    rank_before: int
    rank_after: int
    score_change: float
    text: str


@dataclass(frozen=True)
class PathReason:
    """One path from a user to an item. `weight` is its share of the pair's explanation."""

    nodes: list[Node]
    relations: list[str]
    weight: float
    text: str
    estimate: bool = True
    effect: Effect | None = None


@dataclass(frozen=True)
class AspectReason:
    """One aspect, by its ID. `weight` is its share of the pair's explanation."""

    aspect: str
    name: str
    weight: float
    text: str
    estimate: bool = True
    effect: Effect | None = None


@dataclass(frozen=True)
class ItemReason(PathReason):
    """One past item, which is `nodes[1]` and all that a mask hides.

    The path goes on through something that both items have, or else straight to the item.
    """

    past_item: str = ""


Reason = AspectReason | PathReason | ItemReason


def no_reason(reasons: Reasons) -> str:
    if isinstance(reasons, ItemReasons):
        return NO_PAST_ITEM
    return NO_PATH if isinstance(reasons, PathReasons) else NO_ASPECT


def ordinal(rank: int) -> str:
    """Spell a place.

    >>> [ordinal(rank) for rank in (1, 2, 11, 41, 1013)]
    ['1st', '2nd', '11th', '41st', '1,013th']
    """
    ending = {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return f"{rank:,}{'th' if 11 <= rank % 100 <= 13 else ending}"


def called(node: Node) -> str:
    """An item or an aspect goes by its name, unless that is a bare number."""
    plain = node.type in (ITEM, ASPECT) and not node.name.isdigit()
    return node.name if plain else f"{node.type.replace('_', ' ')} {node.name}"


def inner_nodes(reason: Reason) -> list[Node]:
    """Return the nodes that masking the whole reason hides."""
    if isinstance(reason, PathReason):
        return reason.nodes[1 : 2 if isinstance(reason, ItemReason) else -1]
    return [Node(ASPECT, reason.aspect, reason.name)]


class Wording:
    def __init__(self, dataset: Dataset) -> None:
        self.graph, self.verb = dataset.graph, dataset.verb
        self.node: Callable[[int], Node] = cache(self.graph.node)
        self._common = CommonFacts(self.graph)
        self._phrasing = cache(self._make_phrasing)

    def for_visitor(self) -> "Wording":
        """Return a wording in which user row 0 is someone who is not in the graph."""
        other, guest = copy(self), Node(USER, VISITOR, VISITOR)
        other.node = lambda number: self.node(number) if number else guest
        return other

    def item(self, row: int) -> Node:
        return self.node(self.graph.start[ITEM] + row)

    def reasons(self, users: Tensor, items: Tensor, reasons: Reasons) -> Sequence[Sequence[Reason]]:
        """Return each pair's reasons."""
        if isinstance(reasons, PathReasons):
            return self._paths(reasons)
        columns = users.tolist(), items.tolist(), reasons.nodes.tolist(), reasons.shares.tolist()
        word: Callable[..., Reason] = (
            self._past if isinstance(reasons, ItemReasons) else self._aspect
        )
        return [
            [word(user, item, n, w) for n, w in zip(nodes, shares, strict=True) if n >= 0]
            for user, item, nodes, shares in zip(*columns, strict=True)
        ]

    def _past(self, user: int, item: int, number: int, weight: float) -> ItemReason:
        graph, past = self.graph, self.node(number)
        if link := self._common.between(number, end := item + graph.start[ITEM]):
            steps = [graph.number(INTERACT), link.relation, link.relation ^ 1]
            path = self._reason([user, number, link.node, end], steps, weight)
            return ItemReason(**vars(path), past_item=past.id)
        nodes, text = (
            [self.node(user), past, self.node(end)],
            f"Because you {self.verb} {called(past)}.",
        )
        return ItemReason(nodes, [INTERACT.name, LEADS_TO], weight, text, past_item=past.id)

    def _aspect(self, user: int, item: int, number: int, weight: float) -> AspectReason:
        """The sentence says what the training reviews say, whatever the explainer assumed."""
        node, row = self.node(number), number - self.graph.start[ASPECT]
        mine = "wrote" if (user, row) in self._sentiments[USER] else "have not written"
        sentiment = self._sentiments[ITEM].get((item, row))
        if sentiment is None:
            theirs = "do not mention it"
        else:
            theirs = (
                "praise it" if sentiment > 0 else "fault it" if sentiment else "are mixed on it"
            )
        text = f"Because of {called(node)}: you {mine} about it, and this item's reviews {theirs}."
        return AspectReason(node.id, node.name, weight, text)

    @cached_property
    def _sentiments(self) -> dict[str, dict[tuple[int, int], float]]:
        """The sum of the sentiments by (row, aspect), for users and for items."""
        found = {}
        for relation in (MENTIONS, DESCRIBED_BY):
            edges = self.graph.edges(relation)
            cells = zip(edges.head.tolist(), edges.tail.tolist(), strict=True)
            found[relation.head] = dict(zip(cells, edges.data["sentiment"].tolist(), strict=True))
        return found

    def _paths(self, reasons: PathReasons) -> list[list[PathReason]]:
        columns = reasons.nodes.tolist(), reasons.relations.tolist(), reasons.weights.tolist()
        return [
            [self._reason(*path) for path in zip(*pair, strict=True) if path[0][0] >= 0]
            for pair in zip(*columns, strict=True)
        ]

    def _reason(self, numbers: list[int], steps: list[int], weight: float) -> PathReason:
        nodes = [self.node(n) for n in numbers if n >= 0]
        names, sentence = self._phrasing(*steps)
        return PathReason(nodes, names.copy(), weight, sentence(*[node.name for node in nodes]))

    def _make_phrasing(self, *steps: int) -> tuple[list[str], Callable[..., str]]:
        """Return the names of these relations, and what turns the nodes' names into a sentence."""
        metapath = tuple(self.graph.relations[r] for r in steps if r >= 0)
        return [relation.name for relation in metapath], partial(
            self._template(metapath).format,
            verb=self.verb,
            links=[relation_words(relation) for relation in metapath],
            last=relation_words(metapath[-1]),
            shared=self.noun(metapath[0 if metapath[-1] == INTERACT else 1]),
        )

    def _template(self, metapath: Metapath) -> str:
        """People's text only ever fills a template's fields: {1} and {2} are the inner nodes."""
        first, second, *rest = metapath
        if metapath == (INTERACT, INTERACT.reverse, INTERACT):
            return "Because you {verb} {1}, and someone else who {verb} that also {verb} this."
        if metapath == (INTERACT, DESCRIBED_BY, DESCRIBED_BY.reverse):
            return "Because you {verb} {1}, and reviews of both talk about {2}."
        if metapath == (MENTIONS, DESCRIBED_BY.reverse):
            return "Because you wrote about {1}, and its reviews talk about that too."
        if metapath == (MENTIONS, MENTIONS.reverse, INTERACT):
            return "Because you wrote about {1}, and so did someone who {verb} it."
        if first == INTERACT and rest == [second.reverse]:
            if self.noun(second):
                return "Because you {verb} {1}, which shares its {shared} ({2}) with it."
            return "Because you {verb} {1}, and both are linked to {2} by “{links[1]}”."
        if first == INTERACT and not rest:
            return "Because you {verb} {1}, which is linked to it by “{links[1]}”."
        if second == first.reverse and rest == [INTERACT] and self.noun(first):
            return "Because you share your {shared} ({1}) with someone who {verb} it."
        start = "you {verb} {1}" if first == INTERACT else "you are linked to {1} by “{links[0]}”"
        middle = ", which is linked to {2} by “{links[1]}”" if rest else ""
        end = "who {verb} it" if metapath[-1] == INTERACT else "which is linked to it by “{last}”"
        return f"Because {start}{middle}, {end}."

    def noun(self, relation: Relation) -> str | None:
        """What to call a relation's tail, if that can be told: "brand", "director"."""
        alike = sum(r[::2] == relation[::2] for r in self.graph.relations)
        if relation.tail not in _VAGUE_TYPES and alike == 1:
            return relation.tail.replace("_", " ")
        if relation.is_reverse:
            return None
        words = relation_words(relation).removeprefix("has ")
        return _AGENTS.get(words) if _NOT_IN_A_NOUN & set(words.split()) else words


def relation_words(relation: Relation) -> str:
    """`film.film.directed_by` and `http://dbpedia.org/ontology/directedBy` give "directed by"."""
    last = re.split(r"[./#:]", relation.name.removeprefix(REVERSE_PREFIX).rstrip("./#:"))[-1]
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", last).lower().strip() or relation.name
