"""The annotator that asks a language model to group words into named concepts."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from kgxai.core.progress import track
from kgxai.core.settings import Settings
from kgxai.errors import UsageError, WorkspaceError
from kgxai.text.concepts.endpoint import (
    KEY_VARIABLE,
    Completion,
    Endpoint,
    EndpointError,
    check_url,
)
from kgxai.text.concepts.replies import read_reply

# A reply that places a smaller share of its words has failed.
_LEAST_SHARE = 0.1
# A run that begins with this many failures stops, as each may cost money.
_PATIENCE = 3

# Zhou et al. ask for each concept's list of words. A small model then puts all words in one list,
# or invents lists without end. Going through the words one by one, it places far more of them.
_TASK = (
    "These words come from product reviews. Group them into concepts: words about the same "
    "property or topic belong together, and so do opposites. Name each concept with one common "
    "noun. Use every word once, spelt as given, and add no word. Answer with one JSON object "
    "that maps each word to its concept, and nothing else."
)
_EXAMPLE = {
    "bitter": "taste",
    "elderly": "age",
    "flavour": "taste",
    "rain": "weather",
    "sunny": "weather",
    "sweet": "taste",
    "young": "age",
}


class ChatSettings(Settings):
    endpoint: str = Field("", description="base URL of an OpenAI-compatible service")
    chat_model: str = Field("", description="the model's name at that endpoint")
    chat_timeout: float = Field(300, gt=0, le=86_400, description="seconds for one whole reply")
    chat_retries: int = Field(3, ge=0, le=10, description="further tries after a passing failure")
    chat_tokens: int = Field(4096, gt=0, description="the most tokens in one reply")

    def check(self) -> None:
        """Refuse settings that do not fit together. Naming no service at all is fine."""
        if self.endpoint:
            check_url(self.endpoint)
            if not self.chat_model.strip():
                raise UsageError("an endpoint needs `chat_model`: the model's name at that service")
            return
        for name, field in ChatSettings.model_fields.items():
            if getattr(self, name) != field.default:
                raise UsageError(
                    f"the setting `{name}` needs `endpoint`, the URL of an OpenAI-compatible "
                    "service; there is no default"
                )


def annotate(
    batches: Sequence[Sequence[str]], settings: ChatSettings, cache: Path
) -> tuple[dict[str, str], list[str]]:
    """Return the concept of each word that the model placed, and notes for the user.

    Each batch of related words is one request. Usable replies are kept in the folder `cache`.
    """
    settings.check()
    if not settings.endpoint:
        raise UsageError("a language model annotates only if `endpoint` and `chat_model` name one")
    batches = [list(dict.fromkeys(batch)) for batch in batches if len(batch)]
    endpoint = Endpoint(
        settings.endpoint, settings.chat_model, settings.chat_timeout, settings.chat_retries
    )
    found: dict[str, str] = {}
    counts: Counter[str] = Counter()
    failed = Completion("", False)
    for number, batch in enumerate(track(batches, "naming concepts"), 1):
        messages = _messages(batch)
        asked = json.dumps([endpoint.url, endpoint.model, messages])
        file = cache / f"{hashlib.sha256(asked.encode()).hexdigest()[:32]}.json"
        cached = _recall(file, settings.chat_tokens)
        reply = cached or endpoint.complete(messages, settings.chat_tokens)
        placed = read_reply(reply.text, batch)
        found = placed | found
        counts.update(cached=bool(cached), cut=reply.cut_short)
        if len(placed) < _LEAST_SHARE * len(batch):
            failed, counts["failed"] = reply, counts["failed"] + 1
            if counts["failed"] == number == _PATIENCE:
                raise _useless(endpoint, len(found), sum(map(len, batches[:number])), failed)
        elif not cached:
            _keep(file, reply, settings.chat_tokens)
    total = len({word for batch in batches for word in batch})
    if len(found) < _LEAST_SHARE * total:
        raise _useless(endpoint, len(found), total, failed)
    return found, _notes(endpoint, found, total, counts)


def _messages(words: Sequence[str]) -> list[dict[str, str]]:
    """Some chat templates have no system role, so the task opens the first turn."""
    return [
        {"role": "user", "content": f"{_TASK}\n\nWords: {', '.join(_EXAMPLE)}"},
        {"role": "assistant", "content": json.dumps(_EXAMPLE)},
        {"role": "user", "content": f"Words: {', '.join(words)}"},
    ]


def _recall(file: Path, most_tokens: int) -> Completion | None:
    """A damaged file is asked for again, and so is a cut reply that now has more room."""
    try:
        kept = json.loads(file.read_bytes())
        reply = Completion(kept["text"], bool(kept["cut_short"]))
        stale = reply.cut_short and kept["most_tokens"] < most_tokens
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return reply if isinstance(reply.text, str) and not stale else None


def _keep(file: Path, reply: Completion, most_tokens: int) -> None:
    staged = file.with_suffix(f".{os.getpid()}.part")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        staged.write_text(json.dumps(reply._asdict() | {"most_tokens": most_tokens}))
        staged.replace(file)
    except OSError as error:
        raise WorkspaceError(
            f"replies cannot be kept in {file.parent} ({error.strerror}); make it a writable folder"
        ) from None


def _useless(endpoint: Endpoint, placed: int, total: int, reply: Completion) -> EndpointError:
    said = f"one reply began {endpoint.quote(reply.text)}" if reply.text else "a reply was empty"
    fix = "raise the setting `chat_tokens`, " * reply.cut_short
    return EndpointError(
        f"{endpoint.model} placed only {placed:,} of {total:,} words in concepts ({said}); {fix}"
        "name a larger instruction-tuned model, or leave out the endpoint to cluster the words"
    )


def _notes(
    endpoint: Endpoint, found: dict[str, str], total: int, counts: Counter[str]
) -> list[str]:
    tally = {
        f"words that {endpoint.model} placed in no concept": total - len(found),
        "replies of no use, which are asked for again once you delete the table": counts["failed"],
        "replies that were cut short, at `chat_tokens` or the model's own limit": counts["cut"],
        "replies that came from the cache": counts["cached"],
    }
    notes = [f"{what}: {count:,}" for what, count in tally.items() if count]
    sizes = Counter(found.values())
    if len(found) >= 20 and (2 * max(sizes.values()) > len(found) or len(sizes) > 0.8 * len(found)):
        notes.append(
            f"the grouping looks poor ({len(found):,} words in {len(sizes):,} concepts, the "
            f"largest of {max(sizes.values()):,}); read the table, or name a larger model"
        )
    if endpoint.exposes_key:
        notes.append(f"{KEY_VARIABLE} was sent unencrypted; use an https endpoint if there is one")
    return notes
