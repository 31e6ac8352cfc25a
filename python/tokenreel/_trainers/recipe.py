"""What all recipes share: argument names are checked, and runs pickle by reference."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from tokenreel._arguments import suggestion
from tokenreel._errors import InvalidInput, TokenreelWarning, WrongType, file_errors
from tokenreel._run import Run
from tokenreel._tokenizer import is_hub_name

Arguments = ParamSpec("Arguments")

_PATH_KEYS = ("data", "labels", "cache_dir", "tokenizer")


def recipe(make: Callable[Arguments, Run]) -> Callable[Arguments, Run]:
    parameters = inspect.signature(make).parameters

    @wraps(make)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Run:
        given = _named(make.__name__, next(iter(parameters)), args, kwargs)
        for name in given.keys() - parameters.keys():
            raise WrongType(
                f"{make.__name__} has no setting {name}{suggestion(name, parameters)}. "
                f"One that is not modelled is never ignored. It takes: {', '.join(parameters)}"
            )
        if missing := [name for name, each in parameters.items() if each.default is each.empty and name not in given]:
            raise WrongType(f"{make.__name__} needs {', '.join(missing)}")
        call: Callable[..., Run] = make
        with file_errors():
            run = call(**given)
        run._trainer, run._settings = make.__name__, with_paths_from(Path.cwd(), given)
        run._remake = _remake, (checked, run._settings, _sizes(run))
        return run

    return checked


def _named(trainer: str, first: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    if len(args) > 1 or (args and first in kwargs):
        raise WrongType(f"{trainer} takes {first} first, and all else by name")
    given = {**dict.fromkeys([first][: len(args)], *args), **kwargs}
    # An iterator, such as that of Path.glob, would be spent before it is pickled.
    return {name: list(value) if isinstance(value, Iterator) else value for name, value in given.items()}


def with_paths_from(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` with its relative paths taken from `folder`."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [anchored(item) for item in value]
        is_path = isinstance(value, str | os.PathLike) and os.fspath(value)
        return os.path.join(folder, os.path.expanduser(value)) if is_path else value

    paths = {key: anchored(settings[key]) for key in _PATH_KEYS if key in settings}
    if is_hub_name(settings.get("tokenizer")) and not os.path.exists(paths["tokenizer"]):
        del paths["tokenizer"]
    return settings | paths


def _sizes(run: Run) -> list[tuple[str, int]]:
    return [(os.path.basename(corpus.name), corpus.num_tokens) for corpus in run._corpora]


def _remake(make: Callable[..., Run], settings: dict[str, Any], sizes: list[tuple[str, int]]) -> Run:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TokenreelWarning)
        run = make(**settings)
    if _sizes(run) != sizes:
        raise InvalidInput(
            f"the data has changed since this run was pickled: its sizes were {sizes}, and are {_sizes(run)}"
        )
    return run
