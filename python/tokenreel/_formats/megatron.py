"""The `.bin` and `.idx` pair of Megatron and GPT-NeoX. The `.bin` may be in shards."""

from pathlib import Path

import numpy as np

from tokenreel import _core
from tokenreel._errors import InvalidInput
from tokenreel._formats import parts
from tokenreel._formats.discovery import FileSet
from tokenreel._formats.token_file import Options, TokenFile, check_dtype, stored_size

FORMAT = "Megatron .bin/.idx"


def open_indexed(files: FileSet, index: Path, options: Options) -> TokenFile:
    stored_size(index)
    table, dtype_name = _core.Table.open_idx(index, options.cache)
    stated = np.dtype(dtype_name)
    check_dtype(index, stated, options.dtype)
    expected = table.num_tokens * stated.itemsize
    sizes = [part.stat().st_size for part in files.parts]
    # The right total vouches for shards of any size and numbering.
    if sum(sizes) != expected or 0 in sizes[1:]:
        _check_sizes(files, index, sizes, expected)

    kept, remaining = [], expected
    for number, size in enumerate(sizes):
        kept.append(files.part(number, min(size, remaining)))
        remaining -= kept[-1].stop
    return TokenFile(files.name, FORMAT, stated, tuple(kept), lambda _: table, unindexed_bytes=sum(sizes) - expected)


def _check_sizes(files: FileSet, index: Path, sizes: list[int], expected: int) -> None:
    """Passes only if the tokens are all there, with more bytes after them."""
    parts.check_shards_present(files.parts)
    last, rest = files.parts[-1], expected - sum(sizes[:-1])
    parts.equal_sizes(files.parts, last_size=rest, total=expected)
    if sizes[-1] < rest:
        more = ", or fetch the parts after it" if len(sizes) > 1 and not parts.is_shard(last) else ""
        raise InvalidInput(f"{last} has {sizes[-1]} bytes; {index.name} expects {rest}. Copy it again{more}")
