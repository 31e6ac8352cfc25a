"""Run files and the trainers' own configs, each turned into a recipe's settings. Nothing is executed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tokenreel._configs import megatron, nanotron, neox, olmo, olmo_core
from tokenreel._configs.lookup import Request, Unknown, spelled_plainly
from tokenreel._configs.megatron_text import is_megatron_text, read_arguments
from tokenreel._configs.reading import Document, parse_document, read_head
from tokenreel._errors import InvalidInput

__all__ = ["Config", "Request", "Unknown", "read_files", "read_mapping"]

_STRUCTURED_SUFFIXES = {".yaml", ".yml", ".json"}
# In the order in which they are tried, the most distinct first.
_TRAINERS = (olmo_core, nanotron, olmo, megatron, neox)


class Config(NamedTuple):
    settings: dict[str, Any]
    is_run_file: bool


def read_files(paths: Sequence[Path], request: Request) -> Config:
    first, contents = paths[0], read_head(paths[0])
    if len(paths) == 1 and first.suffix.lower() not in _STRUCTURED_SUFFIXES:
        text = contents.decode("utf-8-sig", errors="replace")
        if is_megatron_text(text):
            return Config(megatron.convert(read_arguments(text), request), False)
    documents = [parse_document(first, contents), *(parse_document(path, read_head(path)) for path in paths[1:])]
    if len(documents) == 1:
        return _convert(documents[0], request)
    merged = neox.merge([document.values for document in documents])
    if "trainer" in merged or not neox.recognises(merged):
        raise InvalidInput("only GPT-NeoX's configs come as several files. Give one run file or config")
    return Config(neox.convert(merged, request), False)


def read_mapping(values: Mapping[str, Any], request: Request) -> Config:
    return _convert(Document(dict(values), []), request)


def _convert(document: Document, request: Request) -> Config:
    values = document.values
    if not any(str(key).lower() == "trainer" and isinstance(value, str) for key, value in values.items()):
        for trainer in _TRAINERS:
            if trainer.recognises(values):
                return Config(trainer.convert(values, request), False)
    # A trainer's config is read as that trainer reads it; in a run file these are mistakes.
    for problem in document.oddities:
        raise InvalidInput(problem)
    return Config(spelled_plainly(values), True)
