"""Reads YAML and JSON settings, as data only."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from tokenreel._errors import InvalidInput, file_errors

MOST_BYTES = 64 << 20


class _Loader(yaml.SafeLoader):
    """Reads `1e5` as a number, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d[\d_]*\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_value(text: str) -> Any:
    """One value as it would be written in a run file."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise InvalidInput(f"{text!r} is not a YAML value: {' '.join(str(error).split())}") from error


def read_mapping(path: Path) -> dict[Any, Any]:
    with file_errors(), path.open("rb") as file:
        contents = file.read(MOST_BYTES + 1)
    if len(contents) > MOST_BYTES:
        raise InvalidInput(f"{path} is larger than the {MOST_BYTES >> 20} MiB that a file of settings may be")
    try:
        document = json.loads(contents) if path.suffix.lower() == ".json" else yaml.load(contents, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} cannot be read as settings: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict):
        raise InvalidInput(f"{path} holds no settings; expected keys such as `trainer: neox` and `data: ...`")
    return document
