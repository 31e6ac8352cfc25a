"""Turns documents into blocks of tokens."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenreel import _progress
from tokenreel._arguments import Tokens
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput, WrongType
from tokenreel._ingest.readers import Document
from tokenreel._tokenizer import TokenizerLike, decoder_for

_BATCH_CHARACTERS = 1 << 20
_COPIED_AT_ONCE = 1 << 22


class Block(NamedTuple):
    """Tokens, and the sizes of documents. Over a corpus the two add up alike; within a block they need not."""

    tokens: Tokens
    sizes: NDArray[np.int64]


class Encoder:
    def __init__(
        self,
        tokenizer: TokenizerLike | None,
        eos: int | None,
        *,
        needs_eos: bool = True,
        adds_special_tokens: bool = False,
    ) -> None:
        self._tokenizer, self._eos, self._needs_eos, self._adds_special_tokens = (
            tokenizer,
            eos,
            needs_eos,
            adds_special_tokens,
        )

    @property
    def vocabulary_size(self) -> int:
        return len(decoder_for(self._tokenizer).vocabulary)

    @cached_property
    def _encode(self) -> Callable[[list[str]], list[Any]]:
        if self._tokenizer is None:
            raise WrongType("text needs a tokenizer: a hub name, a tokenizer.json or a tokenizer object")
        if self._eos is None and self._needs_eos:
            raise WrongType("the tokenizer does not say which id is EOS. Give eos=")
        return decoder_for(self._tokenizer).batch_encoder(self._adds_special_tokens)

    def blocks(self, documents: Iterable[Document]) -> Iterator[Block]:
        """Each batch is tokenized on all cores. With two under way, none idles while a third is read or written."""
        with ThreadPoolExecutor(2) as pool:
            pending = []
            for batch in _batches(documents):
                pending.append(pool.submit(self._encode if isinstance(batch[0], str) else list, batch))
                if len(pending) > 2:
                    yield self._block(pending.pop(0).result())
            yield from (self._block(future.result()) for future in pending)

    def _block(self, encoded: list[Any]) -> Block:
        arrays: list[NDArray[Any]]
        if isinstance(encoded[0], list):
            try:
                arrays, eos = [np.array(ids, np.int64) for ids in encoded], None
            except OverflowError as error:
                raise InvalidInput(f"the column holds a number that is no token id: {error}") from error
        elif hasattr(encoded[0], "ids_dlpack"):
            arrays, eos = [np.from_dlpack(each.ids_dlpack) for each in encoded], self._eos
        else:
            arrays, eos = [np.array(each.ids, np.uint32) for each in encoded], self._eos
        tokens, sizes = np.concatenate(arrays), np.array([len(array) for array in arrays], np.int64)
        return Block(tokens, sizes) if eos is None else Block(np.insert(tokens, np.cumsum(sizes), eos), sizes + 1)


def _batches(documents: Iterable[Document]) -> Iterator[list[Any]]:
    for _, alike in groupby(documents, key=type):
        batch, size = [], 0
        for document in alike:
            batch.append(document)
            size += len(document) + 64
            if size >= _BATCH_CHARACTERS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def copied_blocks(corpus: Corpus, *, needs_documents: bool) -> Iterator[Block]:
    no_sizes, job = np.empty(0, np.int64), f"Copying {corpus.name}"
    corpus._announce_pass("copying")
    if needs_documents:
        documents = corpus._require_documents()
        for first in range(0, documents.count, _COPIED_AT_ONCE):
            yield Block(corpus.tokens(0, 0), documents.sizes(first, min(documents.count, first + _COPIED_AT_ONCE)))
    for start in range(0, corpus.num_tokens, _COPIED_AT_ONCE):
        _progress.report(job, start / corpus.num_tokens)
        yield Block(corpus.tokens(start, min(corpus.num_tokens, start + _COPIED_AT_ONCE)), no_sizes)
    _progress.report(job, 1)
