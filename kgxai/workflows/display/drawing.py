"""A few paths from a user to an item, merged and laid out as one small graph.

Nodes and the labels of edges take turns in layers, and each has a lane of its layer to itself, so
nothing overlaps. A path that is shorter than the others keeps a lane free in the layers it skips.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from kgxai.graphs import ASPECT, DESCRIBED_BY, INTERACT, ITEM, MENTIONS, USER, Node, Relation
from kgxai.graphs.schema import REVERSE_PREFIX
from kgxai.workflows.display.cells import share
from kgxai.workflows.display.lettering import length, wrap
from kgxai.workflows.display.templates import harmless
from kgxai.workflows.wording import LEADS_TO, VISITOR, PathReason, relation_words

# In pixels. The sizes of the letters are also in pieces.css.
_NAME, _SMALL, _LINE, _PAD = 12.5, 11, 14.5, 7
_NODE_WIDTH, _LABEL_WIDTH, _TALL_WIDTH = 152, 78, 336
_BETWEEN_LANES, _ARROW = 10, 7
_PHRASES = {MENTIONS.name: "wrote about", DESCRIBED_BY.name: "reviewed for"}


@dataclass
class Box:
    """A node, an edge's label, or a free lane. `x` and `y` are its centre.

    `role` is "user", "item", "aspect", "entity", "label" or "lane". `weight` sums the shares of
    the paths through it, and `paths` are their numbers.
    """

    role: str
    text: str = ""
    caption: str = ""
    title: str = ""
    weight: float = 0
    paths: list[int] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0

    def fit(self, width: float) -> None:
        if self.role == "lane":
            self.height = _LINE
            return
        size, pad = (_SMALL, 2) if self.role == "label" else (_NAME, _PAD)
        room = width - 2 * pad
        self.lines = wrap(harmless(self.text), room / size, 3)
        self.caption = "".join(wrap(harmless(self.caption), room / _SMALL, 1))
        widths = [length(self.caption) * _SMALL, *(length(line) * size for line in self.lines)]
        self.width = max(widths) + 2 * pad
        self.height = _LINE * (len(self.lines) + bool(self.caption)) + 2 * pad - 2

    def baselines(self) -> list[float]:
        count = len(self.lines) + bool(self.caption)
        return [round(self.y + (n - (count - 1) / 2) * _LINE + 4, 1) for n in range(count)]


@dataclass(frozen=True)
class Edge:
    """`line` and `arrow` are SVG path data. A `loose` edge is not a fact of the graph."""

    line: str
    arrow: str
    thickness: float
    loose: bool


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    boxes: list[Box]
    edges: list[Edge]


def draw(paths: Sequence[PathReason], verb: str, tall: bool) -> Drawing:
    """Lay the paths out from left to right or, if `tall`, from top to bottom."""
    hops = max(len(path.relations) for path in paths)
    layers: list[dict[Hashable, Box]] = [{} for _ in range(2 * hops + 1)]
    routes: dict[Hashable, tuple[list[Box], str]] = {}

    def visit(depth: int, key: Hashable, new: Box, number: int) -> Box:
        box = layers[depth].setdefault(key, new)
        box.paths.append(number)
        box.weight += max(paths[number].weight, 0)
        return box

    for number, path in enumerate(paths):
        depths = [*range(0, 2 * len(path.relations), 2), 2 * hops]
        stops = [
            visit(depth, node, _node(node, depth == 0), number)
            for depth, node in zip(depths, path.nodes, strict=True)
        ]
        for hop, relation in enumerate(path.relations):
            start, end = depths[hop : hop + 2]
            key = start, end, relation, *path.nodes[hop : hop + 2]
            label = visit(start + 1, key, _label(relation, verb), number)
            lanes = [visit(depth, key, Box("lane"), number) for depth in range(start + 2, end)]
            routes[key] = [stops[hop], label, *lanes, stops[hop + 1]], relation
    for route, _ in routes.values():
        if route[-1] is stops[-1]:
            route[1].caption = share(route[1].weight)

    order = _lanes(paths)
    rows = [
        sorted(layer.values(), key=lambda box: fmean(order[n] for n in box.paths))
        for layer in layers
    ]
    width, height = (_place_down if tall else _place_across)(rows)
    return Drawing(
        round(width),
        round(height),
        [box for row in rows for box in row if box.role != "lane"],
        [_edge(route, relation, tall, rows[0][0].weight) for route, relation in routes.values()],
    )


def _node(node: Node, first: bool) -> Box:
    role = node.type if node.type in (USER, ITEM, ASPECT) else "entity"
    kind = "another user" if role == USER and not first else node.type.replace("_", " ")
    title = f"{kind} {node.name}" + f" [{node.id}]" * (node.id != node.name)
    return Box(role, node.name, "" if first and node.id == VISITOR else kind, title)


def _label(relation: str, verb: str) -> Box:
    """The words are those of the forward relation, and the arrow shows which way they read."""
    name = relation.removeprefix(REVERSE_PREFIX)
    words = (
        verb
        if name == INTERACT.name
        else _PHRASES.get(name) or relation_words(Relation("", name, ""))
    )
    return Box("label", words, title=words)


def _lanes(paths: Sequence[PathReason]) -> dict[int, int]:
    """Give each path a lane beside those with which it shares most, so that few edges cross."""
    order, inner = [0], [set(path.nodes[1:-1]) for path in paths]
    for number in range(1, len(paths)):
        first, last = (len(inner[number] & inner[order[end]]) for end in (0, -1))
        order.insert(0 if first > last else len(order), number)
    return {number: lane for lane, number in enumerate(order)}


def _place_across(layers: list[list[Box]]) -> tuple[float, float]:
    for depth, layer in enumerate(layers):
        for box in layer:
            box.fit(_LABEL_WIDTH if depth % 2 else _NODE_WIDTH)
    lane = max(box.height for layer in layers for box in layer) + _BETWEEN_LANES
    height, x = lane * max(map(len, layers)), 1.0
    for layer in layers:
        width = max(box.width for box in layer)
        for place, box in enumerate(layer):
            box.x, box.y = x + width / 2, (height + lane * (2 * place + 1 - len(layer))) / 2
            if box.role != "label":
                box.width = width
        x += width + 28
    return x - 27, height


def _place_down(layers: list[list[Box]]) -> tuple[float, float]:
    y = 1.0
    for layer in layers:
        lane = _TALL_WIDTH / len(layer)
        for box in layer:
            box.fit(min(lane - 5, 240))
        height = max(box.height for box in layer)
        for place, box in enumerate(layer):
            box.x, box.y = lane * (place + 0.5), y + height / 2
            if box.role != "label":
                box.height = height
        y += height + 22
    return _TALL_WIDTH, y - 21


def _edge(route: list[Box], relation: str, tall: bool, total: float) -> Edge:
    """Its thickness shows its part of the `total` weight that is drawn.

    Points are (along, across): the way from the user to the item, and the lane.
    """

    def at(along: float, across: float) -> str:
        return f"{across:.0f} {along:.0f}" if tall else f"{along:.0f} {across:.0f}"

    def side(box: Box, sign: int) -> tuple[float, float]:
        if tall:
            return box.y + sign * box.height / 2, box.x
        return box.x + sign * box.width / 2, box.y

    points = [side(box, sign) for box in route for sign in (-1, 1)][1:-1]
    end, back = (0, _ARROW) if relation.startswith(REVERSE_PREFIX) else (-1, -_ARROW)
    tip, across = points[end]
    points[end] = tip + back, across
    curves = (
        f"C{at((a + b) / 2, p)} {at((a + b) / 2, q)} {at(b, q)}"
        for (a, p), (b, q) in pairwise(points)
    )
    return Edge(
        f"M{at(*points[0])}{''.join(curves)}",
        f"M{at(tip, across)} {at(tip + back, across - 4)} {at(tip + back, across + 4)}Z",
        round(1 + 2.5 * route[1].weight / (total or 1), 1),
        relation == LEADS_TO,
    )
