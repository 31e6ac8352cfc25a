from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__version__: str

@final
class Tokens:
    """Byte ranges of files, mapped as one array of tokens."""

    def __new__(cls, parts: Sequence[tuple[Path, int, int, tuple[int, str, str] | None]], dtype: str) -> Tokens:
        """A remote part ends with its file's number, address and version."""
    @property
    def stamp(self) -> str: ...
    @property
    def version(self) -> int:
        """Changes whenever a token may have."""
    def read(self, start: int, stop: int) -> NDArray[np.uint8]:
        """The tokens' bytes, read-only: a view if they lie in one file."""

@final
class Table:
    """The documents of one token file."""

    @staticmethod
    def open_idx(path: Path, cache: Path) -> tuple[Table, str]:
        """A checked `.idx`, and the dtype that it names."""
    @staticmethod
    def from_delimiters(
        tokens: Tokens,
        file_ends: Sequence[int],
        eos_and_bos: tuple[int | None, int | None],
        cache: Path,
        may_scan: bool,
    ) -> Table | None:
        """None if it is not cached and may not scan; empty if neither id occurs."""
    @staticmethod
    def extract(
        files: Sequence[Path],
        settings: str,
        documents: int,
        blocks: Iterator[tuple[bytes, NDArray[np.uint64]]],
        cache: Path,
    ) -> tuple[Path, int, int, Table]:
        """Caches blocks of tokens and lengths, unless they are cached. Gives the bytes that hold the tokens."""
    @staticmethod
    def open_ends(path: Path, cache: Path) -> Table:
        """A checked `.ds.index`."""
    @property
    def count(self) -> int: ...
    @property
    def num_tokens(self) -> int: ...

@final
class DolmaRows:
    """A `.csv.gz`, which is read and cached when first needed."""

    def __new__(cls, path: Path, cache: Path) -> DolmaRows: ...
    def table(self, may_read: bool) -> Table | None: ...
    def fields(self, document: int) -> list[str]:
        """Its id, source and location."""

@final
class Documents:
    """The documents of several tables, one after another."""

    def __new__(cls, tables: Sequence[Table]) -> Documents: ...
    @property
    def count(self) -> int: ...
    def span(self, first: int, stop: int) -> tuple[int, int]:
        """The token positions that documents `first` to `stop - 1` cover."""
    def sizes(self, first: int, stop: int) -> NDArray[np.int64]: ...
    def split(self, start: int, stop: int) -> list[tuple[int, int, int]]:
        """Token positions cut at boundaries, as (document, start, stop)."""

@final
class Order:
    """Sample numbers to spans. `source` is a place in the list that a Reader is given."""

    @staticmethod
    def packed(
        source: int,
        documents: Documents,
        *,
        subset: tuple[int, int],
        epochs: int,
        seq_len: int,
        seed: int,
        separate_last_epoch: bool,
        wide_rows: bool,
        cache: Path,
    ) -> Order: ...
    @staticmethod
    def grouped(
        source: int,
        documents: Documents,
        *,
        used_documents: int,
        labels: tuple[Tokens, Documents] | None,
        until_overflow: bool,
        allow_chopped: bool,
        samples: int,
        seq_len: int,
        seed: int,
        cache: Path,
    ) -> Order: ...
    @staticmethod
    def windows(stretches: Sequence[tuple[int, int, int]], width: int, stride: int) -> Order:
        """A stretch is (source, first token, number of windows)."""
    @staticmethod
    def blend(datasets: Sequence[Order], weights: Sequence[float], count: int, cache: Path) -> Order: ...
    @staticmethod
    def chain(links: Sequence[tuple[Order, int, int]]) -> Order:
        """A link is (order, first sample, stop)."""
    @staticmethod
    def unknown(reason: str) -> Order:
        """Samples without end, which raise `reason` when read."""
    def cycled(self, period: int) -> Order:
        """The first `period` samples, repeated without end."""
    def shuffled_legacy(self, seed: int, cache: Path) -> Order: ...
    def shuffled_pcg(self, seed: int, group: int, cache: Path) -> Order:
        """Each `group` consecutive samples move as one."""
    def renumbered(self, earlier_sources: int) -> Order: ...
    @property
    def count(self) -> int: ...
    def build(self) -> None: ...

    # For packed and grouped orders.
    def check_fit(self) -> None: ...
    def window_numbers(self, samples: NDArray[np.uint64]) -> NDArray[np.uint64]: ...

    # For those, shuffles and blends: see `Saved` in the core.
    def write(self, paths: Sequence[Path], overwrite: bool) -> None: ...
    def adopt(self, paths: Sequence[Path]) -> None: ...
    def first_difference(self, paths: Sequence[Path]) -> int | None: ...

    # For blends.
    def counts_before(self, position: int) -> list[int]: ...
    def position_of(self, dataset: int, sample: int) -> int | None: ...
    def first_past(self, shuffled: Order, limits: Sequence[int]) -> list[int | None]:
        """For each dataset, the first sample of `shuffled` that takes its sample `limit` or a later one."""

