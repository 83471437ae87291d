import signal
from typing import Any

import click

from kgxai.cli import options
from kgxai.cli.output import print_json, say


@click.command()
@click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", help="Any but loopback needs a token."
)
@click.option("--port", default=8000, help="0 takes a free one.")
@click.option(
    "--token",
    envvar="KGXAI_TOKEN",
    metavar="SECRET",
    help="What clients must send. Better set KGXAI_TOKEN, which other users cannot see.",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="Another name of this server, such as a proxy's. May be repeated.",
)
@options.style
@options.teacher
@options.by
@options.seed
@options.device
@options.workspace
@options.as_json
def serve(as_json: bool, **arguments: Any) -> None:
    """Keep the models loaded, behind a page and a JSON API."""
    import kgxai

    server = kgxai.Server(**arguments)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop())
    if as_json:
        print_json({"url": server.url, "teacher": server.teacher, "by": server.by})
    else:
        say(f"Serving {server.teacher}, explained by {server.by}, at {server.url}", bold=True)
        say(f"{server.url}/openapi.json describes the API. Ctrl-C stops it.")
    server.run()
