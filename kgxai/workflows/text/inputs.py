"""What text models are made from: the corpus, the concepts, and vectors of the reviews."""

from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from kgxai.core.dataset import Dataset
from kgxai.core.settings import Settings
from kgxai.text.concepts.table import Concepts
from kgxai.text.corpus import Corpus
from kgxai.workflows.registry import entry_of
from kgxai.workflows.workspace import Workspace


class TextInputs:
    def __init__(self, workspace: Workspace, dataset: Dataset) -> None:
        self.workspace, self.dataset = workspace, dataset
        # Where the language model's vectors are kept. An experiment's workspaces share one folder.
        self.cache: Path = workspace.path / "vectors"
        self._concepts: Concepts | None = None

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.dataset)

    def concepts(self) -> Concepts:
        """Return the workspace's table. If it has none, mine one with the default settings."""
        if self._concepts is None:
            raise NotImplementedError
        return self._concepts

    def use_concepts(self, concepts: Concepts) -> None:
        """Build models on these concepts in place of the workspace's table."""
        self._concepts = concepts

    def review_vectors(self, encoder: str) -> Tensor:
        """Return [training records, d]: the mean over each review of the last two layers.

        The row is 0 where a record has no usable review.
        """
        raise NotImplementedError

    def extras(self, name: str, settings: Settings | None) -> list[Any]:
        """Return what a model's constructor takes after its settings and prerequisites."""
        reads = entry_of(name).reads
        if reads == "concepts":
            return [self.concepts() if getattr(settings, "uses_concepts", True) else None]
        return [self.review_vectors] if reads == "vectors" else []

    def marks(self, name: str, settings: Settings | None) -> dict[str, str]:
        """Return the fingerprints of what a text model comes from, beside the graph."""
        if entry_of(name).writes:
            self.corpus.require_sentences(name)
        found = {"set of reviews": self.corpus.fingerprint}
        for extra in self.extras(name, settings):
            if isinstance(extra, Concepts):
                found["table of concepts"] = extra.fingerprint
        return found
