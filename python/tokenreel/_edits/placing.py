"""Where in a sample an injection goes, and which bytes of which files that is."""

import os
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tokenreel._arguments import Tokens
from tokenreel._corpus import Corpus
from tokenreel._edits.journal import Write
from tokenreel._errors import InvalidInput

# Its first byte, its stop and its owner.
_Claim = tuple[int, int, int]

MODES = ("seq_start", "seq_shuffle")


class Shuffled(NamedTuple):
    """A sample with an injection put before one of its documents, and cut back to its length."""

    tokens: Tokens
    offset: int
    piece: int
    dropped: int
    """How many tokens were cut from the front."""
    was_adjusted: bool


def shuffled_in(pieces: Sequence[Tokens], ids: Tokens, generator: np.random.Generator) -> Shuffled:
    """The draws are TokenSmith's."""
    piece = int(generator.choice(len(pieces), 1)[0])
    drawn = int(generator.choice(len(ids), 1)[0]) if piece else 0
    start, width = sum(map(len, pieces[:piece])), sum(map(len, pieces))
    dropped = max(min(drawn, start), start + len(ids) - width)
    tokens = np.concatenate([*pieces[:piece], ids, *pieces[piece:]])[dropped : dropped + width]
    return Shuffled(tokens, start - dropped, piece, dropped, dropped != drawn)


class Files:
    """Turns token positions of a corpus into bytes of its files."""

    def __init__(self, corpus: Corpus) -> None:
        if corpus._files[0].column is not None:
            raise InvalidInput(
                f"{corpus.name} is a Parquet or Arrow table, which cannot be edited in place. Ingest it as token files"
            )
        if corpus._is_remote:
            raise InvalidInput(f"{corpus.name} is remote, and cannot be edited. Copy it here")
        self.corpus, self.dtype = corpus, corpus.dtype
        self._starts = list(accumulate((part.stop - part.start for part in corpus._parts), initial=0))
        self.real_paths = [os.path.realpath(part.path) for part in corpus._parts]

    def writes(self, spans: Sequence[tuple[int, int]], offset: int, tokens: Tokens) -> list[Write]:
        """Those that put `tokens` at `offset` of a sample that is made of `spans`."""
        writes, new, width = [], tokens.astype(self.dtype, copy=False).tobytes(), self.dtype.itemsize
        for start, stop in spans:
            first, offset = start + offset, max(0, offset - (stop - start))
            if first >= stop or not new:
                continue
            old = self.corpus._tokens.read(first, min(stop, first + len(new) // width)).tobytes()
            byte = first * width
            while old:
                part = bisect_right(self._starts, byte) - 1
                size = min(len(old), self._starts[part + 1] - byte)
                in_file = self.corpus._parts[part].start + byte - self._starts[part]
                writes.append(Write(self.real_paths[part], in_file, old[:size], new[:size]))
                old, new, byte = old[size:], new[size:], byte + size
        return writes


class Claims:
    """The bytes that an edit has given out so far."""

    def __init__(self) -> None:
        # By file and by MiB, so that no list grows long: rising.
        self._taken: dict[tuple[str, int], list[_Claim]] = {}

    def has_any(self, writes: Sequence[Write]) -> bool:
        return (
            any(self._rival(taken, claim) is not None for taken, claim in self._lists(writes, 0))
            if self._taken
            else False
        )

    def _lists(self, writes: Sequence[Write], owner: int) -> Iterator[tuple[list[_Claim], _Claim]]:
        for path, start, old, _ in writes:
            for region in range(start >> 20, ((start + len(old) - 1) >> 20) + 1):
                yield self._taken.setdefault((path, region), []), (start, start + len(old), owner)

    @staticmethod
    def _rival(taken: list[_Claim], claim: _Claim) -> int | None:
        place = bisect_left(taken, (claim[1],))
        return taken[place - 1][2] if place and taken[place - 1][1] > claim[0] else None

    def claim(self, writes: Sequence[Write], owner: int) -> int | None:
        """Takes all of `writes`, or gives the owner that stands in the way, who may be this one."""
        added: list[tuple[list[_Claim], _Claim]] = []
        for taken, claim in self._lists(writes, owner):
            if (rival := self._rival(taken, claim)) is not None:
                for own, each in added:
                    own.remove(each)
                return rival
            insort(taken, claim)
            added.append((taken, claim))
        return None
