"""Turns pieces of a table into prompts and responses without padding."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from tokenreel import _core, _progress
from tokenreel._pairs.layout import PARTS, REBEL, Layout
from tokenreel._tables.padding import Rows, likely_pad, unpadded
from tokenreel._tables.reading import Piece, Table

Result = TypeVar("Result")
# By part. Where each response has its own copy of the prompt, the rejected one's is "rejected prompt".
Parts = dict[str, Rows]

MASKED = -100
PAD_TEXT = "[PAD]"
# Each holds a piece with its text, so their number bounds the memory.
_MOST_THREADS = 4


class Source:
    def __init__(self, table: Table, layout: Layout, pad: int | None, eos: int | None) -> None:
        self.table, self.layout, self.eos = table, layout, eos
        self.texts = layout.text_columns(table)
        self._pad, self._is_pad_known = pad, pad is not None or layout.family != REBEL
        self._last: tuple[Piece, Parts] | None = None

    def pad(self, at_hand: Piece | None = None) -> int | None:
        """REBEL's is told from the rows that are read first, so that a look at one pair reads nothing else."""
        if not self._is_pad_known and self.table.num_rows:
            piece = at_hand or self.table.piece_with(0, self.layout.columns)
            self._pad = likely_pad(self.table.lists(piece, column) for column in self.layout.columns)
            if self._pad is None and piece.first_row:
                self.pad()
            self._is_pad_known = True
        return self._pad

    def parts(self, piece: Piece) -> Parts:
        pad, lists = self.pad(piece), {column: self.table.lists(piece, column) for column in self.layout.columns}
        parts = {part: unpadded(*lists[column], pad, self.eos) for part, column in self.layout.tokens.items()}
        for part, column in self.layout.labels.items():
            whole, labels = parts[part], unpadded(*lists[column], MASKED)
            if len(unequal := np.flatnonzero(np.diff(labels.offsets) != np.diff(whole.offsets))):
                problem = (
                    f"is not as long as {self.layout.tokens[part]} in row {self.table.row_in_file(piece, unequal[0])}"
                )
                raise self.table.refuse(column, problem, piece.path)
            first = np.clip(np.where(labels.lengths > 0, labels.starts, whole.stops), whole.starts, whole.stops)
            parts[part] = whole._replace(starts=first)
            prompt = whole._replace(stops=first, pads_inside=np.zeros_like(first))
            parts["prompt" if part == "chosen" else "rejected prompt"] = prompt
        if "prompt" not in parts:
            parts["prompt"] = unpadded(np.empty(0, np.int64), np.zeros(len(piece.columns) + 1, np.int64), None)
        return parts

    def tokens(self, row: int) -> Mapping[str, np.ndarray[tuple[int, ...], np.dtype[np.int64]]]:
        piece, last = self.table.piece_with(row, self.layout.columns), self._last
        if last is None or last[0] is not piece:
            last = self._last = piece, self.parts(piece)
        return {part: last[1][part].row(row - piece.first_row).copy() for part in PARTS}

    def cell(self, row: int, column: str) -> object:
        piece = self.table.piece_with(row, (column,))
        return piece.columns[column][row - piece.first_row].as_py()

    def map(self, job: str, others: Sequence[str], work: Callable[[Piece, Parts], Result]) -> Iterator[Result]:
        """`work` for every piece of the token columns and `others`: on several threads, but given in order."""
        columns = list(dict.fromkeys([*self.layout.columns, *others]))
        for column in others:
            self.table.require(column)
        self.pad()

        def in_group(group: int) -> list[Result]:
            return [work(piece, self.parts(piece)) for piece in self.table.pieces_of(group, columns)]

        pool = ThreadPoolExecutor(min(_core.threads(), _MOST_THREADS))
        try:
            for done, results in enumerate(pool.map(in_group, range(self.table.num_groups)), 1):
                if self.table.num_groups > _MOST_THREADS:
                    _progress.report(job, done / self.table.num_groups)
                yield from results
        finally:
            pool.shutdown(cancel_futures=True)
