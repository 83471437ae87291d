"""`kgxai concepts`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kgxai.core.progress import log
from kgxai.core.runtime import check_seed, pick_device
from kgxai.data.concepts import read_concepts
from kgxai.errors import UsageError, WorkspaceError
from kgxai.text.concepts.mining import ConceptSettings, mine_concepts
from kgxai.text.concepts.table import Concepts
from kgxai.workflows.display.shown import Shown
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.text.concept_store import Origin, StoredTable
from kgxai.workflows.text.inputs import TextInputs
from kgxai.workflows.text.join import Joined, check_into, join_concepts
from kgxai.workflows.workspace import Workspace

_MOST_INFORMATIVE = 20


@dataclass(frozen=True)
class ConceptTable(Shown):
    """The table in the file `path`. `groups` gives each concept's words, in the file's order.

    It was `reused` if the workspace already held it, and `edited` if a person has changed it.
    `reviews` were read, of which `cut` not to their end; `skipped` counts the others by reason.
    `tau` is the strength of the bottleneck, which `explained` that share of held-back ratings.
    """

    path: str
    reused: bool
    edited: bool
    source: str | None
    words: int
    concepts: int
    informative: dict[str, float]
    groups: dict[str, list[str]]
    reviews: int
    skipped: dict[str, int]
    cut: int
    tau: float | None
    explained: float | None
    seed: int | None
    settings: dict[str, Any] | None
    fingerprint: str
    joined: Joined | None
    notes: list[str]


def concepts(
    *,
    source: str | os.PathLike[str] | pd.DataFrame | None = None,
    into: str | os.PathLike[str] | None = None,
    force: bool = False,
    workspace: str | os.PathLike[str] = DEFAULT_WORKSPACE,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> ConceptTable:
    """Find the words of the training reviews that tell the rating, and group them into concepts.

    A stored table is reused, edits and all, unless `settings` or `seed` are given and differ from
    its own. `source` is a table of your own to adopt in its place. `into` names a workspace to
    store, whose aspect nodes are the concepts. `force` allows either to replace a person's work.
    """
    wanted = ConceptSettings.parse(settings, "concepts") if settings else None
    if wanted:
        wanted.check()
    if wanted and source is not None:
        raise UsageError("--from adopts a table as it is, and --set is for mining one; keep one")
    check_seed(seed or 0)
    place, where = Workspace(workspace), pick_device(device)
    inputs = TextInputs(place, place.load_dataset().to(where))
    if into is not None:
        check_into(place, Path(into), force)
    stored = inputs.stored_table()
    if source is None and _is_current(inputs, stored, wanted, seed):
        changes = None
    else:
        with place.training("concepts"):
            if source is None:
                changes = _mine(inputs, stored, wanted, seed, force)
            else:
                changes = _adopt(stored, source, force)
    found, notes = stored.read()
    notes += inputs.outdated(stored)
    joined = None if into is None else join_concepts(place, found, Path(into), force)
    return _result(stored, found, changes is None, joined, [*(changes or ()), *notes])


def mine(inputs: TextInputs, settings: ConceptSettings, seed: int) -> Concepts:
    """Return concepts without storing a table. The encoder's vectors are still cached."""
    found, reading = mine_concepts(inputs.corpus, settings, check_seed(seed), inputs.cache)
    for note in reading.notes:
        log.warning("Note: %s.", note)
    return found


def _is_current(
    inputs: TextInputs, stored: StoredTable, wanted: ConceptSettings | None, seed: int | None
) -> bool:
    if inputs.outdated(stored) and not stored.personal():
        return False
    origin = stored.origin()
    same_seed = seed is None or origin.seed in (None, seed)
    return stored.file.exists() and same_seed and (wanted is None or wanted == origin.mined_with)


def _mine(
    inputs: TextInputs,
    stored: StoredTable,
    wanted: ConceptSettings | None,
    seed: int | None,
    force: bool,
) -> list[str] | None:
    if _is_current(inputs, stored, wanted, seed):  # another process has mined it meanwhile
        return None
    if stored.personal() and not force:
        raise _would_replace(stored, "other settings or another seed")
    if not inputs.rated:
        raise UsageError(
            "concepts are mined from reviews with ratings, and this graph has no ratings; build it "
            "again from data with a `rating` column, or give your own table with --from FILE"
        )
    old = stored.origin() if stored.file.exists() else Origin()
    settings = wanted or old.mined_with or ConceptSettings()
    if wanted is None and settings.asks_chat:  # a workspace may be someone else's
        raise UsageError(
            f"the stored table was grouped by {settings.chat_model!r} at {settings.endpoint}, and "
            "no service is asked unless you name it; give the settings again with --set"
        )
    replaced = inputs.mine_into(stored, settings, (old.seed or 0) if seed is None else seed)
    return replaced + stored.left_behind()


def _adopt(
    stored: StoredTable, source: str | os.PathLike[str] | pd.DataFrame, force: bool
) -> list[str] | None:
    given = source if isinstance(source, pd.DataFrame) else Path(source)
    table, notes = read_concepts(given)
    if isinstance(given, Path) and stored.file.exists() and given.samefile(stored.file):
        return None
    if stored.edited() and not force:
        raise _would_replace(stored, "--from")
    name = str(given) if isinstance(given, Path) else "a DataFrame"
    return notes + stored.write(Concepts(table), Origin(source=name))


def _would_replace(stored: StoredTable, cause: str) -> WorkspaceError:
    return WorkspaceError(
        f"{stored.file} holds your own work, which {cause} would replace; add --force to replace "
        "it and keep a copy, or run `kgxai concepts` alone to use it"
    )


def _result(
    stored: StoredTable, found: Concepts, reused: bool, joined: Joined | None, notes: list[str]
) -> ConceptTable:
    origin, table = stored.origin(), found.table
    reading, levels = origin.reading, table.set_index("word")["level"]
    return ConceptTable(
        path=str(stored.file),
        reused=reused,
        edited=stored.edited(),
        source=origin.source,
        words=len(table),
        concepts=table["concept"].nunique(),
        informative=levels.nlargest(_MOST_INFORMATIVE).to_dict() if levels.nunique() > 1 else {},
        groups=table.groupby("concept", sort=False)["word"].apply(list).to_dict(),
        reviews=reading.reviews if reading else 0,
        skipped=reading.skipped if reading else {},
        cut=reading.cut if reading else 0,
        tau=reading.tau if reading else None,
        explained=reading.explained if reading else None,
        seed=origin.seed,
        settings=origin.settings,
        fingerprint=found.fingerprint,
        joined=joined,
        notes=[*(reading.notes if reading else ()), *notes],
    )
