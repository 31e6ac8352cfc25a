"""Reads some columns of some rows, and nothing else."""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.ipc
import pyarrow.parquet
from numpy.typing import NDArray

from tokenreel._arguments import suggestion
from tokenreel._errors import InvalidInput, file_errors
from tokenreel._formats.token_file import stored_size

_MOST_ROWS_AT_ONCE = 1 << 14
_VALUES_AT_ONCE = 1 << 20
_KEPT_CURSORS = 64


class Piece(NamedTuple):
    """Consecutive rows of one file."""

    path: Path
    first_row: int
    """Counted over all the files."""
    columns: Any


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    with file_errors():
        try:
            yield
        except (pyarrow.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InvalidInput(
                f"{path} ({path.stat().st_size} bytes) is cut short or is no such table: {error}. Copy it again"
            ) from error


class _Parquet:
    def __init__(self, path: Path) -> None:
        self._path, self._metadata = path, pyarrow.parquet.read_metadata(path)
        self.schema = self._metadata.schema.to_arrow_schema()
        self.group_sizes = [self._metadata.row_group(at).num_rows for at in range(self._metadata.num_row_groups)]

    def batches(self, group: int, columns: Sequence[str]) -> Iterator[Any]:
        stored = self._metadata.row_group(group)
        chunks = map(stored.column, range(stored.num_columns))
        # A text counts as a value, so long ones are weighed by their stored size.
        values = sum(
            max(chunk.num_values, chunk.total_uncompressed_size // 8)
            for chunk in chunks
            if chunk.path_in_schema in columns or chunk.path_in_schema.rsplit(".", 2)[0] in columns
        )
        rows = min(_MOST_ROWS_AT_ONCE, max(1, _VALUES_AT_ONCE * stored.num_rows // max(1, values)))
        with pyarrow.parquet.ParquetFile(
            self._path, metadata=self._metadata, pre_buffer=False, buffer_size=1 << 20
        ) as file:
            yield from file.iter_batches(rows, [group], columns, use_threads=False)


class _Arrow:
    """A mapped file, whose batches cost nothing until they are read, unless it is compressed."""

    def __init__(self, path: Path) -> None:
        with pyarrow.memory_map(str(path)) as file:
            self._bytes = file.read_buffer()
        self._is_stream = self._bytes[:6].to_pybytes() != b"ARROW1"
        if self._is_stream:
            stream = pyarrow.ipc.open_stream(self._bytes)
            self.schema, self._batches = stream.schema, list(stream)
            self.group_sizes = [len(batch) for batch in self._batches]
        else:
            self.schema = pyarrow.ipc.open_file(self._bytes).schema
            reader = self._reader(self.schema.names[:1])
            self.group_sizes = [len(reader.get_batch(at)) for at in range(reader.num_record_batches)]

    def _reader(self, columns: Sequence[str]) -> Any:
        options = pyarrow.ipc.IpcReadOptions(included_fields=[self.schema.get_field_index(name) for name in columns])
        return pyarrow.ipc.open_file(self._bytes, options=options)

    def batches(self, group: int, columns: Sequence[str]) -> Iterator[Any]:
        batch = (self._batches[group] if self._is_stream else self._reader(columns).get_batch(group)).select(columns)
        batch.validate(full=True)
        rows = max(1, 8 * _VALUES_AT_ONCE * len(batch) // max(1, batch.nbytes))
        yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))


class Table:
    """Files with the same columns, as one list of rows."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self._groups: list[tuple[Path, _Parquet | _Arrow, int]] = []
        self._schemas = []
        sizes: list[int] = []
        for path in paths:
            with _readable(path):
                stored_size(path)
                file = _Parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _Arrow(path)
            self._schemas.append(file.schema)
            self._groups += [(path, file, group) for group, size in enumerate(file.group_sizes) if size]
            sizes += filter(None, file.group_sizes)
        self._starts = list(accumulate(sizes, initial=0))
        self.schema, self.num_rows, self.num_groups = self._schemas[0], self._starts[-1], len(sizes)
        self.names: list[str] = self.schema.names
        self._cursors: dict[tuple[str, ...], tuple[Piece, Iterator[Piece]]] = {}
        self._lock = threading.Lock()

    def refuse(self, column: str, problem: str, path: Path | None = None) -> InvalidInput:
        path = path or self.paths[0]
        present = ", ".join(self._schemas[self.paths.index(path)].names)
        return InvalidInput(f"{path}: column {column!r} {problem}. The columns are: {present}")

    def require(self, column: str) -> None:
        for path, schema in zip(self.paths, self._schemas, strict=True):
            if schema.names.count(column) != 1:
                absent = f"is missing{suggestion(str(column), schema.names)}"
                raise self.refuse(column, "occurs twice" if column in schema.names else absent, path)

    def require_tokens(self, column: str) -> None:
        self.require(column)
        for path, schema in zip(self.paths, self._schemas, strict=True):
            if not holds_tokens(found := schema.field(column).type):
                raise self.refuse(column, f"holds {found}; expected lists of integers", path)

    def pieces_of(self, group: int, columns: Sequence[str]) -> Iterator[Piece]:
        (path, file, number), first_row = self._groups[group], self._starts[group]
        with _readable(path):
            for batch in file.batches(number, columns):
                yield Piece(path, first_row, batch)
                first_row += len(batch)

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        return (piece for group in range(self.num_groups) for piece in self.pieces_of(group, columns))

    def piece_with(self, row: int, columns: tuple[str, ...]) -> Piece:
        """Reading goes on from the last piece, so rows in rising order are each decoded once."""
        with self._lock:
            group = bisect_right(self._starts, row) - 1
            piece, later = self._cursors.pop(columns, (None, iter(())))
            if piece is None or not self._starts[group] <= piece.first_row <= row:
                later = self.pieces_of(group, columns)
                piece = next(later)
            while row >= piece.first_row + len(piece.columns):
                piece = next(later)
            self._cursors[columns] = piece, later
            if len(self._cursors) > _KEPT_CURSORS:
                del self._cursors[next(iter(self._cursors))]
            return piece

    def column(self, name: str) -> Any:
        self.require(name)
        return pyarrow.chunked_array([piece.columns[name] for piece in self.pieces([name])] or [[]]).combine_chunks()

    def row_in_file(self, piece: Piece, place: int) -> int:
        first_group = next(group for group, (path, *_) in enumerate(self._groups) if path == piece.path)
        return piece.first_row + place - self._starts[first_group]

    def lists(self, piece: Piece, column: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The ids of all rows, and where each row begins in them and the last ends."""
        # pyarrow's own conversions import pandas, which takes longer than reading a pair.
        rows = piece.columns[column]
        values, size = rows.flatten(), getattr(rows.type, "list_size", None)
        offsets = np.arange(len(rows) + 1) * size if size is not None else _as_array(rows.offsets, len(rows) + 1)
        offsets = offsets - offsets[0]
        if rows.null_count or values.null_count:
            first = int(np.argmax((rows if rows.null_count else values).is_null().to_numpy(zero_copy_only=False)))
            place = first if rows.null_count else int(np.searchsorted(offsets, first, "right")) - 1
            problem = "is null" if rows.null_count else "holds a null"
            raise self.refuse(column, f"{problem} in row {self.row_in_file(piece, place)}", piece.path)
        return _as_array(values, len(values)), offsets


def _as_array(integers: Any, count: int) -> NDArray[np.int64]:
    dtype = np.dtype(str(integers.type))
    stored: Any = np.frombuffer(integers.buffers()[1], dtype, count, integers.offset * dtype.itemsize) if count else []
    return np.asarray(stored, np.int64)


def is_list(kind: Any) -> bool:
    types = pyarrow.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def holds_tokens(kind: Any) -> bool:
    return is_list(kind) and pyarrow.types.is_integer(kind.value_type)


def holds_text(kind: Any) -> bool:
    return bool(pyarrow.types.is_string(kind) or pyarrow.types.is_large_string(kind))


def holds_numbers(kind: Any) -> bool:
    """One for each row, or a list."""
    item = kind.value_type if is_list(kind) else kind
    return bool(pyarrow.types.is_floating(item) or pyarrow.types.is_integer(item))
