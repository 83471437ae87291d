"""The heterograph, its IDs and masks, and path search over it."""

from kgxai.graphs.graph import Edges, Graph, Node
from kgxai.graphs.ids import Vocabulary
from kgxai.graphs.masks import ALL_ITEMS, Mask
from kgxai.graphs.metapaths import derive_metapaths, metapath_text, parse_metapath
from kgxai.graphs.paths import PathSet, count_paths, enumerate_paths, paths_from, sample_paths
from kgxai.graphs.schema import (
    ASPECT,
    DESCRIBED_BY,
    INTERACT,
    ITEM,
    MAX_HOPS,
    MENTIONS,
    USER,
    Metapath,
    Relation,
)
from kgxai.graphs.walks import random_walks

__all__ = [
    "ALL_ITEMS",
    "ASPECT",
    "DESCRIBED_BY",
    "INTERACT",
    "ITEM",
    "MAX_HOPS",
    "MENTIONS",
    "USER",
    "Edges",
    "Graph",
    "Mask",
    "Metapath",
    "Node",
    "PathSet",
    "Relation",
    "Vocabulary",
    "count_paths",
    "derive_metapaths",
    "enumerate_paths",
    "metapath_text",
    "parse_metapath",
    "paths_from",
    "random_walks",
    "sample_paths",
]
