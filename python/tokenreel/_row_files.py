"""Writes batches of rows as JSONL, Parquet or CSV."""

import io
import re
from collections.abc import Iterator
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


def write_rows(file: BinaryIO, format: str, batches: Iterator[Columns], spreadsheet: bool) -> None:
    if format == "csv":
        _write_csv(file, batches, spreadsheet)
    else:
        (_write_jsonl if format == "jsonl" else _write_parquet)(file, batches)


def _plain(column: Any) -> Any:
    return column.to_pylist() if hasattr(column, "to_pylist") else column


def _write_jsonl(file: BinaryIO, batches: Iterator[Columns]) -> None:
    import orjson

    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    with io.BufferedWriter(io.FileIO(file.fileno(), "w", closefd=False), 1 << 20) as buffered:
        for columns in batches:
            rows = zip(*map(_plain, columns.values()), strict=True)
            buffered.writelines(orjson.dumps(dict(zip(columns, row, strict=True)), str, options) for row in rows)


def _write_parquet(file: BinaryIO, batches: Iterator[Columns]) -> None:
    import pyarrow
    import pyarrow.parquet

    def as_arrow(column: Any) -> Any:
        if not isinstance(column, np.ndarray):
            return column
        offsets = np.arange(0, column.size + 1, column.shape[1], dtype=np.int32)
        return pyarrow.ListArray.from_arrays(offsets, column.reshape(-1))

    tables = (pyarrow.table({name: as_arrow(column) for name, column in columns.items()}) for columns in batches)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_csv(file: BinaryIO, batches: Iterator[Columns], spreadsheet: bool) -> None:
    import orjson
    import pyarrow
    import pyarrow.csv

    def cell(value: object) -> object:
        if isinstance(value, np.ndarray):
            return _core.token_list_json(value.dtype.name, value.view(np.uint8))
        if isinstance(value, list | dict | bytes):
            return orjson.dumps(value, str).decode()
        return f"'{value}" if spreadsheet and isinstance(value, str) and _FORMULA.match(value) else value

    if spreadsheet:
        # Without it, Excel does not read UTF-8.
        file.write("\ufeff".encode())
    for number, columns in enumerate(batches):
        table = pyarrow.table({cell(name): list(map(cell, _plain(column))) for name, column in columns.items()})
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=number == 0))