@final
class Reader:
    def __new__(cls, order: Order, sources: Sequence[Tokens], width: int, zeroed: int | None) -> Reader: ...
    def tally(self, start: int, stop: int) -> list[int]:
        """How many of these samples come from each source."""
    def locate(self, samples: NDArray[np.uint64]) -> Rows: ...
    def samples_with(
        self, places: Sequence[NDArray[np.uint64]], corpus_of: Sequence[int], stop: int, is_exact: bool
    ) -> NDArray[np.uint64]:
        """The samples before `stop` that hold any of some (start, stop), and unless exact a few more.

        Source `s` has the ranges `places[corpus_of[s]]`.
        """
    def repetition(self, samples: NDArray[np.uint64] | Rows) -> NDArray[np.float64]:
        """For each, the share of its 4-grams that occurred earlier in it."""
    def gather(self, samples: NDArray[np.uint64] | Rows, dtype: str, output: NDArray[np.uint8]) -> None: ...

@final
class Rows:
    """Samples that have been located but not read."""

    def spans(self, row: int) -> list[tuple[int, int | None, int, int]]:
        """Each is (source, document, start, stop)."""
    def span_table(self) -> NDArray[np.int64]:
        """A line for each span of every row: row, source, document or -1, start, stop."""
    def only(self, row: int) -> Rows: ...

@final
class ByteTable:
    def __new__(cls, tokens: Sequence[str | None], literal: dict[int, str]) -> ByteTable:
        """`tokens` are in the byte-level alphabet, by id; `literal` ones are plain text."""
    def decode(self, dtype: str, stored: NDArray[np.uint8]) -> str: ...
    def decode_rows(self, reader: Reader, samples: NDArray[np.uint64] | Rows) -> list[str]: ...

@final
class SearchStore:
    def __new__(cls, tokens: Tokens, folder: Path) -> SearchStore: ...
    @staticmethod
    def in_cache(tokens: Tokens, cache: Path) -> SearchStore: ...
    @property
    def folder(self) -> Path: ...
    @property
    def exists(self) -> bool: ...
    def open(self, may_compare: bool) -> SuffixArray | None:
        """None unless it is current. `may_compare` allows hashing tokens whose files have new times."""
    def shard_tokens(self, memory: int, workers: int) -> int: ...
    def build_shard(self, start: int, stop: int) -> str: ...
    def build(self, shard_tokens: int, sorted: tuple[str, list[str]] | None) -> SuffixArray: ...

@final
class SuffixArray:
    @staticmethod
    def from_tokengrams(tokens: Tokens, path: Path, cache: Path) -> SuffixArray: ...
    def count(self, ids: Sequence[int]) -> int: ...
    def matches(self, queries: Sequence[Sequence[int]], keep: tuple[int, int]) -> tuple[list[int], NDArray[np.uint64]]:
        """As `scan`."""
    def next_counts(self, ids: Sequence[int]) -> dict[int, int]: ...
    def longest_matches(self, ids: Sequence[int]) -> list[int]: ...
    def rare_ngrams(self, n: int) -> list[int]:
        """How many occur once, and how many twice."""

@final
class Ledger:
    """Finds queries in samples, and tracks the stored `matches`: for each corpus, as `scan` gives them."""

    def __new__(
        cls,
        queries: Sequence[Sequence[int]],
        dtype: str,
        corpus_of: Sequence[int],
        matches: Sequence[NDArray[np.uint64]],
    ) -> Ledger: ...
    def read(self, reader: Reader, rows: Rows, is_trained: bool) -> NDArray[np.uint64]:
        """A line for each sighting: query, row, offset."""
    def unseen(self) -> NDArray[np.uint64]:
        """Query, corpus, position, and 0 for unreached, 1 for cut or 2 for untrained."""

def scan(
    tokens: Tokens, queries: Sequence[Sequence[int]], start: int, stop: int, keep: tuple[int, int]
) -> tuple[list[int], NDArray[np.uint64]]:
    """Each query's total, and rising (position, query). `keep` bounds those for each query, and in all."""

def open_ends(
    tokens: Tokens, documents: Documents, queries: Sequence[Sequence[int]], cache: Path | None
) -> NDArray[np.uint64]:
    """The last position of each document that ends with the beginning of a query."""

# A count, and the first few (position, length, id).
_Tally: TypeAlias = tuple[int, list[tuple[int, int, int]]]

def survey(settings: object, start: int, stop: int) -> object:
    """What these tokens show. `settings` has the attributes of `Settings` in the bindings."""

def join_surveys(settings: object, parts: Sequence[object]) -> tuple[int, list[_Tally], list[int]]:
    """The delimiters, the tallies and the lengths of `Found` in the core."""

def trim(values: NDArray[np.int64], offsets: NDArray[np.int64], pad: int) -> NDArray[np.int64]:
    """For each row: its start and stop without padding, and the pads inside."""

def threads() -> int: ...
def check_memory(job: str, needed: int) -> None: ...
def most_repeats(tokens: NDArray[np.int64], min_period: int, max_period: int) -> int: ...
def pcg_permutation(seed: int, count: int) -> list[int]: ...
def token_list_json(dtype: str, stored: NDArray[np.uint8]) -> str: ...
def unknown_id(id: int) -> str: ...
