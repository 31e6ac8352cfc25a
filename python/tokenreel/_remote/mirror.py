"""Finds the remote files behind an address, and lays out their stand-ins and sidecars in the cache."""

import os
import re
from collections.abc import Iterable, Sequence
from glob import escape, glob
from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase, digits

from tokenreel import _progress
from tokenreel._errors import FileProblem, Forbidden, IgnoresRange, InvalidInput, MissingFile, warn
from tokenreel._formats import parts, record
from tokenreel._formats.discovery import may_hold_tokens
from tokenreel._output import staged
from tokenreel._remote import transport
from tokenreel._remote.addresses import Address
from tokenreel._remote.files import LARGEST_REQUEST, REMOTE_FILES, RemoteFile
from tokenreel._tables.splits import is_table

# Enough for any header, and to tell a dtype from.
HEAD_BYTES = 256
_PIECES_AT_ONCE = 8
_PARTS_AT_ONCE = 16
_MOST_SHARDS = 100_000
_ANNOUNCED_BYTES = 100_000_000
_TEXT_SUFFIXES = (".yaml", ".yml", ".json", ".sh", ".log", ".jsonl", ".csv", ".txt")

# None for a file that is not there.
Probed = dict[Address, RemoteFile | None]


def mirror(addresses: Sequence[Address], cache: Path) -> list[Path]:
    """For each address, the local name that stands for it."""
    refusals: dict[Address, FileProblem] = {}
    probed = _probe((each for address in addresses for each in _spellings(address)), {}, refusals)
    for address in dict.fromkeys(addresses):
        if probed.get(address) and address.name.lower().endswith(_TEXT_SUFFIXES):
            raise InvalidInput(f"{address} is no token file. Configs and texts must be on this machine: copy it here")
        if not any(probed[each] and not each.name.endswith(".idx") for each in _spellings(address)):
            found = _by_listing(address, cache, refusals) or _by_counting(address, probed, refusals)
            if not found and not any(map(probed.get, _spellings(address))):
                raise refusals.get(address) or MissingFile(f"{address}: found no token files there")
            _probe(found, probed, refusals)
            # Without it, every later file would move.
            if unread := next((each for each in found if not probed[each]), None):
                raise refusals.get(unread) or MissingFile(f"{unread} is listed, but the server has no such file")
    tokens = [address for address, file in probed.items() if file]
    _probe((each for address in tokens for each in _companions(address)), probed, refusals)
    for address, file in probed.items():
        _place(file, address.stand_in(cache))
    if bare := [file.address for file in probed.values() if file and file.size and not file.version]:
        warn(f"{bare[0]} comes without an ETag or a time, so a change that keeps its size would go unnoticed")
    return [address.stand_in(cache) for address in addresses]


def _is_glob(address: Address) -> bool:
    return escape(address.path) != address.path


def _spellings(address: Address) -> list[Address]:
    """The files that a name may stand for."""
    if _is_glob(address) or not address.name or address.path.endswith("/"):
        return []
    if may_hold_tokens(name := Path(address.name)) or is_table(name):
        return [address, *[address.beside(f"{name.stem}.bin")] * (name.suffix == ".idx")]
    return [address, *(address.beside(f"{name}{ending}") for ending in (".bin", ".idx", ".npy", ".ds"))]


def _companions(address: Address) -> list[Address]:
    """Its sidecars, and the other shards that its name tells of."""
    whole, names = parts.whole_of(Path(address.name)) or Path(address.name), []
    if shard := re.fullmatch(r"(.+)-(\d+)(-of-(\d+))\.bin", address.name):
        names = [
            f"{shard[1]}-{number:0{len(shard[2])}}{shard[3]}.bin"
            for number in range(min(int(shard[4]), _MOST_SHARDS) + 1)
        ]
        names.append(f"{Path(address.name).stem}.idx")
    stems = {".bin": [whole.stem, whole.name], ".npy": [whole.name], ".ds": [whole.name]}.get(whole.suffix, [])
    names += [stem + record.SUFFIX for stem in stems] + [stem + record.TOKENIZER_SUFFIX for stem in stems[:1]]
    names += {".bin": [f"{whole.stem}.idx"], ".ds": [f"{whole}.index", f"{whole}.metadata"]}.get(whole.suffix, [])
    return list(map(address.beside, names))


