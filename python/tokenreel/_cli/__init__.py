"""The `tokenreel` command. It is built on click because typer takes longer to load than `show` to run."""

import io
import signal
import sys
import warnings

import click

from tokenreel import _progress
from tokenreel._cli import terminal
from tokenreel._cli.cache import cache
from tokenreel._cli.check import check
from tokenreel._cli.compare import compare
from tokenreel._cli.demo import demo
from tokenreel._cli.export import export
from tokenreel._cli.find import find
from tokenreel._cli.index import index
from tokenreel._cli.info import info
from tokenreel._cli.ingest import ingest
from tokenreel._cli.inject import inject
from tokenreel._cli.show import show
from tokenreel._cli.undo import undo
from tokenreel._cli.view import view
from tokenreel._core import __version__
from tokenreel._errors import TokenreelError, file_errors


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            # click would report a failure; shells expect the signal's status.
            sys.exit(128 + signal.SIGINT)


@click.group(
    cls=_Commands,
    commands=[demo, info, check, index, show, export, ingest, compare, find, inject, undo, view, cache],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def app() -> None:
    """Replay a language model's training data: exactly what it saw at step N."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: terminal.note(f"warning: {message}")
    try:
        with terminal.ProgressBar() as bar, file_errors():
            _progress.listener.set(bar.report)
            app(prog_name="tokenreel")
    except TokenreelError as error:
        terminal.note(f"error: {error}")
        sys.exit(1)
