"""Samples as TokenSmith gives them: an array for each document, and rows of the sample index."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tokenreel import _core
from tokenreel._arguments import Indices, Tokens, position, positions
from tokenreel._corpus import Corpus

Pieces: TypeAlias = list[Tokens]
Details: TypeAlias = dict[str, int]


class PackedDataset:
    """Stands in for TokenSmith's `WriteableMMapIndexedDataset`. Every array that it gives is a copy."""

    def __init__(
        self,
        corpus: Corpus,
        order: _core.Order,
        paths: Sequence[Path],
        num_samples: int,
        seq_len: int,
        extra_tokens: int,
    ) -> None:
        self.num_samples = num_samples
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

    def close(self) -> None:
        """There is nothing to close: no file is held open, and maps end with their last use."""

    def _examples(self, indices: Indices) -> list[tuple[Pieces, Details]]:
        samples = positions("sample", indices, self._order.count)
        windows = self._shuffle_index[samples]
        # Only the last window can be one that the trainer fails to read, and replaces.
        if self._order.count - 1 in windows:
            windows = self._order.window_numbers(samples)
        return [self._example(window) for window in windows.tolist()]

    def _example(self, window: int) -> tuple[Pieces, Details]:
        (first, first_offset), (last, last_offset) = self._sample_index[window : window + 2].tolist()
        documents, pieces = self._corpus._require_documents(), []
        room = self.train_seq_len + self.add_extra_token_to_seq
        for place, id in enumerate(self._document_index[first : last + 1].tolist(), first):
            start, stop = documents.span(id, id + 1)
            if place == last:
                stop = min(start + last_offset + self.add_extra_token_to_seq, self._corpus.num_tokens)
            if place == first:
                start += first_offset
            if room or stop == start:
                pieces.append(self._corpus.tokens(start, min(stop, start + room)).copy())
                room -= len(pieces[-1])
        return pieces, {"doc_index_f": first, "doc_index_l": last, "offset_f": first_offset, "offset_l": last_offset}
