"""`kgxai build-graph`."""

import os
from collections.abc import Mapping
from pathlib import Path

from kgxai.core.runtime import check_seed
from kgxai.data.build import BuildSettings, build_dataset
from kgxai.data.plain import read_plain
from kgxai.data.shop import generate_shop
from kgxai.data.summary import Summary
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.workspace import Workspace


def build_graph(
    source: str | os.PathLike[str] | None = None,
    *,
    workspace: str | os.PathLike[str] = DEFAULT_WORKSPACE,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    force: bool = False,
) -> Summary:
    """Build the graph of a folder in the plain layout, or of a generated shop, and store it.

    `force` replaces another graph in the workspace, and deletes the models trained on it.
    """
    chosen = BuildSettings.parse(settings or {}, "build-graph")
    check_seed(seed)
    folder = Workspace(workspace)
    folder.check_writable(force)
    data = generate_shop(seed).source if source is None else read_plain(Path(source))
    dataset, summary = build_dataset(data, chosen, seed)
    folder.store_dataset(dataset, summary, force)
    return summary
