"""What a graph of concepts keeps beside it: the aspects that its nodes stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from kgxai.core.dataset import GROUPING
from kgxai.graphs import ASPECT, Node
from kgxai.text.concepts.matching import Matcher
from kgxai.workflows.workspace import Workspace


@dataclass(frozen=True)
class Grouping:
    """`table` has a row for each original aspect, and for each word of a concept that is a node.

    Its columns are id, name, is_aspect, node and node_name.
    """

    table: pd.DataFrame

    @property
    def aspects(self) -> pd.DataFrame:
        return self.table[self.table["is_aspect"]]

    def nodes_for(self, nodes: Sequence[Node]) -> list[Node]:
        """Replace each original aspect, or other word of a concept, by the node that has it."""
        return _distinct(self._node_for(n) if n.type == ASPECT else n for n in nodes)

    def aspects_of(self, nodes: Sequence[Node]) -> list[Node]:
        """Replace each of the graph's aspect nodes by the original aspects that it stands for."""
        return _distinct(
            member
            for node in nodes
            for member in (self._members.get(node.id, [node]) if node.type == ASPECT else [node])
        )

    def _node_for(self, node: Node) -> Node:
        found = self._node_of.get(node.id) or self._matcher.find(node.id) or node.id
        return self._nodes.get(found, node)

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {row.node: Node(ASPECT, row.node, row.node_name) for row in self.table.itertuples()}

    @cached_property
    def _node_of(self) -> dict[str, str]:
        return dict(zip(self.aspects["id"], self.aspects["node"], strict=True))

    @cached_property
    def _matcher(self) -> Matcher:
        words = self.table[~self.table["is_aspect"]]
        return Matcher(zip(words["id"], words["node"], strict=True))

    @cached_property
    def _members(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for row in self.aspects.itertuples():
            found.setdefault(row.node, []).append(Node(ASPECT, row.id, row.name))
        return found


def stored_grouping(workspace: Workspace) -> Grouping | None:
    table = workspace.text_table(GROUPING)
    return None if table is None else Grouping(table)


def _distinct(nodes: Iterable[Node]) -> list[Node]:
    return list(dict.fromkeys(nodes))
