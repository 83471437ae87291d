"""Cleaning, parsing and searching many reviews, a chunk at a time and on several cores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kgxai.core.progress import track
from kgxai.text.cleaning import clean, has_words, is_english, pieces
from kgxai.text.opinions import Mention, find_mentions
from kgxai.text.parser import load_parser

EMPTY, FOREIGN = "have no text", "are not in English"

# In characters: about two seconds of parsing.
CHUNK = 100_000
# A process takes seconds to start and holds its own parser, so it must have work enough.
_CHUNKS_PER_PROCESS = 8
_MOST_PROCESSES = 8
# spaCy keeps every string that it has seen. Past this many, a fresh parser takes over.
_MOST_STRINGS = 500_000


class Reading(NamedTuple):
    """A review's mentions, or why it was not parsed."""

    mentions: list[Mention]
    skipped: str = ""


def read_all(texts: Sequence[str], parser: str, processes: int = 0) -> Iterator[Reading]:
    """Yield a reading for each text, in order. With 0 `processes`, the cores and the work decide.

    Rounding in the parser depends on what shares a batch, so chunks depend on the texts alone.
    """
    load_parser(parser)  # Fail here, not in another process.
    import joblib

    chunks = list(_chunks(texts))
    wanted = min(joblib.cpu_count(), len(chunks) // _CHUNKS_PER_PROCESS, _MOST_PROCESSES)
    processes = max(1, min(processes or wanted, len(chunks)))
    # loky neither forks, which is unsafe once torch has threads, nor reruns the caller's script.
    with joblib.parallel_config("loky", idle_worker_timeout=10):
        pool = joblib.Parallel(processes, return_as="generator", batch_size=1)
    results = pool(joblib.delayed(read_texts)(chunk, parser) for chunk in chunks)
    for _, readings in zip(track(chunks, "Reading reviews"), results, strict=True):
        yield from readings


def _chunks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if size >= CHUNK or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def read_texts(texts: Sequence[str], name: str) -> list[Reading]:
    """Read a few texts in this process, with the parser of that name."""
    readings, parts = [], []
    for number, text in enumerate(map(clean, texts)):
        skipped = EMPTY if not has_words(text) else "" if is_english(text) else FOREIGN
        readings.append(Reading([], skipped))
        if not skipped:
            parts += [(piece, number) for piece in pieces(text)]
    parser = load_parser(name)
    for parsed, number in parser.pipe(parts, as_tuples=True, batch_size=16):
        readings[number].mentions.extend(find_mentions(parsed))
    if len(parser.vocab.strings) > _MOST_STRINGS:
        load_parser.cache_clear()
    return readings
