"""Run files: `trainer` names a recipe, and the other keys are its arguments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenreel._arguments import PathLike, absolute_path, choice
from tokenreel._errors import InvalidInput, TokenreelError
from tokenreel._run import Run
from tokenreel._trainers import RECIPES
from tokenreel._trainers.recipe import with_paths_from


def load_run(source: PathLike | Mapping[str, Any], /, **overrides: Any) -> Run:
    """The run that a YAML or JSON run file, or a dict of the same keys, describes.

    Paths in a file are relative to it. `overrides` replace its keys.
    """
    if isinstance(source, Mapping):
        return _make({**_spelled_plainly(source), **overrides})
    from tokenreel._settings_file import read_mapping

    path = absolute_path("the run file", source)
    settings = read_mapping(path)
    try:
        return _make({**with_paths_from(path.parent, _spelled_plainly(settings)), **overrides})
    except TokenreelError as error:
        raise _naming(path, error) from None


def _naming(path: Path, error: TokenreelError) -> TokenreelError:
    return type(error)(f"{path.name}: {error}")


def _spelled_plainly(settings: Mapping[Any, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in settings.items():
        name = str(key).strip().lower().replace("-", "_")
        if name in plain:
            raise InvalidInput(f"{name} is given twice. Keep one")
        plain[name] = value
    return plain


def _make(settings: dict[str, Any]) -> Run:
    given = {key: value for key, value in settings.items() if value is not None}
    if "trainer" not in given:
        raise InvalidInput(f"trainer is missing; expected one of {', '.join(RECIPES)}")
    return RECIPES[choice("trainer", given.pop("trainer"), RECIPES)](**given)
