"""Reads documents from JSONL, CSV, Parquet and plain text, as people really save them."""

import csv
import glob
import io
import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from tokenreel import _progress
from tokenreel._errors import InvalidInput, warn
from tokenreel._tokenizer import is_encodable

# Text, or ids.
Document: TypeAlias = str | list[int]

_KINDS = {
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    ".txt": "text",
}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_ID_COLUMNS = ("tokens", "input_ids", "token_ids")
_MOST_TITLE_LINES = 20
_MOST_FIELD_CHARACTERS = 2**31 - 1
_REPORT_EVERY = 4096


def _suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def kind_of(path: Path) -> str | None:
    return _KINDS.get(_suffix(path))


def find_texts(name: Path) -> list[Path]:
    """The text files that `name` stands for, sorted; none if it stands for token files."""
    if name.is_file() or not (name.is_dir() or glob.escape(str(name)) != str(name)):
        return [name] if _suffix(name) in _KINDS else []
    found = sorted(name.rglob("*") if name.is_dir() else map(Path, glob.glob(str(name), recursive=True)), key=os.fspath)
    if any(path.suffix in (".bin", ".npy", ".ds") for path in found):
        return []
    # A plain .json among data files is their metadata.
    ignored = (".", "readme", "license")
    chosen = [
        path
        for path in found
        if _suffix(path) in _KINDS
        and not path.name.lower().startswith(ignored)
        and not (name.is_dir() and path.suffix == ".json")
    ]
    others = sorted(
        path for path in set(found) - set(chosen) if path.is_file() and not path.name.lower().startswith(ignored)
    )
    if chosen and others:
        warn(f"{len(others)} files in {name} are not taken for text by their endings, such as {others[0].name}")
    return chosen


