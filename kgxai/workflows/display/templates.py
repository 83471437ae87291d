"""Jinja, set up so that people's text stays text, and the styles that every page shares."""

import re
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kgxai.workflows.display.cells import figure, share
from kgxai.workflows.wording import called, ordinal

DISPLAY = "kgxai.workflows.display"

# Controls other than white space, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    r"""Spell out the characters that would hide or reorder their neighbours.

    >>> print(harmless("gpj.\u202eexe"))
    gpj.\u202eexe
    """
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


@cache
def environment(package: str) -> Environment:
    """Return the templates in a package's `templates` folder. What they print is escaped.

    The filters are `figure(style)`, `percent(digits)` and `count`, which give "n/a" for None,
    `share` for a weight, `ordinal` for a rank, and `called` for a node.
    """
    found = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters.update(
        figure=figure,
        percent=lambda part, digits=0: figure(part, f".{digits}%"),
        count=lambda number: figure(number, ","),
        share=share,
        ordinal=ordinal,
        called=called,
    )
    return found


def render(template: str, **values: object) -> Markup:
    """Fill one of this package's templates."""
    return Markup(environment(DISPLAY).get_template(f"{template}.html").render(values))


@cache
def stylesheet(*more: str) -> Markup:
    """Return the theme and the pieces' rules, which apply only inside an element `.kgxai`."""
    sheets = (files(DISPLAY) / f"{name}.css" for name in ("theme", "pieces", *more))
    rules = "".join(sheet.read_text("utf-8") for sheet in sheets)
    return Markup(" ".join(re.sub(r"/\*.*?\*/", "", rules, flags=re.DOTALL).split()))


def _finalize(value: object) -> object:
    if isinstance(value, Markup):
        return Markup(harmless(str(value)))
    return harmless(value) if isinstance(value, str) else value
