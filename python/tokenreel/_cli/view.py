"""`tokenreel view`: serves a page for reading runs and pairs."""

import os
import sys
import threading
import webbrowser
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from tokenreel._arguments import absolute_path
from tokenreel._cli.target import Target, takes_target
from tokenreel._corpus import listed
from tokenreel._errors import InvalidInput, warn
from tokenreel._extras import require
from tokenreel._pairs import Pairs
from tokenreel._subjects import holds_pairs, open_data


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    show_default=True,
    help="On 127.0.0.1; 0 takes any that is free.",
)
@click.option("--loss", multiple=True, metavar="FILE", help="CSV or JSON of step and loss. Repeat it for each run.")
@click.option("--loss-column", multiple=True, help="Which column holds the loss. Repeat it for each run.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@takes_target
def view(target: Target, port: int, loss: Sequence[str], loss_column: Sequence[str], no_browser: bool) -> None:
    """Read one or more runs, or preference pairs, in a browser."""
    require("viewer", "starlette", "uvicorn")
    from tokenreel._viewer.loss import read_loss
    from tokenreel._viewer.server import serve
    from tokenreel._viewer.views import PairViews, RunViews

    sets, rest = _take_pairs(target)
    runs = rest.named_runs() if rest.run_files or "data" in rest.settings or not sets else {}
    if (
        (count := max(len(loss), len(loss_column))) > len(runs)
        or (loss_column and not loss)
        or {len(loss), len(loss_column)} - {0, 1, count}
    ):
        raise InvalidInput(
            f"give --loss once for each of the first runs, of which there are {len(runs)}, and --loss-column once or as often"
        )
    if 0 < count < len(runs):
        warn(
            f"there is no loss curve for {', '.join(list(runs)[count:])}. Give --loss once for each run, in their order"
        )
    subjects: list[RunViews | PairViews] = []
    palette: dict[str, int] = {}
    for number, (name, run) in enumerate(runs.items()):
        run._drop_unusable_tokenizer("showing ids")
        if run._tokenizer is not None:
            run._decoder(None)
        column = loss_column[number % len(loss_column)] if loss_column else None
        curve = (
            read_loss(absolute_path("--loss", loss[number % len(loss)]), column, run.num_steps)
            if number < count
            else None
        )
        subjects.append(views := RunViews(name, run, curve, palette))
        views.prepare()
    subjects += [PairViews(Path(name).name, pairs) for name, pairs in sets.items()]

    def announce(address: str) -> None:
        print(f"Serving {address} until Ctrl-C.", flush=True)
        # Without a display, the module would start a text browser in this terminal.
        if (
            not no_browser
            and sys.stdout.isatty()
            and (sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
        ):
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    try:
        serve(subjects, port, announce)
    except KeyboardInterrupt:
        # A search that is under way has no way to hear of it.
        os._exit(130)


def _take_pairs(target: Target) -> tuple[dict[str, Pairs], Target]:
    """The sets of pairs among the paths, and what remains."""
    settings = target.settings
    if "data" not in settings or "trainer" in settings or "column" in settings:
        return {}, target
    names = listed("data", settings["data"])
    opened = {
        name: open_data(settings | {"data": name})
        for name in names
        if "chosen" in settings or holds_pairs(settings | {"data": name})
    }
    sets = {name: each for name, each in opened.items() if isinstance(each, Pairs)}
    if len(sets) < len(names):
        return {}, target
    return sets, replace(
        target,
        settings={
            name: value
            for name, value in settings.items()
            if name not in ("data", "split", "pad", "prompt", "chosen", "rejected")
        },
    )
