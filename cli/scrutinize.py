from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.evaluate import show_sections
from kgxai.cli.output import print_json
from kgxai.cli.repair import show_repair, show_storing

if TYPE_CHECKING:
    from kgxai.workflows.scrutinize import Scrutiny


@click.command()
@options.user
@options.item
@options.scope
@options.repair_top
@click.option("--apply", is_flag=True, help="Store the repair, for `recommend` and `explain`.")
@options.hide
@options.users
@click.option(
    "--repaired-users", type=int, metavar="N", help="Repair the cases of N of them.  [default: 100]"
)
@options.teacher
@options.by
@options.seed
@options.device
@options.ray
@options.workers
@options.workspace
@options.as_json
def scrutinize(
    user: str | None, item: str | None, apply: bool, hide: bool, as_json: bool, **arguments: Any
) -> None:
    """Repair a dislike, or measure how well masks work.

    With --user and --item, it finds the fewest reasons whose masking takes the item out of the
    list. Alone, it masks the reasons of every bad recommendation: a top-3 item that is not among
    the user's test items. Only --apply stores anything.
    """
    import kgxai

    sizes = options.taken(arguments, "users", "repaired_users")
    cluster = options.taken(arguments, "ray", "workers")
    if user is None and item is None and not (apply or hide):
        (print_json if as_json else show_scrutiny)(
            kgxai.scrutinize(**sizes, **cluster, **arguments)
        )
    elif user is None or item is None:
        raise click.UsageError("one dislike needs both --user and --item")
    elif sizes:
        raise click.UsageError("one dislike takes no sample of users; leave that option out")
    elif cluster:
        raise click.UsageError("one dislike needs no cluster; leave out --ray and --workers")
    else:
        repair = kgxai.scrutinize_pair(user, item, apply=apply, hide=hide, **arguments)
        if as_json:
            print_json(repair)
        else:
            show_repair(repair)
            show_storing(repair)


def show_scrutiny(result: "Scrutiny") -> None:
    from kgxai.workflows.display.scrutiny import scrutiny_sections

    show_sections(scrutiny_sections(result))
