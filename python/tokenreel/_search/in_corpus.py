"""Finds queries in a corpus: through its search index if that is current, or else by a scan."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tokenreel import _core
from tokenreel._arguments import whole_number
from tokenreel._cluster import is_on_ray
from tokenreel._errors import InvalidInput, warn
from tokenreel._search.queries import Ids, Query, check_tokenizer, spellings
from tokenreel._search.results import Found, Item, Match
from tokenreel._shards import in_shards, token_ranges
from tokenreel._tokenizer import TokenizerLike

if TYPE_CHECKING:
    from tokenreel._corpus import Corpus

Rows = NDArray[np.uint64]

MOST_LISTED = 1 << 27


class Batch:
    """Queries, as one list of token sequences."""

    def __init__(self, spelled: Sequence[Sequence[Ids]], limit: int | None) -> None:
        self.limit = MOST_LISTED + 1 if limit is None else whole_number("limit", limit)
        places: dict[tuple[Ids, ...], int] = {}
        self._places = [places.setdefault(tuple(each), len(places)) for each in spelled]
        self.spelled = list(places)
        self.sequences = [ids for each in places for ids in each]
        self.owners = np.repeat(np.arange(len(places)), [len(each) for each in places])

    def as_asked(self, results: Sequence[Item]) -> list[Item]:
        """A query that was given twice is searched once."""
        return [results[place] for place in self._places]

    def totals(self, by_sequence: Sequence[int]) -> list[int]:
        totals = np.zeros(len(self.spelled), np.int64)
        np.add.at(totals, self.owners, np.array(by_sequence, np.int64))
        return list(totals.tolist())

    def counts(self, rows: Rows) -> NDArray[np.int64]:
        """Here and below, a row begins with the number of a sequence."""
        return np.bincount(self.owners[rows[:, 0]], minlength=len(self.spelled))

    def by_query(self, rows: Rows) -> list[Rows]:
        """The first `limit` rows of each query."""
        ordered = rows[np.argsort(self.owners[rows[:, 0]], kind="stable")]
        return [own[: self.limit] for own in np.split(ordered, np.cumsum(self.counts(rows)))[:-1]]

    def check_room(self, listed: int) -> None:
        if listed > MOST_LISTED:
            raise InvalidInput(f"there are over {MOST_LISTED:,} matches to list. Give a lower limit")


def current_index(corpus: "Corpus") -> _core.SuffixArray | None:
    store = _core.SearchStore.in_cache(corpus._tokens, corpus._options.cache)
    if (index := store.open(False)) is None and store.exists:
        warn(
            f"the search index of {corpus.name} is out of date, so it is scanned instead. Run `tokenreel index --search`"
        )
    return index


def stored_matches(
    corpus: "Corpus", index: _core.SuffixArray | None, sequences: Sequence[Ids], each: int, in_all: int
) -> tuple[list[int], Rows]:
    """The total of each sequence, and rising (position, sequence): at most so many of `each`, and `in_all`."""
    if index is not None:
        return index.matches(sequences, (each, in_all))
    corpus._announce_pass("searching")
    scan, ranges = partial(_scan, corpus, sequences, (each, in_all)), token_ranges(corpus.num_tokens)
    totals, kept = np.zeros(len(sequences), np.uint64), [np.empty((0, 2), np.uint64)]
    for counts, rows in in_shards(
        "Scanning", scan, ranges, lambda: (corpus._stamp(), sequences, each, in_all), corpus._options.cache
    ):
        if not is_on_ray():
            return counts, rows
        order = np.argsort(rows[:, 1], kind="stable")
        earlier = np.empty(len(rows), np.uint64)
        earlier[order] = np.arange(len(rows)) - np.searchsorted(rows[order, 1], rows[order, 1])
        kept.append(rows[totals[rows[:, 1]] + earlier < each][: in_all - sum(map(len, kept))])
        totals += np.array(counts, np.uint64)
    return totals.tolist(), np.concatenate(kept)


def _scan(
    corpus: "Corpus", sequences: Sequence[Ids], keep: tuple[int, int], positions: tuple[int, int]
) -> list[tuple[list[int], Rows]]:
    return [_core.scan(corpus._tokens, sequences, *positions, keep)]


def find_in_corpus(
    corpus: "Corpus", queries: Iterable[Query], tokenizer: TokenizerLike | None, limit: int | None
) -> list[Found[Match]]:
    tokenizer = corpus._tokenizer if tokenizer is None else tokenizer
    check_tokenizer(tokenizer, [corpus])
    batch = Batch(spellings(queries, tokenizer, corpus.dtype), limit)
    totals, rows = stored_matches(corpus, current_index(corpus), batch.sequences, batch.limit, MOST_LISTED + 1)
    batch.check_room(len(rows))

    def match(sequence: int, position: int) -> Match:
        return Match(corpus, position, batch.sequences[sequence], tokenizer)

    parts = zip(batch.spelled, batch.totals(totals), batch.by_query(rows[:, ::-1]), strict=True)
    return batch.as_asked([Found(*each, match) for each in parts])
