"""The `tokenreel` command."""

import io
import sys
import warnings
from typing import Annotated

import typer

from tokenreel import _progress
from tokenreel._cli import terminal
from tokenreel._cli.cache import cache
from tokenreel._cli.demo import demo
from tokenreel._cli.index import index
from tokenreel._cli.info import info
from tokenreel._cli.show import show
from tokenreel._core import __version__
from tokenreel._errors import TokenreelError, file_errors

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (demo, info, index, show, cache):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tokenreel {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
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
