"""The remote files that this process has opened, and their bytes."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from tokenreel._errors import FileProblem
from tokenreel._remote.addresses import Address

# The number of a file, a start and a stop.
Request = tuple[int, int, int]

LARGEST_REQUEST = 8 << 20
_WIDEST_GAP = 64 << 10
_MOST_KEPT_BYTES = 64 << 20


@dataclass(frozen=True)
class RemoteFile:
    """One version of a file."""

    address: Address = field(repr=False)
    size: int
    version: str
    head: bytes = field(repr=False)

    @property
    def for_core(self) -> tuple[int, str, str]:
        number = _numbers.setdefault(self, id(self))
        _opened.setdefault(number, self)
        return number, str(self.address), f"{self.size} {self.version} {self.address.query_mark}"

    async def read(self, start: int, stop: int) -> bytes:
        from tokenreel._remote.transport import get

        if stop <= len(self.head):
            return self.head[start:stop]
        reply = await get(self.address, start, stop)
        if (reply.size, reply.version) != (self.size, self.version):
            raise FileProblem(f"{self.address} has changed since it was opened. Open it again")
        return reply.contents


# By the path of its stand-in, the version that was seen last.
REMOTE_FILES: dict[Path, RemoteFile] = {}
_numbers: dict[RemoteFile, int] = {}
_opened: dict[int, RemoteFile] = {}
_latest: tuple[list[Request], list[bytes]] = ([], [])


def fetch(requests: Sequence[Request]) -> list[bytes]:
    """The core calls this. Showing a step asks for its samples again and again, so the latest fetch is kept."""
    global _latest
    starts, contents = _latest
    found: dict[Request, bytes] = {}
    for request in requests:
        number, start, stop = request
        if at := bisect_right(starts, (number, start, math.inf)):
            own, first, last = starts[at - 1]
            if own == number and stop <= last:
                found[request] = contents[at - 1][start - first : stop - first]
    if missing := sorted(set(requests) - found.keys()):
        found |= _fetched(missing)
        if sum(map(len, found.values())) <= _MOST_KEPT_BYTES:
            starts = sorted(found)
            _latest = starts, [found[request] for request in starts]
    return [found[request] for request in requests]


def _fetched(requests: Sequence[Request]) -> dict[Request, bytes]:
    from tokenreel._remote.transport import run_all

    groups = list(_merged(requests))
    cuts = [[*range(group[0][1], group[-1][2], LARGEST_REQUEST), group[-1][2]] for group in groups]
    pieces = iter(
        run_all(
            _opened[group[0][0]].read(*each) for group, own in zip(groups, cuts, strict=True) for each in pairwise(own)
        )
    )
    found: dict[Request, bytes] = {}
    for group, own in zip(groups, cuts, strict=True):
        whole = b"".join(next(pieces) for _ in own[1:])
        found |= {request: whole[request[1] - own[0] : request[2] - own[0]] for request in group}
    return found


def _merged(requests: Sequence[Request]) -> Iterator[list[Request]]:
    """Bridges the narrowest gaps, until that would add half to the bytes."""
    gaps = sorted(
        (after[1] - before[2], at)
        for at, (before, after) in enumerate(pairwise(requests), 1)
        if before[0] == after[0] and before[2] <= after[1]
    )
    spare, bridged = sum(stop - start for _, start, stop in requests) // 2, set()
    for gap, at in gaps:
        if gap > min(spare, _WIDEST_GAP):
            break
        spare -= gap
        bridged.add(at)
    starts = [at for at in range(len(requests)) if at not in bridged]
    return (list(requests[start:stop]) for start, stop in pairwise([*starts, len(requests)]))
