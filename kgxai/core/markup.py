"""HTML as shops leave it in reviews and product names."""

import html
import re
from html.entities import html5

# A name needs its semicolon, or "salt&notes" would become "salt¬es". Some shops escape twice.
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7};?|#[xX][0-9a-fA-F]{1,6};?|\w{1,32};)")
_BREAK = re.compile(r"</?(?:br|p|div|li|ul|ol|tr|h\d)\b[^<>]{0,500}>", re.I)
# Only what looks like a tag, so that "<3" and "a < b" stay.
_TAG = re.compile(r"</?[a-z][a-z0-9]*(?:\s[^<>=]{0,50}=[^<>]{0,2000})?\s?/?>", re.I)


def without_entities(text: str) -> str:
    """Resolve the entities that HTML defines.

    >>> without_entities("Tom &amp;amp; Jerry&#39;s salt&notes;")
    "Tom & Jerry's salt&notes;"
    """

    def decoded(entity: re.Match[str]) -> str:
        name = entity[1]
        return html.unescape(f"&{name}") if name.startswith("#") else html5.get(name, f"&{name}")

    return _ENTITY.sub(decoded, text)


def without_tags(text: str) -> str:
    r"""Remove tags. A break becomes a new line.

    >>> without_tags("<b>Good</b><br />I <3 it")
    'Good\nI <3 it'
    """
    return _TAG.sub("", _BREAK.sub("\n", text)) if "<" in text else text