def _probe(addresses: Iterable[Address], probed: Probed, refusals: dict[Address, FileProblem]) -> Probed:
    async def probe(address: Address) -> None:
        probed[address] = None
        try:
            head, size, version = await transport.get(address, 0, HEAD_BYTES)
        except MissingFile:
            return
        # A bucket that may not be listed refuses what is missing too, and a folder's page comes whole.
        except (Forbidden, IgnoresRange) as error:
            if isinstance(error, IgnoresRange) and Path(address.name).suffix:
                raise
            refusals[address] = error
            return
        if Path(address.name).suffix or not head.lstrip().startswith(b"<"):
            probed[address] = RemoteFile(address, size, version, head)

    transport.run_all([probe(address) for address in dict.fromkeys(addresses) if address not in probed])
    return probed


def _by_listing(address: Address, cache: Path, refusals: dict[Address, FileProblem]) -> list[Address]:
    """What a glob matches, or else the files in a folder, or else the parts of a file."""

    def listed(pattern: Address) -> list[Address]:
        try:
            return _listed(pattern, cache)
        except MissingFile:
            return []
        except Forbidden:
            if not isinstance(refusals.get(address), Forbidden):
                refusals[address] = Forbidden(
                    f"{address} is no token file, and the server refuses to list it. Check it and your credentials"
                )
            return []

    inside = address._replace(path=f"{address.path.rstrip('/')}/*")
    if found := listed(address if _is_glob(address) else inside):
        return [each for each in found if not is_table(Path(each.name))] or found
    if not _spellings(address):
        return []
    return [
        each
        for each in listed(address.beside(f"{Path(address.name).stem}*"))
        if (whole := parts.whole_of(Path(each.name))) and address.name in (whole.name, whole.stem, f"{whole.stem}.idx")
    ]


def _listed(pattern: Address, cache: Path) -> list[Address]:
    if listed := transport.listing(pattern):
        # What an earlier look left would be taken for part of the corpus.
        kept = {str(each.stand_in(cache)) for each in listed}
        root = pattern._replace(path="").stand_in(cache)
        for stale in set(glob(escape(str(root)) + os.path.normpath(pattern.path), recursive=True)) - kept:
            _place(None, Path(stale))
    # A `.ds.index` without its tokens shows that they are missing.
    return [
        each
        for each in listed
        if may_hold_tokens(name := Path(each.name)) or is_table(name) or each.name.endswith(".ds.index")
    ]


def _by_counting(address: Address, probed: Probed, refusals: dict[Address, FileProblem]) -> list[Address]:
    """The parts of a file, on a server that lists nothing. It looks some way past the last, to notice a gap."""
    found: list[Address] = []
    if Path(address.name).suffix not in (".npy", ".bin") or _is_glob(address):
        return found
    for alphabet in (ascii_lowercase, digits):
        names = (address.beside(f"{address.name}.{first}{second}") for first, second in product(alphabet, repeat=2))
        while batch := list(islice(names, _PARTS_AT_ONCE)):
            _probe(batch, probed, refusals)
            if not (present := [each for each in batch if probed[each]]):
                break
            found += present
    return found


def _place(file: RemoteFile | None, path: Path) -> None:
    if file is None:
        if path.is_file():
            path.unlink(missing_ok=True)
    elif path.name.endswith((".idx", ".index", ".metadata", ".json")) or is_table(path):
        _download(file, path)
    else:
        REMOTE_FILES[path] = file
        if not path.is_file() or path.stat().st_size != file.size:
            with staged([path], True) as (hidden,), hidden.open("wb") as stand_in:
                stand_in.truncate(file.size)


def _download(file: RemoteFile, path: Path) -> None:
    """Unless this version is here already."""
    mark, job = path.with_name(f".{path.name}.version"), f"Fetching {path.name} ({file.size / 1e6:,.0f} MB)"
    if (
        file.version
        and mark.exists()
        and mark.read_text() == file.version
        and path.exists()
        and path.stat().st_size == file.size
    ):
        return
    if file.size > _ANNOUNCED_BYTES:
        warn(f"all {file.size / 1e9:.1f} GB of {file.address} are fetched into the cache, once")
    mark.unlink(missing_ok=True)
    starts = range(0, file.size, LARGEST_REQUEST)
    with staged([path], True) as (hidden,), hidden.open("wb") as copy:
        for first in range(0, len(starts), _PIECES_AT_ONCE):
            _progress.report(job, first / len(starts) if len(starts) > 1 else 1)
            some = starts[first : first + _PIECES_AT_ONCE]
            copy.writelines(
                transport.run_all([file.read(start, min(file.size, start + LARGEST_REQUEST)) for start in some])
            )
    _progress.report(job, 1)
    mark.write_text(file.version)
