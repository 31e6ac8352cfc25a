"""TokenSmith's `export` handler. A row has the sample's `index`, its `content` and perhaps its details."""

import csv
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tokenreel._arguments import Indices, PathLike, absolute_path, choice, positions, whole_number
from tokenreel._errors import InvalidInput
from tokenreel._output import staged
from tokenreel._tokenizer import TokenizerLike
from tokenreel._tokensmith.dataset import PackedDataset
from tokenreel._tokensmith.reading import SampleHandler

_DETAILS = ("doc_index_f", "doc_index_l", "offset_f", "offset_l")
_CHUNK = 1000


class ExportHandler:
    def __init__(self, dataset: PackedDataset) -> None:
        self._count, self._samples = dataset._order.count, SampleHandler(dataset)

    def export_sequences(
        self,
        sequence_indices: Indices,
        output_path: PathLike,
        format_type: str = "jsonl",
        return_detokenized: bool = True,
        tokenizer: TokenizerLike | None = None,
        include_doc_details: bool = False,
    ) -> None:
        indices = positions("sample", sequence_indices, self._count).tolist()
        self._write(indices, output_path, format_type, return_detokenized, tokenizer, include_doc_details)

    def export_batches(
        self,
        batch_ids: Indices,
        batch_size: int,
        output_path: PathLike,
        format_type: str = "jsonl",
        return_detokenized: bool = True,
        tokenizer: TokenizerLike | None = None,
        include_doc_details: bool = False,
        flatten_batches: bool = False,
    ) -> None:
        """Unless they are flattened, each row also has its `batch_id`."""
        size = whole_number("batch_size", batch_size, 1)
        ids = positions("batch", batch_ids, self._count // size).tolist()
        indices = [index for id in ids for index in range(id * size, (id + 1) * size)]
        output = output_path, format_type, return_detokenized, tokenizer, include_doc_details
        self._write(indices, *output, batch_size=None if flatten_batches else size)

    def export_batch_range(self, start_batch: int, end_batch: int, *args: Any, **kwargs: Any) -> None:
        """Takes the further arguments of `export_batches`."""
        self.export_batches(_span(start_batch, end_batch), *args, **kwargs)

    def export_sequence_range(self, start_idx: int, end_idx: int, *args: Any, **kwargs: Any) -> None:
        """Takes the further arguments of `export_sequences`."""
        self.export_dataset_range(start_idx, end_idx, *args, **kwargs)

    def export_entire_dataset(self, *args: Any, **kwargs: Any) -> None:
        """Takes the further arguments of `export_dataset_range`."""
        self.export_dataset_range(0, self._count, *args, **kwargs)

    def export_dataset_range(
        self,
        start_idx: int,
        end_idx: int,
        output_path: PathLike,
        format_type: str = "jsonl",
        return_detokenized: bool = True,
        tokenizer: TokenizerLike | None = None,
        include_doc_details: bool = False,
        chunk_size: int = _CHUNK,
    ) -> None:
        indices = _span(start_idx, end_idx)
        positions("sample", indices[-1:], self._count)
        output = output_path, format_type, return_detokenized, tokenizer, include_doc_details
        self._write(indices, *output, chunk_size=whole_number("chunk_size", chunk_size, 1))

    def _write(
        self,
        indices: Sequence[int],
        path: PathLike,
        format_type: str,
        as_text: bool,
        tokenizer: TokenizerLike | None,
        has_details: bool,
        *,
        batch_size: int | None = None,
        chunk_size: int = _CHUNK,
    ) -> None:
        def rows() -> Iterator[dict[str, Any]]:
            for start in range(0, len(indices), chunk_size):
                some = indices[start : start + chunk_size]
                for index, (content, details) in zip(
                    some, self._samples.get_samples_by_indices(some, True, as_text, tokenizer), strict=True
                ):
                    row = {"index": index, "content": content if as_text else np.concatenate(content).tolist()}
                    row |= {} if batch_size is None else {"batch_id": index // batch_size}
                    yield row | ({} if not has_details else details if is_csv else {"doc_details": details})

        is_csv = choice("format_type", format_type, ("jsonl", "csv")) == "csv"
        # TokenSmith replaces its output, and scripts count on that.
        with (
            staged([absolute_path("output_path", path)], True) as (hidden,),
            hidden.open("w", encoding="utf-8", newline="") as file,
        ):
            if is_csv:
                writer = csv.DictWriter(
                    file, ["index", "content", *["batch_id"] * (batch_size is not None), *_DETAILS * bool(has_details)]
                )
                writer.writeheader()
                writer.writerows(rows())
            else:
                file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows())


def _span(start: int, end: int) -> range:
    if not (numbers := range(whole_number("the start", start), whole_number("the end", end))):
        raise InvalidInput(f"the start, {start}, must be less than the end, {end}")
    return numbers
