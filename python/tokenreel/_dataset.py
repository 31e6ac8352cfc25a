"""A run as a map-style dataset. torch needs no more of one than these methods."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tokenreel._sample import Sample, from_either_end

if TYPE_CHECKING:
    from tokenreel._run import Run

Item: TypeAlias = dict[str, NDArray[np.int64]]


class Dataset:
    """See `Run.dataset`."""

    def __init__(self, run: "Run", has_documents: bool) -> None:
        self._run, self._has_documents = run, has_documents

    def __len__(self) -> int:
        return len(self._run)

    def __getitem__(self, index: int) -> Item:
        return self.__getitems__([from_either_end("sample", index, len(self))])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        items: list[Item] = [{"input_ids": row} for row in self._run.tokens(indices, np.int64)]
        if self._has_documents:
            for item, sample in zip(items, self._run._samples(indices), strict=True):
                item.update(self._documents(sample))
        return items

    def _documents(self, sample: Sample) -> Item:
        """Padding has position 0 and document -1."""
        lengths = np.array([span.stop - span.start for span in sample._pieces(self._run._tokenizer, is_strict=True)])
        documents = np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)
        positions = np.arange(len(documents), dtype=np.int64) - (np.cumsum(lengths) - lengths)[documents]
        padding = (0, self._run._width - len(documents))
        return {
            "position_ids": np.pad(positions, padding),
            "document_ids": np.pad(documents, padding, constant_values=-1),
        }
