"""Turns pieces of a table into prompts and responses without padding."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from tokenreel import _core, _progress
from tokenreel._pairs.layout import PARTS, REBEL, Layout
from tokenreel._tables.padding import Ints, Rows, likely_pad, shared_lengths, unpadded
from tokenreel._tables.reading import Piece, Table
from tokenreel._tokenizer import TokenizerLike, decoder_for

Result = TypeVar("Result")
# By part. Where each response has its own copy of the prompt, the rejected one's is "rejected prompt".
Parts = dict[str, Rows]

MASKED = -100
PAD_TEXT = "[PAD]"
# Each holds a piece with its text, so their number bounds the memory.
_MOST_THREADS = 4
_FEWEST_TO_TELL = 8


class Source:
    def __init__(
        self, table: Table, layout: Layout, pad: int | None, eos: int | None, tokenizer: TokenizerLike | None
    ) -> None:
        self.table, self.layout, self.eos, self._tokenizer = table, layout, eos, tokenizer
        self.texts = layout.text_columns(table)
        self._pad, self._is_settled = pad, False
        self._last: tuple[Piece, Parts] | None = None

    def pad(self, at_hand: Piece | None = None) -> int | None:
        """It is told from the rows that are read first, so that a look at one pair reads nothing else."""
        if self._is_settled or not self.table.num_rows:
            return self._pad
        piece = at_hand or self.table.piece_with(0, self.layout.columns)
        lists = {part: self.table.lists(piece, column) for part, column in self.layout.tokens.items()}
        if self._pad is None:
            self._pad = (
                likely_pad(lists.values(), 0)
                if self.layout.family == REBEL
                else likely_pad(lists.values())
                if len(piece.columns) >= _FEWEST_TO_TELL
                else None
            )
        if self._pad is None and piece.first_row and self.layout.family == REBEL:
            return self.pad()
        # The tokenizer's EOS also serves as a pad after another end-of-turn token.
        if self._pad is not None and self.eos is None and self._tokenizer is not None:
            rows, decoder = unpadded(*lists["chosen"], self._pad), decoder_for(self._tokenizer)
            ends = [id for at in range(len(rows.starts)) for id in rows.row(at)[-2:].tolist()]
            if decoder.delimiters[0] == self._pad and set(decoder.added_ids).isdisjoint(ends):
                self.eos = self._pad
        self._is_settled = True
        return self._pad

    def parts(self, piece: Piece) -> Parts:
        pad = self.pad(piece)
        parts = {
            part: unpadded(*self.table.lists(piece, column), pad, self.eos)
            for part, column in self.layout.tokens.items()
        }
        bounds = {part: self._unmasked(piece, part, parts[part]) for part in self.layout.labels}
        if self.layout.shares_prompt:
            shared = shared_lengths(parts["chosen"], parts["rejected"])
            bounds = {part: (rows.starts + shared, rows.stops) for part, rows in parts.items()}
        for part, (starts, stops) in bounds.items():
            prompt = parts[part]._replace(stops=starts, pads_inside=np.zeros_like(starts))
            parts["prompt" if part == "chosen" else "rejected prompt"] = prompt
            parts[part] = parts[part]._replace(starts=starts, stops=stops)
        if "prompt" not in parts:
            parts["prompt"] = unpadded(np.empty(0, np.int64), np.zeros(len(piece.columns) + 1, np.int64), None)
        return parts

    def _unmasked(self, piece: Piece, part: str, whole: Rows) -> tuple[Ints, Ints]:
        """The last stretch of each row that has labels. Earlier ones are turns of the prompt."""
        labels = unpadded(*self.table.lists(piece, self.layout.labels[part]), MASKED)
        if len(unequal := np.flatnonzero(np.diff(labels.offsets) != np.diff(whole.offsets))):
            problem = f"is not as long as {self.layout.tokens[part]} in row {self.table.row_in_file(piece, unequal[0])}"
            raise self.table.refuse(self.layout.labels[part], problem, piece.path)
        masked = np.append(-1, np.flatnonzero(labels.values == MASKED))
        starts = np.maximum(labels.starts, masked[np.searchsorted(masked, labels.stops) - 1] + 1)
        first, last = (
            np.clip(np.where(labels.lengths > 0, end, whole.stops), whole.starts, whole.stops)
            for end in (starts, labels.stops)
        )
        return first, last

    def tokens(self, row: int) -> Mapping[str, Ints]:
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
