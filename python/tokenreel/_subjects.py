"""Tells whether paths name a run, a corpus or a set of pairs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from tokenreel._arguments import PathLike
from tokenreel._cache import index_folder
from tokenreel._corpus import Corpus, listed, open_corpus
from tokenreel._errors import collected_warnings, file_errors
from tokenreel._formats import data_paths, find_files, record
from tokenreel._formats.discovery import may_hold_tokens
from tokenreel._pairs import Pairs, open_pairs
from tokenreel._remote.addresses import is_url
from tokenreel._run import Run
from tokenreel._run_file import load_run
from tokenreel._tables.splits import is_table

Subject: TypeAlias = Corpus | Run | Pairs

_CONFIG_SUFFIXES = {".yaml", ".yml", ".json", ".sh", ".log"}
_BESIDE_TOKENS = re.compile(r"(readme|licen[cs]e|\.).*|.*\.(md|md5|sha256|index|metadata|loss)", re.IGNORECASE)
_CORPUS_SETTINGS = ("dtype", "eos", "bos", "column", "pad", "split", "cache_dir")
_PAIR_COLUMNS = ("prompt", "chosen", "rejected")


def is_config(name: PathLike) -> bool:
    """Scripts and logs go by any name, so any other text file counts, but for those that lie among tokens."""
    path = Path(name)
    if is_url(name) or path.name.endswith((record.SUFFIX, record.TOKENIZER_SUFFIX)) or is_table(path):
        return False
    if path.suffix.lower() in _CONFIG_SUFFIXES:
        return True
    if may_hold_tokens(path) or not path.is_file() or _BESIDE_TOKENS.fullmatch(path.name):
        return False
    with path.open("rb") as file:
        start = file.read(64)
    return b"\0" not in start and start.isascii()


def open_subject(paths: Sequence[str]) -> Subject:
    return load_run(paths) if all(is_config(path) for path in paths) else open_data({"data": paths})


def run_settings(settings: Mapping[str, Any]) -> list[str]:
    """Those that mean nothing for a corpus or pairs."""
    return [name for name in settings if name not in ("data", "tokenizer", *_CORPUS_SETTINGS, *_PAIR_COLUMNS)]


def open_data(settings: Mapping[str, Any]) -> Corpus | Pairs:
    if "column" not in settings and (settings.keys() & _PAIR_COLUMNS or holds_pairs(settings)):
        return open_pairs(
            settings["data"],
            **{name: settings.get(name) for name in ("split", "pad", "eos", "tokenizer", *_PAIR_COLUMNS)},
        )
    corpus = open_corpus(settings["data"], **{name: settings.get(name) for name in _CORPUS_SETTINGS})
    corpus._tokenizer = settings.get("tokenizer", corpus._tokenizer)
    return corpus


def holds_pairs(settings: Mapping[str, Any]) -> bool:
    with collected_warnings(), file_errors():
        first = find_files(
            data_paths("data", listed("data", settings["data"])[:1], index_folder(settings.get("cache_dir"))),
            settings.get("split"),
        )[0]
    if not is_table(first.parts[0]):
        return False
    from tokenreel._pairs.layout import known_layouts
    from tokenreel._tables.reading import Table

    return bool(known_layouts(Table(first.parts[:1])))
