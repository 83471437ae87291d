"""The decoder that the models share: many sentences at once, each carrying its state."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from kgxai.text.corpus import BOS, EOS, PAD, UNK, WordList
from kgxai.text.words import MAX_WORDS, Words

# Tensors with a row for each sentence: a GRU's state, or a Transformer's keys and values.
State = Sequence[Tensor]
# From the last [n] tokens and the state to [n, words] logits and the next state.
Step = Callable[[Tensor, State], tuple[Tensor, State]]
# From logits, the [n, place] tokens so far and the sentences' [n] rows to the next [n] tokens.
Choice = Callable[[Tensor, Tensor, Tensor], Tensor]

_AT_ONCE = {"cpu": 512, "cuda": 8192}


def likeliest(logits: Tensor, written: Tensor, rows: Tensor) -> Tensor:
    return logits.argmax(1)


@torch.no_grad()
def decode(step: Step, state: State, choose: Choice = likeliest) -> Tensor:
    """Return [n, MAX_WORDS] tokens, with PAD after EOS. Finished sentences leave the batch.

    No sentence is empty or holds UNK.
    """
    open_rows = torch.arange(len(state[0]), device=state[0].device)
    tokens = open_rows.new_full((len(open_rows), MAX_WORDS), PAD)
    last = torch.full_like(open_rows, BOS)
    for place in range(MAX_WORDS):
        logits, state = step(last, state)
        logits[:, [PAD, BOS, UNK, *[EOS] * (place == 0)]] = -torch.inf
        tokens[open_rows, place] = last = choose(logits, tokens[open_rows, :place], open_rows)
        going = (last != EOS).nonzero()[:, 0]
        if not len(going):
            break
        if len(going) < len(last):
            open_rows, last, state = open_rows[going], last[going], [s[going] for s in state]
    return tokens


@torch.no_grad()
def write_in_batches(
    vocabulary: WordList,
    tokens_of: Callable[[Tensor, Tensor], Tensor],
    users: Tensor,
    items: Tensor,
) -> list[Words]:
    size, found = _AT_ONCE[users.device.type], []
    for start in range(0, len(users), size):
        found += vocabulary.decode(tokens_of(*(t[start : start + size] for t in (users, items))))
    return found
