"""What a graph of concepts keeps beside it: the aspects that its nodes stand for."""

import io
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from pydantic import TypeAdapter

from kgxai.core.dataset import Dataset
from kgxai.data.summary import Summary
from kgxai.graphs import ASPECT, Node
from kgxai.text.concepts.matching import Matcher
from kgxai.workflows.workspace import Workspace, _Replaced, _StoredGraph

# The names of two tables among the graph's files: `Grouping.table`, and the original triples.
GROUPING, TRIPLES = "grouping", "aspect_triples"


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


@dataclass(frozen=True)
class Stored:
    """`grouping` and `triples` are None unless the graph is one of concepts."""

    dataset: Dataset
    summary: Summary
    grouping: Grouping | None
    triples: pd.DataFrame | None


class GraphFiles(Workspace):
    """Reads those of the graph's files that a `Dataset` leaves out."""

    def grouping(self) -> Grouping | None:
        while True:
            with suppress(_Replaced):  # a rebuild took the files away
                return self._grouping(self._stored_graph())

    def everything(self) -> Stored:
        stored = self._stored_graph()
        about = json.loads(self._read_file(stored, "graph.json"))
        summary = TypeAdapter(Summary).validate_python(about["summary"])
        extras = self._grouping(stored), self._table(stored, TRIPLES)
        return Stored(self._read_graph(stored), summary, *extras)

    def _grouping(self, stored: _StoredGraph) -> Grouping | None:
        table = self._table(stored, GROUPING)
        return None if table is None else Grouping(table)

    def _table(self, stored: _StoredGraph, name: str) -> pd.DataFrame | None:
        if (file := f"{name}.parquet") not in stored.files:
            return None
        return pd.read_parquet(io.BytesIO(self._read_file(stored, file)))


def _distinct(nodes: Iterable[Node]) -> list[Node]:
    return list(dict.fromkeys(nodes))
