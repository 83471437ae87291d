"""CEER's three uses of concepts (Zhou et al. 2024, eq. 5 to 9), over a vocabulary."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kgxai.errors import UsageError
from kgxai.text.concepts.table import Concepts
from kgxai.text.corpus import PAD, UNK, WordList


class ConceptTasks(nn.Module):
    """Words in no concept take no part. The paper puts them in one, which would swamp the rest."""

    concept: Tensor  # [words] each word's concept, or -1
    level: Tensor  # [words]
    members: Tensor  # the words that have a concept, concept by concept
    first: Tensor  # [words] where the word's concept starts among the members
    place: Tensor  # [words] the word's place within its concept
    size: Tensor  # [words] of the word's concept, or 0

    def __init__(self, concepts: Concepts, vocabulary: WordList) -> None:
        super().__init__()
        table = concepts.table.assign(token=concepts.table["word"].map(vocabulary.number))
        table = table[table["token"] != UNK].sort_values(["concept", "token"], ignore_index=True)
        if table.empty:
            raise UsageError(
                "no word in the table of concepts is in the reviews' sentences; correct the table, "
                "or delete it and run `kgxai concepts`"
            )
        codes, names = table["concept"].factorize()
        self.names: list[str] = names.tolist()
        groups, tokens = table.groupby("concept"), torch.tensor(table["token"].to_numpy())
        columns = {
            "concept": codes,
            "level": table["level"].to_numpy("float32"),
            "first": (table.index - groups.cumcount()).to_numpy(),
            "place": groups.cumcount().to_numpy(),
            "size": groups["token"].transform("size").to_numpy(),
        }
        for name, column in columns.items():
            values = torch.tensor(column)
            blank = values.new_full((len(vocabulary),), -(name == "concept"))
            self.register_buffer(name, blank.index_put((tokens,), values), persistent=False)
        self.register_buffer("members", tokens, persistent=False)

    def preference_loss(self, tokens: Tensor, logits: Tensor) -> Tensor:
        """L_p = KL(w ‖ softmax(logits)), where w_q ∝ the levels of a sentence's words in q.

        It is the mean over the sentences that have such a word.
        """
        sums = torch.zeros_like(logits)
        sums.scatter_add_(1, self.concept[tokens].clamp(min=0), self.level[tokens])
        counted = sums.sum(1) > 0
        wanted = sums[counted] / sums[counted].sum(1, True)
        total = (wanted.xlogy(wanted) - wanted * logits[counted].log_softmax(1)).sum()
        return total / counted.sum().clamp(min=1)

    def matching_loss(self, tokens: Tensor, words: nn.Embedding, concepts: Tensor) -> Tensor:
        """L_m, a mean over words: each one's embedding must pick its concept's by inner product."""
        distinct, counts = tokens[self.concept[tokens] >= 0].unique(return_counts=True)
        each = cross_entropy(words(distinct) @ concepts.T, self.concept[distinct], reduction="none")
        return (each * counts).sum() / counts.sum().clamp(min=1)

    def substitutes(self, tokens: Tensor) -> Tensor:
        """Draw for each token another word of its concept; PAD where there is none."""
        size = self.size[tokens]
        step = 1 + (torch.rand(tokens.shape, device=tokens.device) * (size - 1)).long()
        drawn = self.members[self.first[tokens] + (self.place[tokens] + step) % size.clamp(min=1)]
        return drawn.masked_fill(size < 2, PAD)
