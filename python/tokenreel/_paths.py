"""The paths among a run's settings: making them absolute, and following data that has moved."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tokenreel._errors import WrongType
from tokenreel._remote.addresses import under
from tokenreel._tokenizer import is_hub_name

_PATH_KEYS = {"data", "sources", "web", "gold", "labels", "cache_dir", "index_dir", "tokenizer"}
# Lists of further settings.
_NESTED_KEYS = {"stages", "restarts"}


def _changed(settings: Mapping[str, Any], change: Callable[[str, str], str]) -> dict[str, Any]:
    def visit(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [visit(key, item) for item in value]
        if isinstance(value, Mapping):
            return (
                _changed(value, change)
                if key in _NESTED_KEYS
                else {name: visit(key, each) for name, each in value.items()}
            )
        return change(key, os.fspath(value)) if isinstance(value, str | os.PathLike) and os.fspath(value) else value

    return {key: visit(key, value) if key in _PATH_KEYS | _NESTED_KEYS else value for key, value in settings.items()}


def anchored(settings: Mapping[str, Any], *folders: Path) -> dict[str, Any]:
    """Takes each relative path from the first of `folders` that has it, or else from the first."""

    def anchor(key: str, path: str) -> str:
        if "://" in path:
            return path
        candidates = [os.path.join(folder, os.path.expanduser(path)) for folder in folders]
        found = [each for each in candidates if os.path.exists(each) or os.path.exists(f"{each}.idx")]
        return found[0] if found else path if key == "tokenizer" and is_hub_name(path) else candidates[0]

    return _changed(settings, anchor)


def remapped(settings: Mapping[str, Any], remap: object, folder: Path) -> dict[str, Any]:
    """Replaces the longest of `remap`'s keys that begins each path. Its values are taken from `folder`."""
    if remap is None:
        return dict(settings)
    if not isinstance(remap, Mapping) or not all(
        isinstance(end, str | os.PathLike) for pair in remap.items() for end in pair
    ):
        raise WrongType(f"remap is {remap!r}; expected a mapping from old path prefixes to new ones")
    moves = sorted(((os.fspath(old).rstrip("/"), new) for old, new in remap.items()), key=lambda move: -len(move[0]))

    def move(_: str, path: str) -> str:
        for old, new in moves:
            if path == old or path.startswith(f"{old}/"):
                rest = path[len(old) :].lstrip("/")
                if isinstance(new, str) and "://" in new:
                    return under(new, rest)
                return os.path.normpath(os.path.join(folder, os.path.expanduser(new), rest))
        return path

    return _changed(settings, move)
