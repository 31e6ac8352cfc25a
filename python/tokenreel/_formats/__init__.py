"""From the names that users give, to the bytes that hold tokens."""

from pathlib import Path
from typing import Any

import numpy as np

from tokenreel._formats.discovery import FileSet, find_files
from tokenreel._formats.flat import open_flat
from tokenreel._formats.megatron import open_indexed
from tokenreel._formats.token_file import TokenFile

__all__ = ["FileSet", "TokenFile", "find_files", "open_file"]


def open_file(files: FileSet, dtype: np.dtype[Any] | None, cache: Path) -> TokenFile:
    if files.index is not None:
        return open_indexed(files, files.index, dtype, cache)
    return open_flat(files, dtype)
