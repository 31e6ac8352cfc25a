"""A run: an order, its sources and a step clock."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from types import MappingProxyType
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokenreel import _core
from tokenreel._arguments import Indices, PathLike, Tokens, absolute_path, flag, integer_dtype, position, positions
from tokenreel._clock import Clock
from tokenreel._cluster import require_cluster, task_environment
from tokenreel._corpus import Corpus
from tokenreel._dataset import Dataset
from tokenreel._edits.edit import Edit
from tokenreel._edits.planning import plan, requests_of
from tokenreel._errors import InvalidInput, TokenreelError, WrongType, file_errors, warn
from tokenreel._export import export
from tokenreel._leg import Leg, write_all
from tokenreel._sample import Batch, Sample, from_either_end
from tokenreel._search.in_run import find_in_run
from tokenreel._search.queries import DEFAULT_LIMIT, Query
from tokenreel._search.results import Found, Sighting
from tokenreel._tokenizer import Decoder, TokenizerLike, decoder_for

_LOCATED_AT_ONCE = 1024
_RAY_BLOCK_TOKENS = 1 << 24
_MOST_RAY_BLOCKS = 100_000


class Run:
    """Every sample of a training run, in order. Get one from a recipe such as `neox`, or from `load_run`."""

    def __init__(self, legs: Sequence[Leg], settings: dict[str, Any], *, log_interval: int | None = None) -> None:
        """`legs` follow each other. `settings` are a run file that makes this run again."""
        self._legs, self._settings, self._log_interval = legs, settings, log_interval
        self._trainer, self._tokenizer = settings["trainer"], settings.get("tokenizer")
        self._is_tokenizer_a_guess = False
        self._corpora = [corpus for leg in legs for corpus in leg.corpora]
        if self._tokenizer is None:
            self._tokenizer = next((corpus._tokenizer for corpus in self._corpora if corpus._tokenizer), None)
        self._clock = Clock([stretch for leg in legs for stretch in leg.clock.stretches])
        self._width, self._seq_len = legs[0].width, legs[0].seq_len
        earlier = accumulate((len(leg.corpora) for leg in legs), initial=0)
        links = [
            (leg.order.renumbered(count), 0, leg.clock.num_samples) for leg, count in zip(legs, earlier, strict=False)
        ]
        self._order = legs[0].order if len(legs) == 1 else _core.Order.chain(links)
        tokens = [corpus._tokens for corpus in self._corpora]
        self._reader = _core.Reader(self._order, tokens, self._width, legs[0].zeroed_id)
        self._dtype = np.result_type(*{corpus.dtype for corpus in self._corpora})
        self._is_remote = any(corpus._is_remote for corpus in self._corpora)
        self._sources = {corpus.name: corpus for corpus in self._corpora}

    @property
    def num_steps(self) -> int:
        return self._clock.num_steps

    @property
    def sources(self) -> Mapping[str, Corpus]:
        """The corpora, by what spans give as `source`: a path, or in a schedule a name."""
        return MappingProxyType(self._sources)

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

    def step(self, step: int, *, rank: int | None = None) -> Batch:
        """The samples of one step, or those that one data-parallel `rank` got. Steps count from 1."""
        indices = self._positions(self._clock.samples_of(step))
        return Batch(self, int(step), indices if rank is None else indices[self._clock.places_of(step, rank)])

    def dataset(self, *, documents: bool = False) -> Dataset:
        """The samples as a map-style dataset for a torch DataLoader: dicts with int64 `input_ids`.

        `documents` adds `position_ids` and `document_ids`, for attention within packed documents.
        """
        # Once, rather than in every worker.
        self._order.build()
        return Dataset(self, flag("documents", documents))

    def to_ray(self) -> Any:
        """The samples as a lazy Ray Dataset with `step`, `sample` and `tokens`. Ray need not keep their order."""
        require_cluster()
        import ray.data

        self._order.build()
        size = max(1, _RAY_BLOCK_TOKENS // self._width)
        numbers = ray.data.range(len(self), override_num_blocks=min(-(-len(self) // size), _MOST_RAY_BLOCKS))
        return numbers.map_batches(self._ray_rows, batch_size=size, runtime_env=task_environment())

    def _ray_rows(self, batch: Mapping[str, NDArray[np.int64]]) -> dict[str, NDArray[Any]]:
        samples = self._positions(batch["id"])
        return {"step": self._clock.steps_of(samples), "sample": batch["id"], "tokens": self.tokens(samples)}

    def tokens(self, indices: Indices, dtype: DTypeLike | None = None) -> Tokens:
        """A row for each of the samples at `indices`, in the corpus's dtype unless another is given."""
        chosen, numbers = self._dtype if dtype is None else integer_dtype(dtype), self._positions(indices)
        return self._gather(numbers, len(numbers), chosen)

    def texts(self, indices: Indices, tokenizer: TokenizerLike | None = None) -> list[str]:
        """The samples at `indices` decoded, special tokens included. The default is the run's tokenizer."""
        decoder, numbers = self._decoder(tokenizer), self._positions(indices)
        self._check_room(len(numbers), 4)
        if decoder.table is not None:
            return decoder.table.decode_rows(self._reader, numbers)
        return [decoder.decode(row) for row in self._gather(numbers, len(numbers), None)]

    def select(self, policy: Callable[..., Indices], /, *args: Any, **kwargs: Any) -> list[Sample]:
        """The samples whose numbers `policy(*args, **kwargs)` returns. See `tokenreel.policies`."""
        if not callable(policy):
            raise WrongType(f"policy is {policy!r}; expected a function that returns sample numbers")
        return self._samples(policy(*args, **kwargs))

    def find(
        self, query: Query, tokenizer: TokenizerLike | None = None, *, limit: int | None = DEFAULT_LIMIT
    ) -> Found[Sighting]:
        """Where the model saw some text or ids, in step order, and which stored matches it did not see.

        Text is tried with and without a leading space. See docs/find.md.
        """
        return self.find_many([query], tokenizer, limit=limit)[0]

    def find_many(
        self, queries: Iterable[Query], tokenizer: TokenizerLike | None = None, *, limit: int | None = DEFAULT_LIMIT
    ) -> list[Found[Sighting]]:
        """`find` for each of `queries`, in one pass."""
        return find_in_run(self, queries, tokenizer, limit)

    def steps_of(self, document: int, source: str | None = None) -> list[int]:
        """The steps that trained on any token of a document. `source` is needed if there are several."""
        samples = self._samples_with_document(document, source)
        return list(np.unique(self._clock.steps_of(samples[self._are_trained(samples)])).tolist())

    def inject(
        self,
        *,
        samples: Mapping[int, Query] | None = None,
        steps: Mapping[int, Query] | range | str | None = None,
        text: Query | None = None,
        copies: int | None = None,
        tokenizer: TokenizerLike | None = None,
        mode: str = "seq_start",
        seed: int = 0,
    ) -> Edit:
        """Plans to plant text or ids in some `samples`, in some `steps`, or as `copies` of `text` in a range of steps.

        Nothing is written until the plan's `apply`. See docs/editing.md.
        """
        return plan(self, requests_of(samples, steps, text, copies, mode), tokenizer, seed)

    def export(
        self,
        path: PathLike,
        *,
        steps: Iterable[int] | None = None,
        samples: Indices | None = None,
        tokenizer: TokenizerLike | None = None,
        format: str | None = None,
        columns: Sequence[str] | None = None,
        spreadsheet: bool = False,
        overwrite: bool = False,
    ) -> Path:
        """Writes some `steps` or `samples`, or the whole run, as .jsonl, .csv, .parquet, .bin or .npy.

        `columns` picks among `tokens` and `text`. See docs/ingest-and-export.md.
        """
        target, switches = absolute_path("path", path), (flag("spreadsheet", spreadsheet), flag("overwrite", overwrite))
        export(self, target, steps, samples, tokenizer, format, columns, *switches)
        return target

    def write_cache(self, folder: PathLike | None = None, *, overwrite: bool = False) -> list[Path]:
        """Writes the trainer's own index files, so that it need not build them, and gives their paths.

        Without `folder` they go where the trainer looks. A file that exists with other contents
        is an error, unless `overwrite` is set.
        """
        chosen, overwrite = None if folder is None else absolute_path("folder", folder), flag("overwrite", overwrite)
        if not (indices := [files for leg in self._legs for files in leg.index_files if files.is_loaded]):
            raise InvalidInput(f"this {self._trainer} run has no index files that its trainer would load")
        if chosen is None and self._is_remote:
            raise WrongType("this run's data is remote, so its index files cannot go beside it. Give a folder")
        with file_errors():
            return write_all(indices, chosen, overwrite)

    def _positions(self, indices: Indices) -> NDArray[np.uint64]:
        return positions("sample", indices, len(self))

    def _samples(self, indices: Indices) -> list[Sample]:
        numbers = self._positions(indices)
        rows = self._reader.locate(numbers)
        samples = [Sample(self, index, rows.only(row)) for row, index in enumerate(numbers.tolist())]
        # One by one, each would wait for a round trip.
        if self._is_remote:
            for sample, tokens in zip(samples, self._gather(rows, len(samples), None), strict=True):
                sample.tokens = tokens
        return samples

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

    def _gather(self, samples: NDArray[np.uint64] | _core.Rows, count: int, dtype: np.dtype[Any] | None) -> Tokens:
        dtype = self._dtype if dtype is None else dtype
        self._check_room(count, dtype.itemsize)
        output: Tokens = np.empty((count, self._width), dtype)
        self._reader.gather(samples, dtype.name, output.reshape(-1).view(np.uint8))
        return output

    def _decoder(self, tokenizer: TokenizerLike | None) -> Decoder:
        chosen = self._tokenizer if tokenizer is None else tokenizer
        if chosen is None:
            raise WrongType("this run has no tokenizer. Give one: a hub name, a tokenizer.json or a tokenizer object")
        return decoder_for(chosen)

    def _are_trained(self, samples: NDArray[np.uint64]) -> NDArray[np.bool_]:
        are_trained, first_step = np.ones(len(samples), bool), 1
        for leg in self._legs:
            own = range(first_step, first_step := first_step + leg.clock.num_steps)
            if not leg.untrained_steps and not leg.masks:
                continue
            steps = self._clock.steps_of(samples)
            is_own = (own.start <= steps) & (steps < own.stop)
            for skipped in filter(None, leg.untrained_steps):
                low, high = sorted((skipped[0], skipped[-1]))
                are_trained &= ~(is_own & (low <= steps) & (steps <= high) & ((steps - low) % skipped.step == 0))
            if leg.masks:
                rows = np.flatnonzero(is_own & are_trained)
                are_trained[rows] = [not leg.masks(tokens) for tokens in self._gather(samples[rows], len(rows), None)]
        return are_trained

    def _by_repetition(self, indices: Indices) -> tuple[NDArray[np.uint64], NDArray[np.float64]]:
        """The samples from the most repetitive down, and how repetitive each is."""
        samples = self._positions(indices)
        shares = self._reader.repetition(samples)
        order = np.argsort(-shares, kind="stable")
        return samples[order], shares[order]

    def _distinct_corpora(self) -> tuple[list[Corpus], list[int]]:
        """The corpora without those that are the same files again, and for each source its place among them."""
        firsts: dict[object, tuple[int, Corpus]] = {}
        places = [firsts.setdefault(corpus._identity, (len(firsts), corpus))[0] for corpus in self._corpora]
        return [corpus for _, corpus in firsts.values()], places

    def _leg_of_source(self, source: int) -> Leg:
        return [leg for leg in self._legs for _ in leg.corpora][source]

    def _source_named(self, name: str | None) -> Corpus:
        """By its name, or by the end of its path."""
        fitting = (
            [name]
            if name in self._sources
            else [each for each in self._sources if name is None or each.endswith(f"/{name}")]
        )
        if len(fitting) != 1:
            raise InvalidInput(f"source is {name!r}; expected one of {', '.join(list(self._sources)[:20])}")
        return self._sources[str(fitting[0])]

    def _samples_with_document(self, document: int, source: str | None) -> NDArray[np.uint64]:
        corpus, (corpora, corpus_of) = self._source_named(source), self._distinct_corpora()
        document = position("document", document, corpus.num_documents)
        span = np.array([corpus._require_documents().span(document, document + 1)], np.uint64)
        places = [span if each._identity == corpus._identity else span[:0] for each in corpora]
        return self._reader.samples_with(places, corpus_of, len(self), True)

    def _samples_by_source(self, start: int, stop: int) -> Counter[str]:
        counts = Counter[str]()
        for corpus, count in zip(self._corpora, self._reader.tally(start, stop), strict=True):
            counts[corpus.name] += count
        return counts

    def _epoch_samples(self) -> dict[str, float | None]:
        """By source, how many samples use it up once."""
        return {
            corpus.name: count
            for leg in self._legs
            for corpus, count in zip(leg.corpora, leg.epoch_samples, strict=True)
        }

    def _drop_unusable_tokenizer(self, consequence: str) -> None:
        """A tokenizer that a trainer's config names need not be at hand."""
        if self._is_tokenizer_a_guess and self._tokenizer is not None:
            try:
                self._decoder(None)
            except TokenreelError as error:
                warn(f"{consequence}; give --tokenizer for text. The config's did not load: {error}")
                self._tokenizer = None

    def _sizes(self) -> list[int]:
        return [corpus.num_tokens for corpus in self._corpora]

    def __reduce__(self) -> tuple[Any, ...]:
        from tokenreel._run_file import remake

        return remake, (self._settings, self._sizes())

    def __repr__(self) -> str:
        return f"<Run {self._trainer}: {self.num_steps:,} steps, {len(self):,} samples of {self._width:,} tokens>"
