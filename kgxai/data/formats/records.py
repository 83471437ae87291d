"""Amazon's files of one record a line, and the web page's markup that is left in their text."""

import ast
import json
import warnings
from pathlib import Path
from typing import Any

from kgxai.core.markup import without_entities, without_tags
from kgxai.data.files import MIB
from kgxai.errors import DataError

Record = dict[str, Any]

# Python's parser takes several hundred bytes of memory for each byte of a long list.
LONGEST_LITERAL = MIB


def parse_record(path: Path, number: int, line: str) -> Record:
    """Read a JSON object or, as in the metadata of 2014, a Python dictionary. Nothing is run."""
    literal = line.startswith("{'")
    if literal and len(line) > LONGEST_LITERAL:
        raise DataError(
            f"{path}, line {number}: the record is longer than the limit of "
            f"{LONGEST_LITERAL // MIB} MiB for a Python literal; write it as JSON"
        )
    try:
        record = _literal(line) if literal else json.loads(line, strict=False)
    except (RecursionError, MemoryError):
        cause = "it is nested too deeply"
    except json.JSONDecodeError as error:
        cause = f"it is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, SyntaxError, TypeError, OverflowError):
        cause = "it is neither JSON nor a plain Python literal"
    else:
        if isinstance(record, dict):
            return record
        cause = "it is not one record in braces"
    raise DataError(
        f"{path}, line {number}: {line[:60]!r} cannot be read, as {cause}; the file must have "
        "one whole record on each line, so correct or remove the line"
    )


def _literal(line: str) -> object:
    with warnings.catch_warnings(action="ignore"):  # of escapes such as "\d"
        return ast.literal_eval(line)


def cell(value: object) -> str:
    """Return a field as text that can be stored: JSON can spell half of a surrogate pair."""
    text = "" if value is None else str(value).strip()
    return text if text.isascii() else text.encode(errors="replace").decode()


def without_markup(text: str) -> str:
    return without_entities(without_tags(text)).strip()
