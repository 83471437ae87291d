from typing import Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, say


@click.group()
def data() -> None:
    """List or download public datasets."""


@data.command("list")
@options.as_json
def list_(as_json: bool) -> None:
    """List the datasets that can be fetched."""
    import kgxai

    datasets = kgxai.list_data()
    if as_json:
        print_json(datasets)
        return
    for dataset in datasets:
        say(f"{dataset.name} ({sum(file.bytes for file in dataset.files) / 1e6:.1f} MB)", bold=True)
        say(f"  {dataset.about}.")
        say(f"  {dataset.terms}")
    say("Next: kgxai data fetch NAME")


@data.command()
@click.argument("name")
@click.option("--to", metavar="DIR", help="The folder for the files.  [default: NAME]")
@click.option("--mirror", metavar="URL", help="Take each file from URL/NAME/FILE.")
@click.option("--timeout", default=30.0, metavar="S", help="Seconds to wait for a silent server.")
@options.as_json
def fetch(as_json: bool, **arguments: Any) -> None:
    """Download a dataset, and check each file's SHA-256."""
    import kgxai

    result = kgxai.fetch_data(**arguments)
    if as_json:
        print_json(result)
        return
    say(f"{result.name} is in {result.folder}, and every file has its published hash.", bold=True)
    for title, files in (("Downloaded", result.downloaded), ("Already there", result.reused)):
        if files:
            say(f"  {title}: {', '.join(files)}")
    say(f"  Credit: {result.credit}")
    say(f"  Terms: {result.terms}")
    say(f"  That is only a summary. Check the terms at the source: {result.source}")
    say(f"Next: {result.command}")
