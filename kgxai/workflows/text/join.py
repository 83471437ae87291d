"""`kgxai concepts --into`: a workspace whose aspect nodes are concepts."""

import os
import shutil
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from kgxai.core.aspects import mentioned
from kgxai.core.dataset import ASPECT_TRIPLES, GROUPING, Dataset
from kgxai.data.regroup import aspect_triples, regroup
from kgxai.data.summary import Summary, listed
from kgxai.errors import UsageError, WorkspaceError
from kgxai.graphs import ASPECT, Graph, Vocabulary
from kgxai.text.concepts.matching import Matcher, plain
from kgxai.text.concepts.table import Concepts
from kgxai.workflows.feedback.store import FeedbackStore
from kgxai.workflows.text.concept_store import StoredTable
from kgxai.workflows.text.grouping import Grouping
from kgxai.workflows.workspace import Workspace, obstacle

# How many of a concept's aspects its name shows.
_SHOWN = 3
_NOTE = "aspects that were joined into concepts"


@dataclass(frozen=True)
class Joined:
    """`aspects` counts the original aspects, and `concepts` the nodes that took their place.

    `merged` gives the aspects of each node that is not just one of them, commonest first.
    """

    workspace: str
    aspects: int
    concepts: int
    merged: dict[str, list[str]]
    notes: list[str]


def join_concepts(workspace: Workspace, concepts: Concepts, into: Path, force: bool) -> Joined:
    """Store the workspace's graph in `into`, with each aspect replaced by its concept.

    A graph that was joined before is joined from its original aspects. `force` replaces another
    graph or table of concepts in `into`, which may be the workspace itself.
    """
    check_into(workspace, into, force)
    in_place = _same(workspace, into)
    target = workspace if in_place else Workspace(into)
    with workspace.writing() if in_place else nullcontext():
        dataset, summary = workspace.load_dataset(), workspace.summary()
        dislikes = FeedbackStore(workspace)
        dislikes.read()  # if they are damaged, nothing is changed
        aspects = _original_aspects(dataset)
        grouping, notes = _group(aspects, concepts)
        graph = _store(dataset, summary, grouping, target, force)
    if not in_place:
        if copied := FeedbackStore(target).copy_from(dislikes):
            notes.append(f"stored dislikes that were copied: {len(copied):,}")
        tables = [(place, f.read_bytes()) for f, place in _copies(workspace.path, into, "concepts")]
        for place, content in tables:
            if place.suffixes == [".csv"]:
                notes += StoredTable(target, place).keep_unless(content)
        for place, content in tables:
            target.store_file(place, content)
        for file, place in _copies(workspace.path, into, "vectors"):
            _share(file, place)
    notes += _lost_masks(target, graph)
    parts = grouping.aspects.groupby("node")["id"].agg(list)
    merged = {node: ids for node, ids in parts.items() if ids != [node]}
    return Joined(str(into), len(aspects), graph.num_aspects, merged, notes)


def check_into(workspace: Workspace, into: Path, force: bool) -> None:
    """Refuse a folder that cannot take the join. It is quick, so it can precede the mining."""
    if _same(workspace, into):
        if not force:
            raise UsageError(
                f"joining in place replaces the graph in {into} and deletes its models; "
                "add --force, or name a new folder with --into"
            )
        return
    if cause := obstacle(into):
        raise WorkspaceError(f"{cause}; name another folder with --into")
    try:
        Workspace(into).check_writable(force)
    except WorkspaceError as error:
        raise _about_into(error) from None
    for file, place in _copies(workspace.path, into, "concepts"):
        if not force and place.is_file() and place.read_bytes() != file.read_bytes():
            raise WorkspaceError(
                f"{place} differs from {file}; add --force to replace it and the graph beside it, "
                "or name a new folder with --into"
            )


def _same(workspace: Workspace, into: Path) -> bool:
    return into.exists() and workspace.path.exists() and into.samefile(workspace.path)


def _about_into(error: WorkspaceError) -> WorkspaceError:
    return WorkspaceError(str(error).replace("with -w", "with --into"))


def _original_aspects(dataset: Dataset) -> pd.DataFrame:
    """Return id and name, commonest first."""
    graph = dataset.graph
    if not graph.num_aspects:
        raise UsageError(
            "this graph has no aspects to join into concepts; build it again from data with "
            "review text or a table of aspects"
        )
    if GROUPING in dataset.texts:
        return Grouping(dataset.texts[GROUPING]).aspects[["id", "name"]]
    rows = pd.DataFrame({"id": graph.ids[ASPECT].ids, "name": graph.ids[ASPECT].names})
    counts = rows["id"].map(mentioned(graph).value_counts()).fillna(0)
    return rows.loc[counts.sort_values(ascending=False, kind="stable").index]


