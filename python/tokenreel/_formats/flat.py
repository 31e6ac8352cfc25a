"""Files that are just tokens, perhaps after a header: nanosets, Dolma, NumPy arrays and llm.c."""

from pathlib import Path

from tokenreel import _core
from tokenreel._errors import InvalidInput, warn
from tokenreel._formats import parts
from tokenreel._formats.discovery import FileSet
from tokenreel._formats.dtypes import PAGE, choose_dtype, sample_pages
from tokenreel._formats.headers import Header, read_header
from tokenreel._formats.token_file import Options, Part, TokenFile, check_dtype, check_whole_tokens

# A list of documents this small is read without being asked for.
_QUICKLY_READ_BYTES = 4 << 20


def open_flat(files: FileSet, options: Options) -> TokenFile:
    parts.check_shards_present(files.parts)
    sizes = parts.equal_sizes(files.parts)
    stored = tuple(files.part(number, size) for number, size in enumerate(sizes))
    pages = sample_pages(stored, options.dtype or options.recorded_dtype)
    dtype = options.dtype
    if header := read_header(files.parts[0], pages[:PAGE].tobytes()):
        if not options.is_bare:
            return _after_header(files.name, header, stored, options)
        warn(f"this trainer takes the {header.size}-byte header of {files.name} for tokens, which shifts every sample")
        dtype = header.dtype if dtype is None else dtype

    listing = files.name.with_suffix(".csv.gz")
    is_dolma = listing.exists()
    if dtype is None and options.recorded_dtype is not None:
        dtype = options.recorded_dtype
    else:
        dtype = choose_dtype(files.name, dtype, pages, "uint32" if is_dolma else options.wide_dtype)
    check_whole_tokens(files.name, sum(sizes), dtype)
    if len(sizes) > 1 and sizes[-1] == sizes[0] and not parts.is_shard(files.parts[0]):
        warn(
            f"{files.parts[-1]} is as large as the parts before it, so more parts may be missing. "
            "That would change every sample of a shuffled order"
        )
    if not is_dolma:
        return TokenFile(files.name, "flat tokens", dtype, stored)

    rows, is_small = _core.DolmaRows(listing, options.cache), listing.stat().st_size <= _QUICKLY_READ_BYTES

    def documents(may_build: bool) -> _core.Table | None:
        table = rows.table(may_build or is_small)
        if table is not None and (expected := table.num_tokens * dtype.itemsize) != sum(sizes):
            raise InvalidInput(f"{files.name} has {sum(sizes)} bytes; {listing.name} expects {expected} of {dtype}")
        return table

    return TokenFile(files.name, "Dolma", dtype, stored, documents, origins=rows)


def _after_header(name: Path, header: Header, stored: tuple[Part, ...], options: Options) -> TokenFile:
    check_dtype(name, header.dtype, options.dtype)
    size, expected = sum(part.stop for part in stored), header.size + header.num_tokens * header.dtype.itemsize
    if size != expected:
        raise InvalidInput(f"{name} has {size} bytes; its header expects {expected}. Copy it again")
    kept, skipped = [], header.size
    for part in stored:
        kept.append(part._replace(start=min(skipped, part.stop)))
        skipped -= kept[-1].start
    return TokenFile(name, header.format, header.dtype, tuple(kept), row_width=header.row_width, has_header=True)
