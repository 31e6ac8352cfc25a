"""What every format is reduced to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokenreel import _core
from tokenreel._errors import InvalidInput


class Part(NamedTuple):
    """Bytes `start` to `stop` of a file."""

    path: Path
    start: int
    stop: int


@dataclass(frozen=True)
class TokenFile:
    """One file as a trainer sees it, though it may be stored in parts."""

    name: Path
    format: str
    dtype: np.dtype[Any]
    parts: tuple[Part, ...]
    documents: _core.Table | None = None

    @property
    def num_tokens(self) -> int:
        return sum(part.stop - part.start for part in self.parts) // self.dtype.itemsize


def stored_size(path: Path, expected: int | None = None) -> int:
    """The size of a file that is neither empty nor a stand-in for one that was never downloaded."""
    size = path.stat().st_size
    if size == 0:
        raise InvalidInput(f"{path} is empty (0 bytes); expected {expected or 'some'} bytes. Copy it again")
    if size < 1024 and (text := path.read_bytes()).startswith(b"version https://git-lfs"):
        stated = text.rpartition(b"size ")[2].strip().decode(errors="replace")
        raise InvalidInput(
            f"{path} is a Git LFS pointer of {size} bytes; expected {expected or stated} bytes. Run `git lfs pull`"
        )
    return size


def check_dtype(path: Path, stated: np.dtype[Any], given: np.dtype[Any] | None) -> None:
    if given is not None and given.itemsize != stated.itemsize:
        raise InvalidInput(f"{path} says that its tokens are {stated}, but dtype is {given}. Leave dtype out")
