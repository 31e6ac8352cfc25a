"""TokenSmith's `sample` and `inspect` handlers.

A result is a sample's arrays, or its text with `return_detokenized`; with `return_doc_details`
it is a pair of that and the sample's rows in the sample index.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tokenreel._arguments import Indices, positions, whole_number
from tokenreel._errors import InvalidInput, WrongType
from tokenreel._tokenizer import TokenizerLike, decoder_for
from tokenreel._tokensmith.dataset import PackedDataset


class SampleHandler:
    def __init__(self, dataset: PackedDataset) -> None:
        self._dataset = dataset

    def get_samples_by_indices(
        self,
        indices: Indices,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: TokenizerLike | None = None,
    ) -> list[Any]:
        decode = own_decode(tokenizer) if return_detokenized else None
        results = []
        for pieces, details in self._dataset._examples(indices):
            sample = decode(np.concatenate(pieces).tolist()) if decode else pieces
            results.append((sample, details) if return_doc_details else sample)
        return results

    def get_batches_by_ids(
        self,
        batch_ids: Indices,
        batch_size: int,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: TokenizerLike | None = None,
    ) -> list[list[Any]]:
        """Batch `b` is samples `b * batch_size` up to the next batch's first, counted from 0."""
        size = whole_number("batch_size", batch_size, 1)
        ids = positions("batch", batch_ids, self._dataset._order.count // size).tolist()
        output = return_doc_details, return_detokenized, tokenizer
        return [self.get_samples_by_indices(range(id * size, (id + 1) * size), *output) for id in ids]

    def get_samples_by_policy(
        self,
        policy_fn: Callable[..., Indices],
        *policy_args: Any,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: TokenizerLike | None = None,
        **policy_kwargs: Any,
    ) -> list[Any]:
        indices = _call(policy_fn, policy_args, policy_kwargs)
        return self.get_samples_by_indices(indices, return_doc_details, return_detokenized, tokenizer)

    def get_batches_by_policy(
        self,
        policy_fn: Callable[..., Indices],
        batch_size: int,
        *policy_args: Any,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: TokenizerLike | None = None,
        **policy_kwargs: Any,
    ) -> list[list[Any]]:
        ids = _call(policy_fn, policy_args, policy_kwargs)
        return self.get_batches_by_ids(ids, batch_size, return_doc_details, return_detokenized, tokenizer)


class InspectHandler:
    def __init__(self, dataset: PackedDataset) -> None:
        self._samples = SampleHandler(dataset)

    def inspect_sample_by_id(
        self,
        sample_id: int,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: TokenizerLike | None = None,
    ) -> Any:
        return self._samples.get_samples_by_indices([sample_id], return_doc_details, return_detokenized, tokenizer)[0]

    def inspect_sample_by_batch(
        self,
        batch_id: int,
        batch_size: int,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: TokenizerLike | None = None,
    ) -> list[Any]:
        output = return_doc_details, return_detokenized, tokenizer
        return self._samples.get_batches_by_ids([batch_id], batch_size, *output)[0]


def _call(policy: Callable[..., Indices], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Indices:
    if not callable(policy):
        raise WrongType(f"policy_fn is {policy!r}; expected a function that returns a list of numbers")
    return policy(*args, **kwargs)


def own_decode(tokenizer: TokenizerLike | None) -> Callable[[list[int]], str]:
    if tokenizer is None:
        raise InvalidInput("return_detokenized needs a tokenizer")
    # transformers keeps special tokens by default, and tidies spaces in its own way.
    if hasattr(tokenizer, "decode") and not type(tokenizer).__module__.startswith("tokenizers"):
        decode: Callable[[list[int]], str] = tokenizer.decode
        return decode
    return decoder_for(tokenizer).own_decode
