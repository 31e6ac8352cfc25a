"""Samples as TokenSmith gives them: an array for each document, and rows of the sample index."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tokenreel import _core
from tokenreel._arguments import Indices, Tokens, choice, position, positions
from tokenreel._corpus import Corpus
from tokenreel._edits import transaction
from tokenreel._edits.guards import check_editable
from tokenreel._edits.placing import MODES, Claims, Files, shuffled_in
from tokenreel._errors import InvalidInput, file_errors
from tokenreel._search.queries import as_ids

Pieces: TypeAlias = list[Tokens]
Details: TypeAlias = dict[str, int]


class PackedDataset:
    """Stands in for TokenSmith's `WriteableMMapIndexedDataset`. Every array that it gives is a copy."""

    def __init__(
        self,
        corpus: Corpus,
        order: _core.Order,
        paths: Sequence[Path],
        steps: int,
        batch_size: int,
        seq_len: int,
        extra_tokens: int,
    ) -> None:
        self.num_samples, self._batch_size = steps * batch_size, batch_size
        self.num_documents = corpus.num_documents
        self.train_seq_len = seq_len
        self.add_extra_token_to_seq = extra_tokens
        self.corpus_dtype = corpus.dtype.type
        self._corpus, self._order = corpus, order
        self._document_index, self._sample_index, self._shuffle_index = (np.load(path, mmap_mode="r") for path in paths)

    def get_example_by_id(self, example_loc: int, return_doc_details: bool = False) -> Pieces | tuple[Pieces, Details]:
        example = self._examples([example_loc])[0]
        return example if return_doc_details else example[0]

    def get_corpus_document_by_id(self, doc_index: int) -> Tokens:
        """A document, by its id in the corpus."""
        return self._corpus.document(doc_index).copy()

    def get_train_document_by_id(self, doc_index: int) -> Tokens:
        """A document, by its position in the shuffled order."""
        place = position("document", doc_index, len(self._document_index))
        return self.get_corpus_document_by_id(self._document_index[place])

    def inject_example_into_corpus(
        self,
        injection_loc: int,
        injection_data: Indices,
        injection_type: str,
        rng: np.random.Generator,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """Plants ids in a sample, as an edit that `tokenreel.undo` takes back."""
        return self._inject(injection_loc, injection_data, injection_type, rng, dry_run, None)[0]

    def close(self) -> None:
        """There is nothing to close: no file is held open, and maps end with their last use."""

    def _inject(
        self, sample: int, data: Indices, kind: str, generator: np.random.Generator, is_dry: bool, text: str | None
    ) -> tuple[dict[str, Any], Tokens]:
        """TokenSmith's details, and the sample afterwards."""
        ((spans, row),), mode = self._spans([sample]), choice("injection_type", kind, MODES)
        pieces = [self._corpus.tokens(*span) for span in spans]
        ids = written = np.array(as_ids("the injection", data, self._corpus.dtype), self._corpus.dtype)
        if len(ids) > (width := sum(map(len, pieces))):
            raise InvalidInput(f"the injection has {len(ids)} tokens, and is longer than the sample's {width}")
        details: dict[str, Any] = {}
        offset = 0
        if mode == "seq_shuffle":
            written, offset, piece, dropped, was_adjusted = shuffled_in(pieces, ids, generator)
            details |= {"check_used": 1} if was_adjusted else {}
            details |= {"pt_injection_pos": piece, "pt_window_offset": dropped, "pt_injection_len": len(ids)}
            details["orig_doc_seq_sizes"] = list(map(len, pieces))
        after, writes = (
            np.append(written, np.concatenate(pieces)[len(written) :]),
            Files(self._corpus).writes(spans, 0, written),
        )
        if Claims().claim(writes, 0) is not None:
            raise InvalidInput(f"sample {sample} reads some stored tokens twice, so an injection would overlap itself")
        if is_dry:
            return details | {"injection_data": after} | row, after
        with file_errors():
            check_editable(part.path for part in self._corpus._parts)
        step = int(sample) // self._batch_size + 1 if sample < self.num_samples else None
        record = {"step": step, "sample": int(sample), "offset": offset, "mode": mode, "text": text, "tokens": ids}
        transaction.apply([(record, writes)])
        return details | row, after

    def _examples(self, indices: Indices) -> list[tuple[Pieces, Details]]:
        return [([self._corpus.tokens(*span).copy() for span in spans], row) for spans, row in self._spans(indices)]

    def _spans(self, indices: Indices) -> list[tuple[list[tuple[int, int]], Details]]:
        samples = positions("sample", indices, self._order.count)
        windows = self._shuffle_index[samples]
        # Only the last window can be one that the trainer fails to read, and replaces.
        if self._order.count - 1 in windows:
            windows = self._order.window_numbers(samples)
        return [self._window(window) for window in windows.tolist()]

    def _window(self, window: int) -> tuple[list[tuple[int, int]], Details]:
        (first, first_offset), (last, last_offset) = self._sample_index[window : window + 2].tolist()
        documents, spans = self._corpus._require_documents(), []
        room = self.train_seq_len + self.add_extra_token_to_seq
        for place, id in enumerate(self._document_index[first : last + 1].tolist(), first):
            start, stop = documents.span(id, id + 1)
            if place == last:
                stop = min(start + last_offset + self.add_extra_token_to_seq, self._corpus.num_tokens)
            if place == first:
                start += first_offset
            if room or stop == start:
                spans.append((start, min(stop, start + room)))
                room -= spans[-1][1] - start
        return spans, {"doc_index_f": first, "doc_index_l": last, "offset_f": first_offset, "offset_l": last_offset}
