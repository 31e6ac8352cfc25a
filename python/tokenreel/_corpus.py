"""A corpus: token files as one addressable sequence."""

import os
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tokenreel import _core
from tokenreel._arguments import PathLike, Tokens, integer_dtype, position, whole_number
from tokenreel._edits.journal import unfinished_edits
from tokenreel._errors import InvalidInput, OutOfRange, WrongType, collected_warnings, file_errors, warn
from tokenreel._formats import FileSet, Options, data_paths, find_files, open_file
from tokenreel._formats.discovery import sidecars_of
from tokenreel._formats.record import read_record
from tokenreel._formats.token_file import mapped
from tokenreel._remote.addresses import shown
from tokenreel._safe_text import size_text
from tokenreel._search.in_corpus import find_in_corpus
from tokenreel._search.index import DEFAULT_MEMORY, SearchIndex, build_index
from tokenreel._search.queries import DEFAULT_LIMIT, Query
from tokenreel._search.results import Found, Match
from tokenreel._tokenizer import TokenizerLike


class Origin(NamedTuple):
    """Where a document was before it was tokenized."""

    id: str
    source: str
    location: str


class Corpus:
    """Token files, mapped read-only. Get one from `open_corpus`."""

    def __init__(self, files: Sequence[FileSet], options: Options, name: str | None = None) -> None:
        self._file_sets, self._options = files, options
        self._name = shown(name or os.path.commonpath([file.name for file in files]))
        with file_errors():
            records = [read_record(file.name, sum(part.stat().st_size for part in file.parts)) for file in files]
            self._files = [
                open_file(
                    file,
                    replace(options, recorded_dtype=integer_dtype(record.dtype)) if record else options,
                )
                for file, record in zip(files, records, strict=True)
            ]
            for message in unfinished_edits(part for file in files for part in file.parts):
                warn(message)
        self._tokenizer = records[0].tokenizer if records[0] else None
        if (
            options.eos is None
            and options.bos is None
            and len(ids := {record and record.eos for record in records}) == 1
        ):
            self._options = replace(options, eos=ids.pop())
        first = self._files[0]
        for file in self._files:
            if file.dtype != first.dtype:
                raise InvalidInput(f"{first.name} is {first.dtype}, but {file.name} is {file.dtype}. Open them apart")
        for name, delimiter in (("eos", options.eos), ("bos", options.bos)):
            if delimiter is not None and delimiter > np.iinfo(first.dtype).max:
                raise InvalidInput(f"{name} is {delimiter}, which the {first.dtype} tokens of {first.name} cannot hold")
        self._parts = [part for file in self._files for part in file.parts]
        self._tokens = mapped(self._parts, first.dtype.name)
        self._file_ends = list(accumulate(file.num_tokens for file in self._files))
        self._documents: _core.Documents | None = None
        self._scanned_version: int | None = None

    @property
    def name(self) -> str:
        """The path of the prefix or file; for several files, of the folder that they share."""
        return self._name

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._files[0].dtype

    @property
    def num_tokens(self) -> int:
        return self._file_ends[-1]

    @property
    def num_documents(self) -> int:
        """Without an index file, the first use scans for `eos` or `bos`, and caches what it finds."""
        return self._require_documents().count

    def tokens(self, start: int, stop: int) -> Tokens:
        """Tokens `start` to `stop - 1`, read-only: a view of the map if they lie in one file."""
        start, stop = whole_number("start", start, -(2**63)), whole_number("stop", stop, -(2**63))
        if not 0 <= start <= stop <= self.num_tokens:
            raise OutOfRange(f"tokens {start} to {stop} are not a range within the {self.num_tokens} of {self.name}")
        return self._tokens.read(start, stop).view(self.dtype)

    def document(self, index: int) -> Tokens:
        """The tokens of one document, with its delimiter."""
        documents = self._require_documents()
        index = position("document", index, documents.count)
        return self.tokens(*documents.span(index, index + 1))

    def origin(self, index: int) -> Origin:
        """The id, source file and location of one document, where Dolma's `.csv.gz` gives them."""
        index = position("document", index, self.num_documents)
        for file in self._files:
            if file.origins is None or (table := file.origins.table(True)) is None:
                raise InvalidInput(f"{file.name} has no .csv.gz beside it to say where its documents came from")
            if index < table.count:
                return Origin(*file.origins.fields(index))
            index -= table.count
        raise AssertionError("the files' documents add up to the corpus's")

    def find(
        self, query: Query, tokenizer: TokenizerLike | None = None, *, limit: int | None = DEFAULT_LIMIT
    ) -> Found[Match]:
        """Where some text or ids are stored. Text is tried with and without a leading space."""
        return self.find_many([query], tokenizer, limit=limit)[0]

    def find_many(
        self, queries: Iterable[Query], tokenizer: TokenizerLike | None = None, *, limit: int | None = DEFAULT_LIMIT
    ) -> list[Found[Match]]:
        """`find` for each of `queries`, in one pass."""
        return find_in_corpus(self, queries, tokenizer, limit)

    def search_index(self, *, memory: int | str = DEFAULT_MEMORY) -> SearchIndex:
        """Its suffix array, which is built within `memory` unless it is cached. From then on `find` uses it."""
        return build_index(self, _core.SearchStore.in_cache(self._tokens, self._options.cache), memory)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        """Equal for the same bytes under other names."""
        return self.dtype, *((os.path.realpath(path), start, stop) for path, start, stop, _ in self._parts)

    @cached_property
    def _is_remote(self) -> bool:
        return any(part.remote for part in self._parts)

    def _stamp(self) -> object:
        """Changes whenever its tokens or documents may have."""
        sidecars = [(path, path.stat().st_ctime_ns) for files in self._file_sets for path in sidecars_of(files)]
        return self._tokens.stamp, self._file_ends, sidecars, self._options, self.name

    def _announce_pass(self, work: str) -> None:
        if size := sum(part.stop - part.start for part in self._parts if part.remote):
            warn(f"{work} fetches all {size_text(size)} of {self.name}")

    def _tokenizer_digest(self) -> object:
        """Equal for copies of one recorded tokenizer."""
        return (
            Path(self._tokenizer).read_bytes()
            if self._tokenizer and os.path.isabs(self._tokenizer)
            else self._tokenizer
        )

    @property
    def _can_have_documents(self) -> bool:
        return all(file.documents for file in self._files) or (self._options.eos, self._options.bos) != (None, None)

    def _known_documents(self, may_build: bool = False) -> _core.Documents | None:
        if self._scanned_version is not None and self._scanned_version != self._tokens.version:
            self._documents = self._scanned_version = None
        if self._documents is None and self._can_have_documents:
            if all(file.documents for file in self._files):
                tables = [file.documents(may_build) for file in self._files if file.documents]
            else:
                ids, cache = (self._options.eos, self._options.bos), self._options.cache
                self._scanned_version = self._tokens.version
                if may_build and not _core.Table.from_delimiters(self._tokens, self._file_ends, ids, cache, False):
                    self._announce_pass("finding the documents")
                scanned = _core.Table.from_delimiters(self._tokens, self._file_ends, ids, cache, may_build)
                tables = [scanned if scanned and scanned.count else None]
            if None not in tables:
                self._documents = _core.Documents([table for table in tables if table])
        return self._documents

    def _require_documents(self) -> _core.Documents:
        if documents := self._known_documents(may_build=True):
            return documents
        given = [
            f"{name} {id}" for name, id in (("eos", self._options.eos), ("bos", self._options.bos)) if id is not None
        ]
        if given:
            raise InvalidInput(
                f"found no delimiter ({' or '.join(given)}) in {self.name}, so its documents are unknown"
            )
        bare = next(file.name for file in self._files if file.documents is None)
        index = f" ({bare.with_suffix('.idx').name})" if bare.suffix == ".bin" else ""
        raise InvalidInput(
            f"{bare} has no document index{index}. Give eos= or bos=, the id that delimits its documents"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._file_sets, self._options, self._name, self.num_tokens)

    def __repr__(self) -> str:
        return f"<Corpus {self.name!r}: {self.num_tokens:,} {self.dtype} tokens>"


