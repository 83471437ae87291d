"""Amazon's files of one record a line, and the web page's markup that is left in their text."""

import ast
import html
import json
import re
import warnings
from pathlib import Path
from typing import Any

from kgxai.data.files import MIB
from kgxai.errors import DataError

Record = dict[str, Any]

# Python's parser takes several hundred bytes of memory for each byte of a long list.
LONGEST_LITERAL = MIB
_BREAK = re.compile(r"</?(?:br|p|div|li|ul|ol|tr|h\d)\b[^<>]{0,500}>", re.IGNORECASE)
# Only what looks like a tag, so that "<3" and "a < b" stay.
_TAG = re.compile(r"</?[a-z][a-z0-9]*(?:\s[^<>=]{0,50}=[^<>]{0,2000})?\s?/?>", re.IGNORECASE)
# Only with its semicolon: html.unescape alone would turn "salt&notes" into "salt¬es".
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,32};)")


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
    """Return the text with tags removed and entities resolved. A break becomes a new line.

    >>> without_markup("<b>Tom &amp;amp; Jerry</b>&#39;s<br />I <3 it")
    "Tom & Jerry's\\nI <3 it"
    """
    if "<" in text:
        text = _TAG.sub("", _BREAK.sub("\n", text))
    return _ENTITY.sub(lambda found: html.unescape(f"&{found[1]}"), text).strip()
