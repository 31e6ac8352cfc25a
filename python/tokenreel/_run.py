"""A run: an order, its sources and a step clock."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike

from tokenreel import _core
from tokenreel._arguments import Indices, PathLike, Tokens, absolute_path, flag, integer_dtype, positions
from tokenreel._clock import Clock
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput, WrongType, file_errors
from tokenreel._sample import Batch, Sample, from_either_end
from tokenreel._tokenizer import Decoder, TokenizerLike, decoder_for

# Given a folder (None for where the trainer looks) and whether to overwrite, gives what it wrote.
CacheWriter: TypeAlias = Callable[[Path | None, bool], list[Path]]

_LOCATED_AT_ONCE = 1024


class Run:
    """Every sample of a training run, in order. Get one from a recipe such as `neox`, or from `load_run`."""

    # Set by the recipe's decorator: its name, its arguments, and how to make this run again.
    _trainer: str
    _settings: dict[str, Any]
    _remake: tuple[Any, ...]

    def __init__(
        self,
        order: _core.Order,
        corpora: Sequence[Corpus],
        width: int,
        clock: Clock,
        *,
        tokenizer: TokenizerLike | None,
        cache_writer: CacheWriter | None = None,
    ) -> None:
        self._order, self._corpora, self._width, self._clock = order, corpora, width, clock
        self._tokenizer, self._cache_writer = tokenizer, cache_writer
        self._reader = _core.Reader(order, [corpus._tokens for corpus in corpora], width)
        self._dtype = np.result_type(*{corpus.dtype for corpus in corpora})
        self._sources = MappingProxyType({corpus.name: corpus for corpus in corpora})

    @property
    def num_steps(self) -> int:
        return self._clock.num_steps

    @property
    def sources(self) -> Mapping[str, Corpus]:
        """The corpora, by the names that spans give."""
        return self._sources

    def __len__(self) -> int:
        return self._clock.num_samples

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> list[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | list[Sample]:
        if isinstance(index, slice):
            return self._samples(range(len(self))[index])
        index = from_either_end("sample", index, len(self))
        return Sample(self, index, self._reader.locate(np.array([index], np.uint64)))

    def __iter__(self) -> Iterator[Sample]:
        return self._iterate(range(len(self)))

    def step(self, step: int) -> Batch:
        """The samples of one step. Steps count from 1, as trainers log them."""
        return Batch(self, int(step), self._positions(self._clock.samples_of(step)))

    def tokens(self, indices: Indices, dtype: DTypeLike | None = None) -> Tokens:
        """A row for each of the samples at `indices`, in the corpus's dtype unless another is given."""
        chosen, numbers = self._dtype if dtype is None else integer_dtype(dtype), self._positions(indices)
        self._check_room(len(numbers), chosen.itemsize)
        return self._gather(self._reader.locate(numbers), len(numbers), chosen)

    def texts(self, indices: Indices, tokenizer: TokenizerLike | None = None) -> list[str]:
        """The samples at `indices` decoded, special tokens included. The default is the run's tokenizer."""
        decoder, numbers = self._decoder(tokenizer), self._positions(indices)
        self._check_room(len(numbers), 4)
        rows = self._reader.locate(numbers)
        if decoder.table is not None:
            return decoder.table.decode_rows(rows)
        return [decoder.decode(row) for row in self._gather(rows, len(numbers), None)]

    def select(self, policy: Callable[..., Indices], /, *args: Any, **kwargs: Any) -> list[Sample]:
        """The samples whose numbers `policy(*args, **kwargs)` returns. See `tokenreel.policies`."""
        if not callable(policy):
            raise WrongType(f"policy is {policy!r}; expected a function that returns sample numbers")
        return self._samples(policy(*args, **kwargs))

    def write_cache(self, folder: PathLike | None = None, *, overwrite: bool = False) -> list[Path]:
        """Writes the trainer's own index files, so that it need not build them, and gives their paths.

        Without `folder` they go where the trainer looks. A file that exists with other contents
        is an error, unless `overwrite` is set.
        """
        if self._cache_writer is None:
            raise InvalidInput(f"this {self._trainer} run has no index files that its trainer would load")
        with file_errors():
            return self._cache_writer(
                None if folder is None else absolute_path("folder", folder), flag("overwrite", overwrite)
            )

    def _positions(self, indices: Indices) -> np.ndarray[Any, np.dtype[np.uint64]]:
        return positions("sample", indices, len(self))

    def _samples(self, indices: Indices) -> list[Sample]:
        numbers = self._positions(indices)
        rows = self._reader.locate(numbers)
        return [Sample(self, index, rows.only(row)) for row, index in enumerate(numbers.tolist())]

    def _iterate(self, indices: Indices) -> Iterator[Sample]:
        numbers = indices if isinstance(indices, range) else self._positions(indices)
        for start in range(0, len(numbers), _LOCATED_AT_ONCE):
            some = numbers[start : start + _LOCATED_AT_ONCE]
            try:
                samples: Iterator[Sample] = iter(self._samples(some))
            except InvalidInput:
                # Those before the one that cannot be read are still due.
                samples = (self[index] for index in some)
            yield from samples

    def _check_room(self, count: int, token_bytes: int) -> None:
        _core.check_memory(f"Reading {count} samples at once", count * self._width * token_bytes)

    def _gather(self, rows: _core.Rows, count: int, dtype: np.dtype[Any] | None) -> Tokens:
        dtype = self._dtype if dtype is None else dtype
        self._check_room(count, dtype.itemsize)
        output: Tokens = np.empty((count, self._width), dtype)
        rows.gather(dtype.name, output.reshape(-1).view(np.uint8))
        return output

    def _decoder(self, tokenizer: TokenizerLike | None) -> Decoder:
        chosen = self._tokenizer if tokenizer is None else tokenizer
        if chosen is None:
            raise WrongType("this run has no tokenizer. Give one: a hub name, a tokenizer.json or a tokenizer object")
        return decoder_for(chosen)

    def _is_trained(self, sample: Sample) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return self._remake

    def __repr__(self) -> str:
        return f"<Run {self._trainer}: {self.num_steps:,} steps, {len(self):,} samples of {self._width:,} tokens>"
