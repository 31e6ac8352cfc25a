"""Writes batches of rows as JSONL, Parquet or CSV."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from tokenreel import _core
from tokenreel._errors import InvalidInput

# Each is a list, a 2-D array of tokens or a pyarrow array.
Columns: TypeAlias = dict[str, Any]

ROW_FORMATS = ("jsonl", "csv", "parquet")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def check_spreadsheet(spreadsheet: bool, format: str) -> None:
    if spreadsheet and format != "csv":
        raise InvalidInput(f"spreadsheet is for CSV, and this is {format}")


def encoded(columns: Columns, format: str, is_first: bool, spreadsheet: bool) -> Any:
    """One batch as `write_encoded` takes it: bytes, or for Parquet a table."""
    if format == "csv":
        return _as_csv(columns, is_first, spreadsheet)
    return _as_jsonl(columns) if format == "jsonl" else _as_table(columns)


def write_encoded(file: BinaryIO, format: str, batches: Iterator[Any]) -> None:
    if format != "parquet":
        file.writelines(batches)
        return
    import pyarrow.parquet

    first = next(batches)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], batches):
            writer.write_table(table)


def _plain(column: Any) -> Any:
    return column.to_pylist() if hasattr(column, "to_pylist") else column


def _as_jsonl(columns: Columns) -> bytes:
    import orjson

    options, lines = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE, io.BytesIO()
    rows = zip(*map(_plain, columns.values()), strict=True)
    lines.writelines(orjson.dumps(dict(zip(columns, row, strict=True)), str, options) for row in rows)
    return lines.getvalue()


def _as_table(columns: Columns) -> Any:
    import pyarrow

    def as_arrow(column: Any) -> Any:
        if not isinstance(column, np.ndarray):
            return column
        offsets = np.arange(0, column.size + 1, column.shape[1], dtype=np.int32)
        return pyarrow.ListArray.from_arrays(offsets, column.reshape(-1))

    return pyarrow.table({name: as_arrow(column) for name, column in columns.items()})


def _as_csv(columns: Columns, is_first: bool, spreadsheet: bool) -> bytes:
    import orjson
    import pyarrow
    import pyarrow.csv

    def cell(value: object) -> object:
        if isinstance(value, np.ndarray):
            return _core.token_list_json(value.dtype.name, value.view(np.uint8))
        if isinstance(value, list | dict | bytes):
            return orjson.dumps(value, str).decode()
        return f"'{value}" if spreadsheet and isinstance(value, str) and _FORMULA.match(value) else value

    lines = io.BytesIO()
    # Without it, Excel does not read UTF-8.
    lines.write("\ufeff".encode() * (spreadsheet and is_first))
    table = pyarrow.table({cell(name): list(map(cell, _plain(column))) for name, column in columns.items()})
    pyarrow.csv.write_csv(table, lines, pyarrow.csv.WriteOptions(include_header=is_first))
    return lines.getvalue()