def _reopen(files: Sequence[FileSet], options: Options, name: str, num_tokens: int) -> Corpus:
    with collected_warnings():
        # On another machine, the stand-ins are yet to be made.
        data_paths("path", [each.address.url for own in files for each in own.remote], options.cache)
        corpus = Corpus(files, options, name)
    if corpus.num_tokens != num_tokens:
        raise InvalidInput(f"{corpus.name} has {corpus.num_tokens} tokens, and had {num_tokens} when it was pickled")
    return corpus


def is_one(data: object) -> bool:
    """Whether `data` is one name or corpus, rather than a list."""
    return isinstance(data, str | os.PathLike | Corpus)


def listed(name: str, data: object) -> list[Any]:
    if is_one(data):
        return [data]
    if isinstance(data, set | frozenset | dict | bytes) or not isinstance(data, Iterable) or not (items := list(data)):
        raise WrongType(f"{name} is {reprlib.repr(data)}; expected a path, or a list of at least one")
    return items


def open_corpus(
    path: PathLike | Iterable[PathLike],
    *,
    dtype: DTypeLike | None = None,
    eos: int | None = None,
    bos: int | None = None,
    column: str | None = None,
    split: str | None = None,
    pad: int | None = None,
    cache_dir: PathLike | None = None,
) -> Corpus:
    """Maps token files as one corpus, without reading their tokens.

    `path` is a `.bin`/`.idx` prefix, a file, a folder, a glob or a list. A headerless file's
    `dtype` is told from a few of its pages unless given. `eos` or `bos` is the id that ends or
    begins each document of a file that has no index.

    In Parquet or Arrow files a row of `column` is a document, without the `pad` at its ends; a
    dataset folder's `split` is `train` unless given. That column is copied into the cache once.
    """
    options = Options.checked(dtype, eos, bos, cache_dir, column, pad)
    with file_errors():
        return Corpus(find_files(data_paths("path", listed("path", path), options.cache), split), options)
