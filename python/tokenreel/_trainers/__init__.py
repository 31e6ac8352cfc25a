"""A recipe for each trainer: its settings and quirks, as a composition of the core's orders."""

from collections.abc import Callable

from tokenreel._run import Run
from tokenreel._trainers.gpt_neox import neox
from tokenreel._trainers.nanoset import nanotron

__all__ = ["RECIPES", "nanotron", "neox"]

RECIPES: dict[str, Callable[..., Run]] = {recipe.__name__: recipe for recipe in (neox, nanotron)}
