"""`kgxai build-graph`."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import pandas as pd

from kgxai.core.progress import log
from kgxai.core.runtime import check_seed
from kgxai.data.build import build_dataset
from kgxai.data.formats.detect import read_source
from kgxai.data.plain import read_frames
from kgxai.data.settings import BuildSettings, require_reviews
from kgxai.data.shop import generate_shop
from kgxai.data.source import Source
from kgxai.data.summary import Ledger, Summary
from kgxai.errors import DataError, UsageError, WorkspaceError, unknown
from kgxai.text.aspects import ExtractorSettings, MissingParser, extract_mentions, mentions_of
from kgxai.workflows.display.shown import Shown
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.workspace import Workspace, obstacle

Data: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, pd.DataFrame]

_EXTRACTOR = "extractor"


class Built(Summary, Shown):
    """The summary, which equals the stored one and also displays in a notebook."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Summary) and vars(self) == vars(other)


def build_graph(
    source: Data | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    workspace: str | os.PathLike[str] = DEFAULT_WORKSPACE,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    force: bool = False,
) -> Built:
    """Build the graph of some data, or of a generated shop, and store it.

    `source` is a folder or a file in any known layout, a DataFrame of interactions, or DataFrames
    by the names of the plain layout's tables. `columns` maps kgxai's column names to the data's.
    `force` replaces another graph in the workspace, and deletes the models trained on it.
    """
    recipe = Recipe.parse(settings or {}, "build-graph")
    check_seed(seed)
    folder = Workspace(workspace)
    folder.check_writable(force)
    _check_access(folder.path)
    data = _read(source, columns, seed)
    if changed := sorted(recipe.extractor.model_fields_set):
        require_reviews(data, f"{_EXTRACTOR}.{changed[0]}")
    readers = () if recipe.graph.reviews == "skip" else (recipe.extract, recipe.read_held_out)
    dataset, summary = build_dataset(data, recipe.graph, seed, *readers)
    del data  # storing makes copies, and the source's tables are the largest thing in memory
    folder.store_dataset(dataset, summary, force)
    return Built(**vars(summary))


@dataclass(frozen=True)
class Recipe:
    """All settings of a build. The extractor's are written `extractor.NAME`."""

    graph: BuildSettings
    extractor: ExtractorSettings

    @classmethod
    def parse(cls, given: Mapping[str, object], owner: str) -> Self:
        own, prefix = dict(given), f"{_EXTRACTOR}."
        if isinstance(nested := own.get(_EXTRACTOR), Mapping):  # as TOML reads a dotted key
            del own[_EXTRACTOR]
            own |= {prefix + name: value for name, value in nested.items()}
        names = [*BuildSettings.model_fields, *(prefix + n for n in ExtractorSettings.model_fields)]
        for name in own:
            if name not in names:
                raise unknown(f"{owner} setting", name, names)
        theirs = {n.removeprefix(prefix): own.pop(n) for n in list(own) if n.startswith(prefix)}
        graph = BuildSettings.parse(own, owner)
        graph.check_together()
        if theirs and graph.reviews == "skip":
            raise UsageError(
                f"the setting `{prefix}{min(theirs)}` cannot apply, as `reviews=skip` reads no "
                "review; remove one of them"
            )
        return cls(graph, ExtractorSettings.parse(theirs, _EXTRACTOR))

    def extract(self, reviews: pd.DataFrame, ledger: Ledger) -> pd.DataFrame | None:
        log.info("Looking for aspects in %s training reviews.", f"{len(reviews):,}")
        try:
            found = extract_mentions(reviews, self.extractor)
        except MissingParser as error:
            if self.graph.reviews == "extract":
                raise
            ledger.drop("reviews", len(reviews), "were not read, as there is no parser")
            ledger.warnings.append(
                f"the graph has no aspects, although the data has reviews: {str(error).rstrip('.')}"
                ". Then build it again with --force. --set reviews=skip does without aspects."
            )
            return None
        except DataError as error:
            raise DataError(
                f"{str(error).rstrip('.')}. --set reviews=skip builds the graph without aspects"
            ) from None
        for reason, count in found.skipped.items():
            ledger.drop("reviews", count, reason)
        return found.mentions

    def read_held_out(self, reviews: pd.DataFrame, aspects: Collection[str]) -> pd.DataFrame:
        return mentions_of(reviews, aspects, self.extractor)


def _read(source: Data | None, columns: Mapping[str, str] | None, seed: int) -> Source:
    if source is None:
        if columns:
            raise UsageError(
                "--column cannot apply to the generated shop; give your data as SOURCE"
            )
        return generate_shop(seed).source
    if isinstance(source, str | os.PathLike):
        return read_source(Path(source), columns)
    if isinstance(source, pd.DataFrame | Mapping):
        return read_frames(source, columns)
    kind = type(source)
    raise UsageError(
        f"the source is a {kind.__module__}.{kind.__name__}; give a path, a pandas DataFrame, or "
        "a mapping from table names to DataFrames"
    )


def _check_access(path: Path) -> None:
    """Refuse a workspace that could not be written, before minutes are spent on its graph."""
    if cause := obstacle(path):
        raise WorkspaceError(
            f"{path} cannot be written, as {cause}; name another workspace with -w"
        )
