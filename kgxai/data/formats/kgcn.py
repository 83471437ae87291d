"""KGCN's files, as published or as its preprocessing writes them."""

from kgxai.data.folders import Folder
from kgxai.data.formats.folder import Columns, Files, Found, require_files
from kgxai.data.formats.knowledge import ENTITY, FACT, linked_triples, note_linked, numbered_triples
from kgxai.data.formats.reading import Reading
from kgxai.data.interactions import interactions_of
from kgxai.data.source import Source
from kgxai.graphs import ITEM, USER


def find(folder: Folder) -> list[Found]:
    found = []
    graph = folder.roles(links="item_index2entity_id", kg="kg")
    final = folder.roles(labels="ratings_final", kg="kg_final")
    rows = folder.roles(plays="user_artists", ratings="ratings")
    # The published graph beside its preprocessed copy, with no raw ratings, is no second dataset.
    if "links" in graph and (rows or "labels" not in final):
        found += [Found("KGCN files", {role: rows[role]} | graph, read) for role in rows]
        found = found or [Found("KGCN files", graph, read)]
    elif "plays" in rows and "kg" in graph:
        found.append(Found("KGCN files", {"plays": rows["plays"]} | graph, read))
    if "labels" in final:
        found.append(Found("KGCN's preprocessed files", final, read_preprocessed))
    return found


def read(files: Files, columns: Columns) -> Source:
    role = "plays" if "plays" in files else "ratings"
    needed = {role: "ratings.csv or user_artists.dat", "links": "item_index2entity_id.txt"}
    require_files(files, "KGCN", **needed, kg="kg.txt")
    reading = Reading(columns)
    # Play counts run to 350,000. Mapped onto a scale of ratings, nearly all would be the lowest,
    # so `weight` is read only if --column says that it is the rating.
    table = reading.table(files[role], (USER, ITEM), ("rating", "timestamp"))
    rows = interactions_of(table, reading.ledger)
    if role == "plays" and "rating" not in rows:
        reading.ledger.notes.append("play counts are not ratings, so every row counts the same")
    elif role == "ratings" and "rating" in rows:
        reading.ledger.notes.append(
            "KGCN itself takes only ratings from 4 up; --set min_rating=4 does the same"
        )
    links = reading.headerless(files["links"], (ITEM, ENTITY))
    triples = linked_triples(reading.headerless(files["kg"], FACT), links, reading.ledger)
    note_linked(rows, links, reading.ledger)
    return reading.source(
        {"interactions": files[role], "triples": files["links"]},
        rows,
        triples=triples,
        verb="listened to" if role == "plays" else "rated",
    )


def read_preprocessed(files: Files, columns: Columns) -> Source:
    require_files(files, "KGCN", kg="kg_final.txt")
    reading = Reading(columns)
    table = reading.headerless(files["labels"], (USER, ITEM, "label"))
    facts = reading.headerless(files["kg"], FACT)
    # An item that is only ever a negative example is an item all the same.
    items = table.rows[ITEM]
    return reading.source(
        {"interactions": files["labels"], "triples": files["kg"]},
        interactions_of(table, reading.ledger),
        triples=numbered_triples(facts, items, table.name, reading.ledger),
    )
