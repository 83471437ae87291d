from typing import TYPE_CHECKING, Any

import click

from kgxai.cli import options
from kgxai.cli.output import figure, labelled, print_json, print_table, say
from kgxai.cli.repair import show_repair, show_storing

if TYPE_CHECKING:
    from kgxai.workflows.repair.survey import Survey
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

    sizes = {n: size for n in ("users", "repaired_users") if (size := arguments.pop(n)) is not None}
    if user is None and item is None and not (apply or hide):
        (print_json if as_json else show_scrutiny)(kgxai.scrutinize(**sizes, **arguments))
    elif user is None or item is None:
        raise click.UsageError("one dislike needs both --user and --item")
    elif sizes:
        raise click.UsageError("one dislike takes no sample of users; leave that option out")
    else:
        repair = kgxai.scrutinize_pair(user, item, apply=apply, hide=hide, **arguments)
        if as_json:
            print_json(repair)
        else:
            show_repair(repair)
            show_storing(repair)


def show_scrutiny(result: "Scrutiny") -> None:
    say(
        f"Masked one reason of each of {result.cases:,} bad recommendations by {result.teacher}.",
        True,
    )
    rows = {result.by: (result.apc, result.fell), "random": (result.random_apc, result.random_fell)}
    print_table(
        ["reason from", "places lost (APC)", "items that fell"],
        [[name, figure(apc, ".2f"), figure(fell, ".1%")] for name, (apc, fell) in rows.items()],
    )
    if result.without_reason:
        say(f"{result.without_reason:,} of them have no reason, so nothing was masked.")
    if result.largest_falls:
        say()
        say("The largest falls:", bold=True)
    for case in result.largest_falls:
        item = labelled(case.name, case.item)
        say(f"  For user {case.user}, {item} went from {case.rank_before} to {case.rank_after}.")
        for reason in case.masked:
            say(f"    Masked: {reason.text}")
    say()
    _show_survey(result.repairs)


def _show_survey(survey: "Survey") -> None:
    say(
        f"Tried to take {survey.cases:,} of them out of the top {survey.top}, with up to five "
        f"reasons each ({survey.scope} scope).",
        bold=True,
    )
    styles = {
        "success": ("success", ".1%"),
        "size": ("reasons", ".2f"),
        "hr_change": ("ΔHR", "+.4f"),
        "ndcg_change": ("ΔnDCG", "+.4f"),
        "displaced": ("displaced", ".1%"),
        "pn": ("PN", ".2f"),
        "ps": ("PS", ".2f"),
        "f_ns": ("F_NS", ".2f"),
    }
    print_table(
        ["", *(title for title, _ in styles.values())],
        [
            [name, *(figure(getattr(row, field), style) for field, (_, style) in styles.items())]
            for name, row in (("repair", survey.repair), ("random", survey.random))
        ],
    )
    say("random: a mask of the same size. displaced: the list's other items that left it too.")
    say("PN: it leaves even if its rivals lose the reasons too. PS: it stays with them alone.")
    say("All but success are over the cases that were repaired.")
