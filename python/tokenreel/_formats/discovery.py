"""Finds the token files behind a prefix, file, folder, glob or list."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from tokenreel._arguments import absolute_path, suggestion
from tokenreel._edits import journal
from tokenreel._errors import InvalidInput, MissingFile, file_errors, warn
from tokenreel._extras import require
from tokenreel._formats import parts, record
from tokenreel._formats.token_file import Part
from tokenreel._remote.addresses import Address, is_stand_in, is_url
from tokenreel._remote.files import REMOTE_FILES, RemoteFile
from tokenreel._tables import splits

_TOKEN_SUFFIXES = {".bin", ".idx", ".npy", ".ds"}
_SIDECARS = (".ds.index", ".ds.metadata", ".ds.loss", record.SUFFIX, record.TOKENIZER_SUFFIX)
# What trainers leave beside the tokens.
_INDEX_ENDINGS = (
    "_idx.npy",
    "_index.npy",
)


@dataclass(frozen=True)
class FileSet:
    """The files on disk that make up one token file."""

    name: Path
    parts: tuple[Path, ...]
    index: Path | None = None
    remote: tuple[RemoteFile, ...] = ()
    """What each part stands in for."""

    def part(self, number: int, stop: int) -> Part:
        return Part(self.parts[number], 0, stop, self.remote[number] if self.remote else None)


def data_paths(name: str, items: Sequence[object], cache: Path) -> list[Path]:
    """As `absolute_path`, with stand-ins for addresses."""
    if not (addresses := [Address.parsed(item) for item in items if isinstance(item, str) and is_url(item)]):
        return [absolute_path(name, item) for item in items]
    require("remote", "fsspec", "aiohttp")
    from tokenreel._remote.mirror import mirror

    with file_errors():
        stand_ins = iter(mirror(addresses, cache))
    return [next(stand_ins) if is_url(item) else absolute_path(name, item) for item in items]


def find_files(names: Sequence[Path], split: str | None = None) -> list[FileSet]:
    """Keeps the order and the repeats of `names`. Parts become one file, where the first stood."""
    found: list[FileSet] = []
    # The shell's `*` also brings the journals.
    names = [name for name in names if not name.name.endswith(journal.FOLDER_SUFFIX)] or names
    for are_tables, some in groupby(names, key=_names_tables):
        alike = list(some)
        if split is not None and not are_tables:
            raise InvalidInput(f"{alike[0]} is no Parquet or Arrow dataset, so it has no split {split!r}")
        found += _table_sets(alike, split) if are_tables else _token_files(alike)
    return found


def _names_tables(name: Path) -> bool:
    """Beside token files, tables are the text that those were made from."""
    if splits.is_table(name):
        return True
    if _is_prefix(name) or name.is_file():
        return False
    beside = name.iterdir() if name.is_dir() else map(Path, glob.glob(str(name), recursive=True))
    return not any(map(may_hold_tokens, beside)) and bool(splits.tables_at(name))


def _table_sets(names: Sequence[Path], split: str | None) -> list[FileSet]:
    """A folder or a glob is one table, and so are shards that are listed in a row."""
    sets: list[list[Path]] = []
    for name in names:
        if not (tables := splits.tables_at(name)):
            raise MissingFile(f"{name}: found no Parquet or Arrow files")
        files = splits.choose_split(name, tables, split)
        if sets and files == [name] and name not in sets[-1] and splits.set_name(name) == splits.set_name(sets[-1][0]):
            sets[-1] += files
        else:
            sets.append(files)
    return [FileSet(splits.name_of(files), tuple(files)) for files in sets]


def _token_files(names: Sequence[Path]) -> list[FileSet]:
    paths = [path for name in names for path in _expand(name)]
    paths = [path for path in paths if not path.name.endswith(_SIDECARS)] or paths
    if any(map(parts.whole_of, paths)):
        # The shell's `*` also brings the README, and the index of the shards.
        paths = [path for path in paths if may_hold_tokens(path) or not path.is_file()]
    return _file_sets(paths)


def _file_sets(paths: Sequence[Path]) -> list[FileSet]:
    listed_parts: dict[Path, list[Path]] = {}
    for path in paths:
        if whole := parts.whole_of(path):
            listed_parts.setdefault(whole, []).append(path)
    wholes = [_whole(path) for path in paths]
    spelled_as_index = {whole for path, whole in zip(paths, wholes, strict=True) if path.suffix == ".idx"}
    found, seen = [], set()
    for whole in wholes:
        if whole not in seen or not (whole in listed_parts or whole in spelled_as_index):
            found.append(_file_set(whole, listed_parts.get(whole, [])))
        seen.add(whole)
    return found


def _whole(path: Path) -> Path:
    """The file of tokens that `path` names, whether or not it exists in one piece."""
    if whole := parts.whole_of(path):
        return whole
    if path.suffix == ".idx":
        return path.with_suffix(".bin")
    if _is_prefix(path):
        return Path(f"{path}.bin")
    ingested = (Path(f"{path}{ending}") for ending in (".npy", ".ds") if not path.exists())
    return next((file for file in ingested if file.exists() and not parts.whole_of(file)), path)


def _is_prefix(path: Path) -> bool:
    return not path.is_file() and (Path(f"{path}.idx").exists() or Path(f"{path}.bin").exists())


def _file_set(whole: Path, listed: list[Path]) -> FileSet:
    index = whole.with_suffix(".idx") if whole.suffix == ".bin" and whole.with_suffix(".idx").exists() else None
    name = whole.with_suffix("") if index else whole
    if whole.is_symlink() and not whole.exists():
        raise MissingFile(f"{whole} is a link to {whole.readlink()}, which is missing")
    if whole.exists() and not listed:
        if any(Path(f"{whole}.{first}").exists() for first in ("aa", "00", "000")):
            _check_joined(whole, _parts_beside(whole))
        return _with_remote(FileSet(name, (whole,), index))
    beside = _parts_beside(whole)
    for path in listed:
        path.stat()
    chosen = beside if index or not listed else listed
    if all(map(parts.is_look_alike, chosen)):
        raise _not_found(whole, index, chosen)
    ordered = parts.in_order(chosen)
    if left_out := sorted(path for path in set(beside) - set(ordered) if not parts.is_look_alike(path)):
        warn(f"{left_out[0]} is left out because it was not named. Name {whole.name} to read all the parts")
    return _with_remote(FileSet(name, tuple(ordered), index))


def _with_remote(files: FileSet) -> FileSet:
    for path in files.parts:
        if path not in REMOTE_FILES and (is_stand_in(path) or is_stand_in(path.resolve())):
            raise MissingFile(f"{path} is only a stand-in in the cache, without tokens. Give the file's address")
    if not is_stand_in(files.name):
        return files
    return replace(files, remote=tuple(REMOTE_FILES[path] for path in files.parts))


def _not_found(whole: Path, index: Path | None, look_alikes: list[Path]) -> Exception:
    if look_alikes:
        return InvalidInput(f"{look_alikes[0]} is not a token file. If it is compressed, unpack it to {whole.name}")
    if index:
        return MissingFile(f"{whole} is missing: {index.name} is only the index of its tokens")
    neighbours = {path.stem for path in whole.parent.glob("*.idx")} | {path.name for path in whole.parent.glob("*.npy")}
    return MissingFile(f"{whole}: no such token file, folder or .bin/.idx prefix{suggestion(whole.name, neighbours)}")


def sidecars_of(files: FileSet) -> list[Path]:
    endings = (".index", ".metadata", ".loss", record.SUFFIX, record.TOKENIZER_SUFFIX)
    beside = [files.index, files.name.with_suffix(".csv.gz"), *(Path(f"{files.name}{ending}") for ending in endings)]
    return [path for path in beside if path and path.is_file()]


def may_hold_tokens(path: Path) -> bool:
    if path.name.startswith((".", "global_indices")) or path.name.endswith(_INDEX_ENDINGS):
        return False
    return path.suffix in _TOKEN_SUFFIXES or parts.whole_of(path) is not None


def _expand(name: Path) -> list[Path]:
    # Megatron makes a folder named as the prefix, for its caches.
    if _is_prefix(name):
        return [name]
    if name.is_dir():
        # A sidecar without its tokens stands for them, so that they are missed.
        named = {path.with_suffix("") if path.name.endswith(".ds.index") else path for path in name.iterdir()}
        matches = [path for path in named if may_hold_tokens(path)]
    elif glob.escape(str(name)) != str(name) and not name.exists() and not _parts_beside(name):
        matches = [Path(match) for match in glob.glob(str(name), recursive=True)]
        matches = [path for path in matches if may_hold_tokens(path)] or matches
    else:
        return [name]
    # A broken link stays in, to be reported: without it every later file would move.
    files = sorted((path for path in matches if not path.is_dir()), key=os.fspath)
    if not files:
        raise MissingFile(f"{name}: found no token files (.bin, .npy, .ds, .parquet, .arrow, or parts of one)")
    return _one_name_each(name, files)


def _parts_beside(whole: Path) -> list[Path]:
    return [path for path in whole.parent.glob(glob.escape(whole.stem) + "*") if parts.whole_of(path) == whole]


def _check_joined(whole: Path, pieces: list[Path]) -> None:
    """An interrupted `cat` leaves a whole that is shorter than its parts."""
    size, expected = whole.stat().st_size, sum(piece.stat().st_size for piece in parts.in_order(pieces))
    if size < expected:
        raise InvalidInput(f"{whole} has {size} bytes, but its parts have {expected}. Remove it, or name the parts")


def _one_name_each(name: Path, files: list[Path]) -> list[Path]:
    by_whole: dict[Path, list[Path]] = {}
    for path in files:
        by_whole.setdefault(_whole(path), []).append(path)
    chosen = []
    for whole, paths in by_whole.items():
        pieces = [path for path in paths if parts.whole_of(path)]
        chosen += [whole] if whole in paths else pieces or paths[:1]
    parts.check_numbering(list(by_whole))
    # datatrove itself reads a folder in sorted order.
    if len(by_whole) > 1 and not (name.is_dir() and all(whole.suffix == ".ds" for whole in by_whole)):
        first, *_, last = by_whole
        warn(f"{name} has {len(by_whole)} token files, taken in sorted order from {first.name} to {last.name}")
    return chosen
