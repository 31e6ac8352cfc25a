"""Files that are just tokens, perhaps after a header."""

from typing import Any

import numpy as np

from tokenreel import _core
from tokenreel._errors import InvalidInput, warn
from tokenreel._formats import parts
from tokenreel._formats.discovery import FileSet
from tokenreel._formats.token_file import Part, TokenFile

_SAMPLED_PAGES = 8
_PAGE = 4096
# Above any vocabulary, and below what two ids of 16-bit text make when read as one.
_MOST_IDS = 1 << 21
_OTHER_FORMATS = {
    b"MMIDIDX": "a Megatron index; name it .idx, beside its .bin",
    b"PAR1": "a Parquet file",
    b"PK\x03\x04": "a zip archive or a PyTorch file",
    b"\x1f\x8b\x08\x00": "compressed with gzip; unpack it",
    b"\x1f\x8b\x08\x08": "compressed with gzip; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
    b"\x93NUMPY": "a NumPy array with a header",
}


def open_flat(files: FileSet, dtype: np.dtype[Any] | None) -> TokenFile:
    parts.check_shards_present(files.parts)
    sizes = parts.equal_sizes(files.parts)
    stored = tuple(Part(path, 0, size) for path, size in zip(files.parts, sizes, strict=True))
    pages = _sample_pages(stored, sum(sizes))
    _refuse_other_formats(files, pages[:_PAGE].tobytes())
    dtype = _choose_dtype(files, dtype, _likely_width(pages))
    if sum(sizes) % dtype.itemsize:
        raise InvalidInput(
            f"{files.name} has {sum(sizes)} bytes, which is no multiple of {dtype.itemsize}, the width of {dtype}. "
            "It is cut short, or has another dtype"
        )
    if len(sizes) > 1 and sizes[-1] == sizes[0] and not parts.is_shard(files.parts[0]):
        warn(
            f"{files.parts[-1]} is as large as the parts before it, so more parts may be missing. "
            "That would change every sample of a shuffled order"
        )
    return TokenFile(files.name, "flat tokens", dtype, stored)


def _sample_pages(stored: tuple[Part, ...], size: int) -> np.ndarray[Any, np.dtype[np.uint8]]:
    whole, usable = _core.Tokens(stored, "uint8"), size - size % 4
    step = max(_PAGE, usable // _SAMPLED_PAGES // _PAGE * _PAGE)
    return np.concatenate([whole.read(start, min(start + _PAGE, usable)) for start in range(0, usable or 1, step)])


def _refuse_other_formats(files: FileSet, first_page: bytes) -> None:
    for magic, description in _OTHER_FORMATS.items():
        if first_page.startswith(magic):
            raise InvalidInput(f"{files.parts[0]} holds no bare tokens: it is {description}")
    if (
        first_page.lstrip()[:1] in (b"{", b"<")
        and len(first_page) > 32
        and first_page.isascii()
        and 0 not in first_page
    ):
        raise InvalidInput(f"{files.parts[0]} holds text, not tokens: it begins {first_page[:32]!r}")


def _likely_width(pages: np.ndarray[Any, np.dtype[np.uint8]]) -> int | None:
    """Bytes per token, where the sample leaves no doubt."""
    wide = pages.view("<u4")
    wide = wide[wide != np.uint32(2**32 - 100)]  # a masked label
    if not wide.any():
        return None
    if np.count_nonzero(wide >= _MOST_IDS) > np.count_nonzero(wide) // 8:
        return 2
    # With a tiny vocabulary, both halves are small in either reading.
    low, high = wide & 0xFFFF, wide >> 16
    return 4 if wide.max() < _MOST_IDS and (not high.any() or low.max() >= 256) else None


def _choose_dtype(files: FileSet, given: np.dtype[Any] | None, width: int | None) -> np.dtype[Any]:
    likely = None if width is None else np.dtype("uint16" if width == 2 else "int32")
    if given is None:
        if likely is None:
            raise InvalidInput(f"cannot tell the dtype of {files.name} from its contents. Give dtype: uint16 or int32")
        return likely
    if likely is not None and given.itemsize in (2, 4) and given.itemsize != likely.itemsize:
        warn(f"{files.name} is read as {given}, as asked, but its contents look like {likely}")
    return given
