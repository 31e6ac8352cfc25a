"""Writes blocks of tokens in a trainer's format, in memory that does not grow with them."""

import struct
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tokenreel._errors import InvalidInput
from tokenreel._formats import record
from tokenreel._ingest.encoding import Block
from tokenreel._output import staged
from tokenreel._tokenizer import TokenizerLike, decoder_for, is_on_hub

# For each format, the endings of its token file and its sidecars.
FORMATS = {"megatron": (".bin", ".idx"), "nanoset": (".npy",), "datatrove": (".ds", ".ds.index", ".ds.metadata")}
_SIZES_AT_ONCE = 1 << 20


def write_corpus(
    blocks: Iterable[Block],
    prefix: Path,
    format: str,
    dtype: np.dtype[Any],
    tokenizer: TokenizerLike | None,
    eos: int | None,
    overwrite: bool,
) -> Path:
    """Gives the token file."""
    endings = FORMATS[format]
    stem = str(prefix).removesuffix(endings[0])
    name = stem if format == "megatron" else stem + endings[0]
    paths = [*(Path(stem + ending) for ending in endings), Path(name + record.SUFFIX)]
    # A copy of the tokenizer moves with the corpus.
    keeps_copy = tokenizer is not None and not is_on_hub(tokenizer)
    paths += [Path(name + record.TOKENIZER_SUFFIX)] * keeps_copy
    tokenizer_name = paths[-1].name if keeps_copy else tokenizer

    with staged(paths, overwrite) as hidden, tempfile.TemporaryFile(dir=prefix.parent) as sizes:
        size = _write_tokens(blocks, hidden[0], sizes, dtype)
        if format == "megatron":
            _write_idx(hidden[1], sizes, dtype)
        elif format == "datatrove":
            with hidden[1].open("wb") as index:
                index.writelines(ends.tobytes() for _, ends in _sizes_and_ends(sizes))
            count = size // dtype.itemsize
            label = paths[-1] if keeps_copy else tokenizer or "unknown"
            hidden[2].write_text(f"{label}|{dtype.itemsize}\n{count}\n{count} T", "utf-8")
        hidden[len(endings)].write_text(record.Record(dtype.name, size, eos, tokenizer_name).as_json())
        if keeps_copy:
            hidden[-1].write_text(decoder_for(tokenizer).as_json(), "utf-8")
    return paths[0]


def _write_tokens(blocks: Iterable[Block], path: Path, sizes: IO[bytes], dtype: np.dtype[Any]) -> int:
    limits = np.iinfo(dtype)
    with path.open("wb") as file:
        for block in blocks:
            for id in (block.tokens.min(), block.tokens.max()) if len(block.tokens) else ():
                if not limits.min <= int(id) <= limits.max:
                    raise InvalidInput(
                        f"the input has id {id}, which does not fit {dtype}, the dtype of this vocabulary"
                    )
            file.write(np.ascontiguousarray(block.tokens, dtype).data)
            sizes.write(block.sizes.data)
        if not file.tell():
            raise InvalidInput("the inputs hold no documents")
        return file.tell()


def _sizes_and_ends(sizes: IO[bytes]) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    sizes.seek(0)
    total = 0
    while stored := sizes.read(8 * _SIZES_AT_ONCE):
        some = np.frombuffer(stored, np.int64)
        ends = total + np.cumsum(some)
        total = int(ends[-1])
        yield some, ends


def _write_idx(path: Path, sizes: IO[bytes], dtype: np.dtype[Any]) -> None:
    count = sizes.tell() // 8
    with path.open("wb") as file:
        file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8 if dtype == np.uint16 else 4, count, count + 1))
        for some, _ in _sizes_and_ends(sizes):
            if some.max() >= 2**31:
                raise InvalidInput(f"a document has {some.max()} tokens; an .idx can hold up to 2^31 - 1")
            file.write(some.astype("<i4").data)
        file.writelines(((ends - some) * dtype.itemsize).tobytes() for some, ends in _sizes_and_ends(sizes))
        for first in range(0, count + 1, _SIZES_AT_ONCE):
            file.write(np.arange(first, min(count + 1, first + _SIZES_AT_ONCE), dtype="<i8").data)
