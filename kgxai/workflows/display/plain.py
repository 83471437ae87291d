"""Results and people's text outside HTML. It imports nothing slow, as `kgxai --help` loads it."""

import json
import re
from typing import Any

# Controls, line separators, and the marks that reorder text.
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def to_json(result: Any) -> str:
    """Serialise a result, which is made of dataclasses, on one line."""
    return json.dumps(result, default=vars, allow_nan=False)
