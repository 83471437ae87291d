"""Loading spaCy's English parser."""

from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from kgxai.errors import UsageError

if TYPE_CHECKING:
    from spacy.language import Language

DEFAULT_PARSER = "en_core_web_sm"
_NEEDED = {"token.dep": "parser", "token.tag": "tagger", "token.lemma": "lemmatiser"}


class MissingParser(UsageError):
    """The extra `text`, or the spaCy model, is not installed."""


@lru_cache(maxsize=1)
def load_parser(name: str) -> "Language":
    """Load a spaCy model by its name or from its folder."""
    if not all(map(find_spec, ("spacy", "vaderSentiment", "joblib"))):
        raise MissingParser(
            "reading review text needs the extra `text` and a parser model; install them with "
            f"`pip install '.[text]'` in kgxai's folder, and "
            f"`python -m spacy download {DEFAULT_PARSER}`"
        )
    import spacy

    try:
        parser = spacy.load(name, exclude=["ner", "senter"])
    except (OSError, AttributeError, TypeError, ValueError) as error:
        wanted = name if name.startswith("en_") else DEFAULT_PARSER
        raise MissingParser(
            f"the parser model {name!r} is neither an installed spaCy model nor the folder of one; "
            f"install it with `python -m spacy download {wanted}`, or set `parser` to its folder"
        ) from error
    assigned = {what for part in parser.pipe_names for what in parser.get_pipe_meta(part).assigns}
    lacking = [part for what, part in _NEEDED.items() if what not in assigned]
    if parser.lang != "en" or lacking:
        cause = f"has no {lacking[0]}" if parser.lang == "en" else "is not for English"
        raise UsageError(f"the parser model {name!r} {cause}; use one such as {DEFAULT_PARSER}")
    return parser