class Rows:
    def __init__(self, column: str, whole_files: bool = False, skip_bad_rows: bool = False) -> None:
        self._column, self._whole_files, self._skips = str(column), whole_files, skip_bad_rows
        self._skipped, self._first_skipped = 0, ""

    def read(self, paths: Sequence[Path], kind: str | None = None) -> Iterator[Document]:
        """`kind` is what the files are, whatever their names say."""
        import pyarrow

        sizes = [path.stat().st_size for path in paths]
        done, total = 0, sum(sizes) + 1
        for path, size in zip(paths, sizes, strict=True):
            try:
                with pyarrow.OSFile(str(path)) as file:
                    for number, document in enumerate(self._read_file(path, file, kind or _KINDS[_suffix(path)]), 1):
                        if number % _REPORT_EVERY == 0:
                            _progress.report("Tokenizing", (done + file.tell()) / total)
                        yield document
            except (pyarrow.ArrowException, OSError) as error:
                raise InvalidInput(f"{path} cannot be read: {error}") from error
            done += size
        _progress.report("Tokenizing", 1)

    def add_skipped(self, later: "Rows") -> None:
        self._skipped, self._first_skipped = self._skipped + later._skipped, self._first_skipped or later._first_skipped

    def report_skipped(self) -> None:
        if self._skipped:
            warn(f"skipped {self._skipped} bad rows. The first was {self._first_skipped}")

    def _read_file(self, path: Path, file: Any, kind: str) -> Iterator[Document]:
        import pyarrow

        if kind == "parquet":
            return self._checked(path, "row", self._parquet(path, file))
        stream = pyarrow.input_stream(file, compression=_COMPRESSIONS.get(path.suffix.lower()))
        # Bytes that are not UTF-8 are let through here, to be reported with their line.
        text = io.TextIOWrapper(
            io.BufferedReader(stream, 1 << 20), "utf-8-sig", "surrogateescape", "" if kind == "csv" else None
        )
        if kind == "text" and text.buffer.peek(64)[:64].count(0) >= 4:
            raise InvalidInput(f"{path} is not UTF-8, but perhaps UTF-16. Save it as UTF-8")
        readers: dict[str, Callable[[Path, TextIO], Iterator[tuple[int, Any]]]] = {
            "json": self._jsonl,
            "csv": self._csv,
            "text": self._plain,
        }
        return self._checked(path, "line", readers[kind](path, text))

    def _checked(self, path: Path, unit: str, values: Iterable[tuple[int, Any]]) -> Iterator[Document]:
        """A reader gives an exception as the value of a row that it could not read."""
        for number, value in values:
            if isinstance(value, str):
                if value.isascii() or is_encodable(value):
                    yield value
                    continue
                value = ValueError("it is not UTF-8. Save the file as UTF-8")
            elif isinstance(value, list) and set(map(type, value)) <= {int}:
                yield value
                continue
            cause = value if isinstance(value, Exception) else f"{self._column} is {reprlib.repr(value)}; expected text"
            problem = f"{path}, {unit} {number}: {cause}"
            if not self._skips:
                raise InvalidInput(f"{problem}. To leave such rows out, give skip_bad_rows")
            self._skipped, self._first_skipped = self._skipped + 1, self._first_skipped or problem

    def _column_among(self, names: Iterable[str]) -> str | None:
        names = list(names)
        alike = [name for name in names if name.strip().lower() == self._column.strip().lower()]
        return self._column if self._column in names else alike[0] if len(alike) == 1 else None

    def _no_column(self, names: Iterable[str]) -> str:
        return f"there is no column {self._column!r}, only {reprlib.repr(list(names))}. Give column"

    def _jsonl(self, path: Path, lines: TextIO) -> Iterator[tuple[int, Any]]:
        import orjson

        for number, line in enumerate(lines, 1):
            try:
                row = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                if line.strip():
                    yield number, ValueError(f"it is not one JSON object in UTF-8 ({error.msg})")
                continue
            if not isinstance(row, dict):
                yield number, ValueError("it is not a JSON object; expected one on each line")
            elif (name := self._column if self._column in row else self._column_among(row)) is not None:
                yield number, row[name]
            else:
                yield number, ValueError(self._no_column(row))

    def _csv(self, path: Path, lines: TextIO) -> Iterator[tuple[int, Any]]:
        csv.field_size_limit(_MOST_FIELD_CHARACTERS)
        start = list(islice(lines, _MOST_TITLE_LINES))
        header_line, delimiter, names, name = self._find_header(path, start)
        if names.count(name) > 1:
            raise InvalidInput(f"{path} has {names.count(name)} columns named {name!r}. Rename all but one")
        # A header typed as `id, text` shows that the space belongs to the separator.
        reader = csv.reader(
            chain(start[header_line:], lines), delimiter=delimiter, strict=True, skipinitialspace=name[:1] == " "
        )
        place, holds_ids = names.index(name), name.strip().lower() in _ID_COLUMNS
        while True:
            number = header_line + reader.line_num + 1
            try:
                row = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                # After a stray quote there is no telling where rows begin, so this cannot be skipped.
                raise InvalidInput(
                    f"{path}, line {number}: its quotes do not pair up ({error}). A field that begins with a quote must be quoted whole, with inner quotes doubled"
                ) from error
            if not any(map(str.strip, row)):
                continue
            if len(row) <= place or any(row[len(names) :]):
                yield number, ValueError(f"it has {len(row)} fields, and the header has {len(names)}")
            else:
                yield number, _ids(row[place]) if holds_ids else row[place]

    def _find_header(self, path: Path, start: list[str]) -> tuple[int, str, list[str], str]:
        """The first line that has the column, with whichever separator shows it."""
        for number, line in enumerate(start, 1):
            for delimiter in "\t,;|" if _suffix(path) == ".tsv" else ",;\t|":
                names = next(csv.reader([line.replace("\0", "\ufffd")], delimiter=delimiter), [])
                if (name := self._column_among(names)) is not None:
                    return number, delimiter, names, name
        first = next((line.strip() for line in start if line.strip()), "")
        raise InvalidInput(
            f"{path}: " + (self._no_column([first]) if is_encodable(first) else "it is not UTF-8. Save it as UTF-8")
        )

    def _plain(self, path: Path, lines: TextIO) -> Iterator[tuple[int, Any]]:
        if self._whole_files:
            return iter([(1, lines.read())])
        return ((number, line.removesuffix("\n")) for number, line in enumerate(lines, 1) if not line.isspace())

    def _parquet(self, path: Path, file: Any) -> Iterator[tuple[int, Any]]:
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        if (name := self._column_among(table.schema_arrow.names)) is None:
            raise InvalidInput(f"{path}: {self._no_column(table.schema_arrow.names)}")
        return enumerate(
            chain.from_iterable(batch[0].to_pylist() for batch in table.iter_batches(512, columns=[name])), 1
        )


def _ids(field: str) -> Any:
    try:
        return [int(id) for id in field.strip("[] ").replace(",", " ").split()]
    except ValueError:
        return ValueError(f"{reprlib.repr(field)} is not a list of ids")
