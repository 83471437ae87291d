"""What text models are made from: the corpus, the concepts, and vectors of the reviews."""

from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from kgxai.core.dataset import Dataset
from kgxai.core.progress import log
from kgxai.core.settings import Settings
from kgxai.data.summary import listed
from kgxai.graphs import ASPECT, INTERACT
from kgxai.text.concepts.encoder import Encoder
from kgxai.text.concepts.mining import ConceptSettings, Reading, mine_concepts
from kgxai.text.concepts.table import Concepts
from kgxai.text.concepts.vectors import review_vectors, usable
from kgxai.text.corpus import Corpus
from kgxai.text.pretrained import MissingModel
from kgxai.workflows.registry import entry_of
from kgxai.workflows.text.concept_store import Origin, StoredTable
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

    @cached_property
    def rated(self) -> bool:
        """Without ratings there is no corpus."""
        ratings = self.dataset.graph.edges(INTERACT).data.get("rating")
        return ratings is not None and bool(ratings.isfinite().any())

    def concepts(self) -> Concepts:
        """Return the workspace's table. If it has none, mine one with the default settings."""
        if self._concepts is None:
            stored = self.stored_table()
            if not stored.file.exists():
                with self.workspace.training("concepts"):
                    if not stored.file.exists():  # another process may have mined it meanwhile
                        self._mine_on_demand(stored)
            for note in self.outdated(stored):
                log.warning("Note: %s.", note)
            self._concepts = stored.read()[0]
        return self._concepts

    def stored_table(self) -> StoredTable:
        """The table is named after its reviews, as one of others may hold what is now held out."""
        name = self.corpus.reviews_fingerprint if self.rated else "unrated"
        return StoredTable(self.workspace, self.workspace.path / "concepts" / f"{name}.csv")

    def outdated(self, stored: StoredTable) -> list[str]:
        """Return a note if a rebuild has given the same reviews aspects that the table lacks."""
        known = stored.origin().aspects
        if known is None or not (new := sorted(set(self._aspects()) - set(known))):
            return []
        fix = "add them to it" if stored.personal() else "run `kgxai concepts` again"
        return [f"{stored.file} is older than the aspects {listed(new, 5)}; {fix}"]

    def _aspects(self) -> list[str]:
        return sorted(set(self.corpus.judgements[ASPECT]))

    def mine_into(self, stored: StoredTable, settings: ConceptSettings, seed: int) -> list[str]:
        """Mine and store a table, and return notes on the one that it replaced."""
        concepts, reading = mine_concepts(self.corpus, settings, seed, self.cache)
        origin = Origin(
            settings=settings.model_dump(mode="json"),
            seed=seed,
            device=self.dataset.graph.device.type,
            reading=reading,
            aspects=self._aspects(),
        )
        return stored.write(concepts, origin)

    def _mine_on_demand(self, stored: StoredTable) -> None:
        log.info("Mining concepts into %s.", stored.file)
        for note in stored.left_behind():
            log.info("Note: %s.", note)
        try:
            self.mine_into(stored, ConceptSettings(), seed=0)
        except MissingModel as error:
            option = "--set encoder=FOLDER"
            fix = f"run `kgxai concepts {option}` first"
            raise MissingModel(str(error).replace(f"add {option}", fix)) from error
        for note in cast(Reading, stored.origin().reading).notes:
            log.warning("Note: %s.", note)

    def use_concepts(self, concepts: Concepts) -> None:
        """Build models on these concepts in place of the workspace's table."""
        self._concepts = concepts

    def review_vectors(self, encoder: str) -> Tensor:
        """Return [training records, d]: the mean over each review of the last two layers.

        The row is 0 where a record has no usable review.
        """
        device, sample = self.dataset.graph.device, usable(self.corpus.reviews)
        if not sample.rows:
            log.warning("Note: no training record has an English review, so only ratings are read.")
        model = Encoder(encoder, device)
        found = torch.zeros(len(self.corpus.reviews), model.width)
        if sample.rows:
            found[sample.rows] = review_vectors(model, sample.texts, self.cache)
        return found.to(device)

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
