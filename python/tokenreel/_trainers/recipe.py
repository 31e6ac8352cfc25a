"""Turns a function that makes one leg into a public recipe."""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from tokenreel._arguments import absolute_path, suggestion
from tokenreel._errors import WrongType, file_errors
from tokenreel._leg import Checkpoint, Leg
from tokenreel._paths import anchored
from tokenreel._run import Run

Arguments = ParamSpec("Arguments")

# By trainer. Each takes a checkpoint, and then the trainer's settings.
LEG_MAKERS: dict[str, Callable[..., Leg]] = {}


def recipe(make: Callable[Concatenate[Checkpoint, Arguments], Leg]) -> Callable[Arguments, Run]:
    trainer = make.__name__
    LEG_MAKERS[trainer] = make
    first = _parameters(trainer)[0].name

    @wraps(make)
    def make_run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Run:
        if len(args) > 1 or (args and first in kwargs):
            raise WrongType(f"{trainer} takes {first} first, and all else by name")
        settings = without_iterators({first: args[0], **kwargs} if args else kwargs)
        return Run([make_leg(trainer, Checkpoint(), settings)], {"trainer": trainer, **anchored(settings, Path.cwd())})

    vars(make_run)["__signature__"] = inspect.Signature(_parameters(trainer), return_annotation=Run)
    return make_run


def without_iterators(settings: dict[str, Any]) -> dict[str, Any]:
    """An iterator, such as that of Path.glob, would be spent before the run is pickled."""
    return {name: list(value) if isinstance(value, Iterator) else value for name, value in settings.items()}


def _parameters(trainer: str) -> list[inspect.Parameter]:
    return list(inspect.signature(LEG_MAKERS[trainer]).parameters.values())[1:]


def defaults_of(trainer: str) -> dict[str, Any]:
    return {each.name: each.default for each in _parameters(trainer) if each.default is not each.empty}


def make_leg(trainer: str, checkpoint: Checkpoint, settings: dict[str, Any]) -> Leg:
    parameters = {parameter.name: parameter for parameter in _parameters(trainer)}
    for name in sorted(settings.keys() - parameters.keys()):
        raise WrongType(
            f"{trainer} has no setting {name}{suggestion(name, parameters)}. "
            f"One that is not modelled is never ignored. It takes: {', '.join(parameters)}"
        )
    if missing := [name for name, each in parameters.items() if each.default is each.empty and name not in settings]:
        raise WrongType(f"{trainer} needs {', '.join(missing)}")
    with file_errors():
        leg = LEG_MAKERS[trainer](checkpoint, **settings)
        if settings.get("index_dir") is not None:
            for files in leg.index_files:
                if paths := files.find(absolute_path("index_dir", settings["index_dir"])):
                    files.order.adopt(paths)
    return leg
