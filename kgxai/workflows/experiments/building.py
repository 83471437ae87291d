"""Building a study's graph. Parsing reviews takes minutes, so a graph is kept if it is current."""

from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path

from pydantic import TypeAdapter

from kgxai.data.summary import Summary
from kgxai.errors import WorkspaceError
from kgxai.workflows.build import Recipe, build_graph
from kgxai.workflows.experiments.plan import Study
from kgxai.workflows.experiments.store import Store, source_code
from kgxai.workflows.formats import dataset_files, digest
from kgxai.workflows.workspace import Workspace


def build(study: Study, store: Store, path: Path) -> Summary:
    """Leave the study's graph in the workspace at `path`."""
    with store.turn(f"build-{study.name}"):
        key = _inputs(study, store)
        if key and (known := store.read("builds", key)):
            summary = TypeAdapter(Summary).validate_python(known["summary"])
            with suppress(WorkspaceError):  # it is gone or damaged, and building mends that
                if _content(path, summary) == known["files"]:
                    return summary
        summary = build_graph(
            study.source, columns=study.columns, workspace=path, settings=study.build, force=True
        )
        if key:
            store.write(
                "builds", key, {"summary": asdict(summary), "files": _content(path, summary)}
            )
        return summary


def _content(path: Path, summary: Summary) -> list[str]:
    return list(map(digest, dataset_files(Workspace(path).load_dataset(), summary).values()))


def _inputs(study: Study, store: Store) -> str | None:
    """Return a hash of all that the graph comes from; None if that cannot be told."""
    if study.source is None or not (study.source.is_dir() or study.source.is_file()):
        return None
    # A file brings those beside it, and a table may be a folder of parts.
    folder = study.source if study.source.is_dir() else study.source.parent
    parser = Path(Recipe.parse(study.build, "build").extractor.parser)
    try:
        entries = [
            e for e in folder.iterdir() if not store.path.resolve().is_relative_to(e.resolve())
        ]
        files = [*entries, *(part for e in entries for part in e.glob("*")), *parser.rglob("*")]
        # The time of the last change, unlike that of modification, cannot be set back.
        stamps = sorted(
            (str(file), (found := file.stat()).st_size, found.st_mtime_ns, found.st_ctime_ns)
            for file in files
            if file.is_file()
        )
    except OSError:
        return None
    libraries = sorted(f"{found.name} {found.version}" for found in distributions())
    given = str(study.source.resolve()), study.columns, repr(study.build)
    return store.key(source_code(), libraries, given, stamps)
