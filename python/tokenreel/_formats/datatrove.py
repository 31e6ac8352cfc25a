"""datatrove's `.ds`, with its `.ds.metadata` and `.ds.index`."""

from pathlib import Path
from typing import Any

import numpy as np

from tokenreel import _core
from tokenreel._errors import InvalidInput, warn
from tokenreel._formats.discovery import FileSet
from tokenreel._formats.dtypes import choose_dtype, sample_pages
from tokenreel._formats.token_file import Options, TokenFile, check_dtype, check_whole_tokens, stored_size

FORMAT = "datatrove"


def open_ds(files: FileSet, options: Options) -> TokenFile:
    path = files.name
    metadata, index = Path(f"{path}.metadata"), Path(f"{path}.index")
    dtype, stated_tokens = _read_metadata(metadata) if metadata.exists() else (None, None)
    table = None
    if index.exists():
        if index.stat().st_size:
            stored_size(index)
        table = _core.Table.open_ends(index, options.cache)
    tokens = stated_tokens if stated_tokens is not None else table.num_tokens if table else None
    # A worker that got no documents leaves an empty file, which still takes part in shuffles of files.
    size = (
        path.stat().st_size if tokens == 0 else stored_size(path, tokens * dtype.itemsize if tokens and dtype else None)
    )
    parts = (files.part(0, size),)

    if dtype is None:
        dtype = choose_dtype(path, options.dtype, sample_pages(parts, options.dtype), "uint32")
    check_dtype(metadata, dtype, options.dtype)
    if tokens is not None and size < tokens * dtype.itemsize:
        raise InvalidInput(f"{path} has {size} bytes; its sidecar expects {tokens * dtype.itemsize}. Copy it again")
    check_whole_tokens(path, size, dtype)
    if table is not None and table.num_tokens != size // dtype.itemsize:
        warn(f"{index} covers {table.num_tokens} tokens of {size // dtype.itemsize}, so it is ignored")
        table = None
    return TokenFile(path, FORMAT, dtype, parts, None if table is None else lambda _: table)


def _read_metadata(path: Path) -> tuple[np.dtype[Any] | None, int | None]:
    """The first line is `tokenizer|bytes`, and the second the number of tokens."""
    stored_size(path)
    first, second, *_ = (line.strip() for line in [*path.read_bytes().splitlines(), b""])
    width = first.rpartition(b"|")[2] if b"|" in first else None
    if width not in (None, b"2", b"4"):
        raise InvalidInput(f"{path} gives {width!r} bytes for a token; expected 2 or 4")
    return np.dtype(f"<u{int(width)}") if width else None, int(second) if second.isdigit() else None