def _group(aspects: pd.DataFrame, concepts: Concepts) -> tuple[Grouping, list[str]]:
    """Give each aspect its node, and return notes on those that stay apart."""
    words = concepts.table
    find = Matcher(zip(words["word"], words["concept"], strict=True)).find
    concept = pd.Series([find(a.name) or find(a.id) for a in aspects.itertuples()], aspects.index)
    inside, alone = aspects[concept.notna()], aspects[concept.isna()]
    if not len(inside):
        raise UsageError(
            f"no aspect of this graph ({listed(alone['name'].tolist(), 5)}) is among the words of "
            "the table of concepts; add rows for the aspects that belong together"
        )
    notes = []
    if len(alone):
        notes.append(
            f"aspects in no concept, which stay nodes of their own: {len(alone):,} "
            f"({listed(alone['name'].tolist(), 5)})"
        )
    taken = {plain(text) for text in (*alone["id"], *alone["name"])}
    nodes, names = {}, {}
    for name, members in inside.groupby(concept.dropna())["name"]:
        nodes[name] = name
        if plain(name) in taken:
            while plain(nodes[name]) in taken or nodes[name] in words["concept"].to_numpy():
                nodes[name] += " (concept)"
            notes.append(
                f"the concept {name!r} does not list the aspect of that name, so they stay apart "
                f"and the concept's ID is {nodes[name]!r}; add the word to it to merge them"
            )
        names[name] = _label(name, members.tolist())
    others = words[words["concept"].isin(list(nodes))].sort_values("word")
    rows = [
        aspects.assign(
            is_aspect=True,
            node=concept.map(nodes).fillna(aspects["id"]),
            node_name=concept.map(names).fillna(aspects["name"]),
        ),
        pd.DataFrame({"id": others["word"], "name": others["word"], "is_aspect": False}).assign(
            node=others["concept"].map(nodes), node_name=others["concept"].map(names)
        ),
    ]
    return Grouping(pd.concat(rows, ignore_index=True)), notes


def _label(concept: str, members: list[str]) -> str:
    """Return the name that people see.

    >>> _label("price", ["cost", "Price", "money"]), _label("strap", ["straps"])
    ('price (cost, money)', 'strap')
    """
    itself = Matcher([(concept, concept)]).find
    others = list(dict.fromkeys(member for member in members if not itself(member)))
    shown = others[:_SHOWN] + ["…"] * (len(others) > _SHOWN)
    return f"{concept} ({', '.join(shown)})" if shown else concept


def _store(
    old: Dataset, summary: Summary, grouping: Grouping, target: Workspace, force: bool
) -> Graph:
    aspects = grouping.aspects
    nodes = aspects.drop_duplicates("node").sort_values("node")
    triples = old.texts[ASPECT_TRIPLES] if GROUPING in old.texts else aspect_triples(old.graph)
    group_of = dict(zip(aspects["id"], aspects["node"], strict=True))
    groups = Vocabulary(ASPECT, nodes["node"], nodes["node_name"])
    graph = regroup(old.graph, groups, group_of, triples)
    # Stored with the graph, these two change in the same rename as it does.
    texts = {**old.texts, GROUPING: grouping.table, ASPECT_TRIPLES: triples}
    dataset = replace(old, graph=graph, texts=texts)
    notes = [note for note in summary.notes if not note.startswith(_NOTE)]
    summary = replace(
        summary,
        aspects=graph.num_aspects,
        triples=graph.num_triples,
        notes=[*notes, f"{_NOTE}: {len(aspects):,} into {graph.num_aspects:,} nodes"],
        fingerprint=dataset.fingerprint,
    )
    try:
        target.store_dataset(dataset, summary, force)
    except WorkspaceError as error:
        raise _about_into(error) from None
    return graph


def _lost_masks(target: Workspace, graph: Graph) -> list[str]:
    masked = {
        node.id
        for dislike in FeedbackStore(target).read()
        for node in dislike.masked_nodes
        if node.type == ASPECT
    }
    if lost := sorted(masked - set(graph.ids[ASPECT].ids)):
        return [
            f"stored dislikes mask aspects that this graph lacks ({listed(lost, 5)}); "
            "their items are still kept out"
        ]
    return []


def _copies(source: Path, into: Path, folder: str) -> list[tuple[Path, Path]]:
    files = sorted(file for file in (source / folder).rglob("*") if file.is_file())
    # A file under a staging name may yet be written over.
    kept = (file for file in files if file.suffix not in (".lock", ".part", ""))
    return [(file, into / file.relative_to(source)) for file in kept]


def _share(file: Path, place: Path) -> None:
    """Vectors are large and never change in place. Without them they are computed again."""
    if place.exists():
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(file, place)
    except OSError:
        staged = place.with_name(f"{place.name}.{os.getpid()}.part")
        with suppress(OSError):
            shutil.copyfile(file, staged)
            staged.replace(place)
        staged.unlink(missing_ok=True)
