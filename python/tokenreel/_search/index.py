"""A corpus's suffix array."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tokenreel import _core
from tokenreel._arguments import whole_number
from tokenreel._cluster import is_on_ray
from tokenreel._errors import InvalidInput
from tokenreel._search.in_corpus import MOST_LISTED, Batch
from tokenreel._search.queries import Ids, Query, as_ids, encoded
from tokenreel._shards import in_shards
from tokenreel._tokenizer import TokenizerLike

if TYPE_CHECKING:
    from tokenreel._corpus import Corpus

DEFAULT_MEMORY = "2GB"
_SIZE = re.compile(r"(\d+\.?\d*) *([kmgt]?)(i?)b?", re.IGNORECASE)


class SearchIndex:
    """Answers in microseconds. Get one from `Corpus.search_index`.

    A query is ids, or text, which is taken exactly as it is: `find` also tries a leading space.
    """

    def __init__(self, corpus: "Corpus", suffixes: _core.SuffixArray) -> None:
        self._corpus, self._suffixes = corpus, suffixes

    def count(self, query: Query, tokenizer: TokenizerLike | None = None) -> int:
        """How often it occurs, overlaps included."""
        # Checking a plain list here would take longer than the search. The core refuses a bad one.
        if type(query) is list and query:
            try:
                return self._suffixes.count(query)
            except (TypeError, OverflowError):
                pass
        return self._suffixes.count(self._ids(query, tokenizer))

    def positions(
        self, query: Query, tokenizer: TokenizerLike | None = None, *, limit: int | None = None
    ) -> NDArray[np.int64]:
        """Where it begins, in rising order: everywhere, or the first `limit` places."""
        batch = Batch([[self._ids(query, tokenizer)]], limit)
        _, rows = self._suffixes.matches(batch.sequences, (batch.limit, MOST_LISTED + 1))
        batch.check_room(len(rows))
        return rows[:, 0].astype(np.int64)

    def next_counts(self, query: Query, tokenizer: TokenizerLike | None = None) -> dict[int, int]:
        """How often each id follows it. An empty query counts every token."""
        return self._suffixes.next_counts(self._ids(query, tokenizer, may_be_empty=True))

    def longest_matches(self, text: Query, tokenizer: TokenizerLike | None = None) -> NDArray[np.int64]:
        """For each token of `text`, the most tokens from there on that stand together in the corpus."""
        return np.array(self._suffixes.longest_matches(self._ids(text, tokenizer)), np.int64)

    def _ids(self, query: Query, tokenizer: TokenizerLike | None, *, may_be_empty: bool = False) -> Ids:
        if isinstance(query, str):
            query = encoded([query], self._corpus._tokenizer if tokenizer is None else tokenizer)[0] if query else []
        return as_ids("the query", query, self._corpus.dtype, may_be_empty=may_be_empty)

    def __repr__(self) -> str:
        return f"<SearchIndex of {self._corpus.name!r}>"


def build_index(corpus: "Corpus", store: _core.SearchStore, memory: int | str = DEFAULT_MEMORY) -> SearchIndex:
    size = byte_count("memory", memory)
    if (suffixes := store.open(False)) is None:
        shard_tokens, stamp, count = store.shard_tokens(size, _core.threads()), corpus._tokens.stamp, corpus.num_tokens
        ranges = [(start, min(count, start + shard_tokens)) for start in range(0, count, shard_tokens)]
        folder = store.folder
        build = partial(_build_shard, corpus, folder)
        names = in_shards("Indexing", build, ranges, lambda: (corpus._stamp(), folder), corpus._options.cache)
        suffixes = store.build(shard_tokens, (stamp, list(names)) if is_on_ray() else None)
    return SearchIndex(corpus, suffixes)


def _build_shard(corpus: "Corpus", folder: Path, positions: tuple[int, int]) -> list[str]:
    return [_core.SearchStore(corpus._tokens, folder).build_shard(*positions)]


def byte_count(name: str, value: int | str) -> int:
    if not isinstance(value, str):
        return whole_number(name, value, 1)
    if not (found := _SIZE.fullmatch(value.strip())):
        raise InvalidInput(f"{name} is {value!r}; expected a size such as 500MB or 8GB")
    unit = (1024 if found[3] else 1000) ** " kmgt".index(found[2].lower() or " ")
    return whole_number(name, int(float(found[1]) * unit), 1)
