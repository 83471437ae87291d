"""Metapaths: the kinds of path from a user to an item that may serve as reasons."""

import hashlib
from itertools import product

import torch
from torch import Tensor

from kgxai.errors import UsageError, unknown
from kgxai.graphs.graph import Graph
from kgxai.graphs.schema import INTERACT, ITEM, MAX_HOPS, USER, Metapath, Relation


def derive_metapaths(graph: Graph) -> list[Metapath]:
    """Return the default metapaths of any schema.

    - Any two hops from a user to an item: `mentions,rev_described_by`, `interact,sequel`.
    - Items that share something: `interact,r,rev_r` for each relation `r` of items.
    - Users who share something: `r,rev_r,interact` for each relation `r` of users.
    - `interact,r,s` where no two items share a tail of `r` or a head of `s`, yet `r,s` joins items.
    """
    relations = _without_mirrors(graph)
    of_users = [r for r in relations if r.head == USER]
    of_items = [r for r in relations if r.head == ITEM and r.tail != USER]
    degrees = {r: _degrees(graph, r) for r in graph.relations}
    shared = {r: bool((degrees[r.reverse] > 1).any()) for r in relations}

    def meet(first: Relation, second: Relation) -> bool:
        return first.tail == second.head and bool((degrees[first.reverse] * degrees[second]).any())

    found: list[Metapath] = [
        (r, s) for r in of_users for s in relations if s.tail == ITEM and meet(r, s)
    ]
    found += [(r, r.reverse, INTERACT) for r in of_users if shared[r]]
    found += [(INTERACT, r, r.reverse) for r in of_items if shared[r]]
    unshared = [r for r in of_items if not shared[r] and r.tail != ITEM]
    found += [
        (INTERACT, r, s.reverse)
        for r, s in product(unshared, repeat=2)
        if r != s and meet(r, s.reverse)
    ]
    return found


def _degrees(graph: Graph, relation: Relation) -> Tensor:
    """Return how many edges of the relation leave each node of its head's type."""
    rows = torch.arange(len(graph.ids[relation.head]), device=graph.device)
    return graph.csr.degrees(rows + graph.start[relation.head], graph.number(relation))


def _without_mirrors(graph: Graph) -> list[Relation]:
    """Leave out each relation whose edges are exactly another's, which would double its paths.

    Many knowledge graphs store `directed_by` and also its reverse as `director_of`.
    """
    kept: dict[tuple[str, str, bytes], Relation] = {}
    for relation in sorted(graph.relations, key=lambda r: (r.is_reverse, r.head != ITEM)):
        # CSR rows are sorted, so the same edges are the same bytes.
        degrees = _degrees(graph, relation)
        first = graph.csr.indptr[
            graph.csr.row_base[graph.number(relation)] + graph.start[relation.head]
        ]
        digest = hashlib.sha256(degrees.cpu().numpy().data)
        digest.update(graph.csr.indices[first : first + degrees.sum()].cpu().numpy().data)
        kept.setdefault((relation.head, relation.tail, digest.digest()), relation)
    return [relation for relation in graph.relations if relation in kept.values()]


def parse_metapath(graph: Graph, text: str) -> list[Metapath]:
    """Read `interact,brand,rev_brand`. A name that several pairs of types use gives several."""
    names = [name.strip() for name in text.split(",")]
    if not 2 <= len(names) <= MAX_HOPS:
        raise UsageError(
            f"metapath {text!r} must have 2 to {MAX_HOPS} relations with commas between them, "
            "such as 'interact,rev_interact,interact'"
        )
    known = {relation.name for relation in graph.relations}
    for name in names:
        if name not in known:
            raise unknown("relation", name, known)
    options = [[r for r in graph.relations if r.name == name] for name in names]
    found = [
        chain
        for chain in product(*options)
        if [r.head for r in chain] + [ITEM] == [USER] + [r.tail for r in chain]
    ]
    if not found:
        steps = "; ".join(f"{r.name} goes from {r.head} to {r.tail}" for r, *_ in options)
        raise UsageError(f"metapath {text!r} must lead from a user to an item, but {steps}")
    return found


def metapath_text(metapath: Metapath) -> str:
    return ",".join(relation.name for relation in metapath)


def metapath_table(graph: Graph) -> Tensor:
    """Return the graph's metapaths as [metapaths, MAX_HOPS] relation numbers, padded with -1."""
    rows = [[*map(graph.number, m), *[-1] * (MAX_HOPS - len(m))] for m in graph.metapaths]
    return torch.tensor(rows, dtype=torch.long, device=graph.device).view(-1, MAX_HOPS)
