"""The `kgxai` command. Each subcommand parses, calls the library and prints.

They import the library inside their functions, so that `--help` does not wait for torch.
"""

import logging
import os
import sys
from typing import Any

import click

from kgxai.cli.benchmark import benchmark
from kgxai.cli.build_graph import build_graph
from kgxai.cli.concepts import concepts
from kgxai.cli.data import data
from kgxai.cli.demo import demo
from kgxai.cli.distill import distill
from kgxai.cli.evaluate import evaluate
from kgxai.cli.experiment import experiment
from kgxai.cli.explain import explain
from kgxai.cli.feedback import feedback
from kgxai.cli.output import printable
from kgxai.cli.process import reuse_memory, tune_process
from kgxai.cli.recommend import recommend
from kgxai.cli.report import report
from kgxai.cli.scrutinize import scrutinize
from kgxai.cli.serve import serve
from kgxai.cli.train import train
from kgxai.errors import KgxaiError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `kgxai explain --all | head` needs
        except KgxaiError as error:
            message, status = str(error), error.exit_code
        except OSError as error:
            where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            message = (
                f"{where}{error.strerror or error}; check the path, its permissions and the disk"
            )
            status = 1
        click.echo(f"Error: {printable(message)}", err=True)
        raise click.exceptions.Exit(status)


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up for each line, as a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(self.format(record)), file=sys.stderr)


_HANDLER = _Stderr()


@click.group(
    cls=_Commands,
    commands=[
        demo,
        data,
        build_graph,
        concepts,
        train,
        distill,
        recommend,
        explain,
        evaluate,
        scrutinize,
        feedback,
        report,
        serve,
        experiment,
        benchmark,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="kgxai", prog_name="kgxai")
@click.pass_context
def main(context: click.Context) -> None:
    """Why did my recommender show this, and how do I fix it?

    New here? Run `kgxai demo`.
    """
    tune_process()
    if context.invoked_subcommand in ("train", "distill", "evaluate", "scrutinize"):
        reuse_memory()
    logging.getLogger("kgxai").addHandler(_HANDLER)
    logging.getLogger("kgxai").setLevel(logging.INFO)
