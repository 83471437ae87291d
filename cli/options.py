"""Options that several commands share."""

from typing import Any

import click

from kgxai.workflows.registry import DEFAULT_WORKSPACE, EXPLAINERS, TEACHERS


def _as_mapping(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    settings: dict[str, str] = {}
    for text in given:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise click.BadParameter(f"{text!r} must be written name=value")
        if settings.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} is set twice; keep one")
    return settings


workspace = click.option(
    "-w", "--workspace", default=DEFAULT_WORKSPACE, metavar="DIR", help="The workspace folder."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
seed = click.option("--seed", type=int, default=0, help="The same seed gives the same result.")
training_seed = click.option(
    "--seed",
    type=int,
    help="The same seed gives the same model.  [default: the stored one's, or 0]",
)
device = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", help="Where to compute."
)
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_as_mapping,
    help="Change a setting. May be repeated.",
)
TEACHER_HELP = f"Your file of scores or lists, your module:factory, or {', '.join(TEACHERS)}."
teacher = click.option(
    "--teacher", metavar="MODEL", help=f"{TEACHER_HELP}  [default: the last distilled]"
)
columns = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME=THEIRS",
    callback=_as_mapping,
    help="Say what your file calls a column, as in user=customer. May be repeated.",
)
BY_HELP = f"The explainer: {', '.join(EXPLAINERS)}.  [default: the last distilled]"
by = click.option("--by", metavar="NAME", help=BY_HELP)
user = click.option("--user", metavar="ID", help="One user.")
item = click.option("--item", metavar="ID", help="One item.")
users = click.option("--users", type=int, metavar="N", help="Sample N users.  [default: all]")
scope = click.option(
    "--scope",
    type=click.Choice(["item", "user"]),
    default="item",
    help="Mask a reason for that item alone, or for all the user's items.",
)
repair_top = click.option("--top", default=20, help="The list that a disliked item has to leave.")
hide = click.option("--hide", is_flag=True, help="Hide an item if no small set of reasons works.")
style = click.option(
    "--style",
    type=click.Choice(["template", "review"]),
    default="template",
    help="With review, CEER writes a sentence about the best aspect.",
)
ray = click.option(
    "--ray", metavar="local|ADDRESS", help="Share the work out over a Ray cluster, and resume it."
)
workers = click.option(
    "--workers", type=int, metavar="N", help="Ray's workers.  [default: as many as fit]"
)


def taken(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these options from a command's arguments, and return those that were given."""
    return {name: value for name in names if (value := arguments.pop(name)) is not None}
