"""Finds queries in a run. The stored matches say which samples to read; what those hold is what was seen."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tokenreel import _core, _progress
from tokenreel._corpus import Corpus
from tokenreel._search.in_corpus import Batch, Rows, current_index, stored_matches
from tokenreel._search.queries import Query, check_tokenizer, spellings
from tokenreel._search.results import Found, Match, Sighting
from tokenreel._tokenizer import TokenizerLike

if TYPE_CHECKING:
    from tokenreel._run import Run

# With more stored matches than this, most samples hold one, and all are read.
MOST_ACCOUNTED = 1 << 24
_TOKENS_AT_ONCE = 1 << 24
_REASONS = ("unreached", "cut", "untrained")


def find_in_run(
    run: "Run", queries: Iterable[Query], tokenizer: TokenizerLike | None, limit: int | None
) -> list[Found[Sighting]]:
    tokenizer = run._tokenizer if tokenizer is None else tokenizer
    check_tokenizer(tokenizer, run._corpora)
    batch = Batch(spellings(queries, tokenizer, run._dtype), limit)
    corpora, corpus_of = run._distinct_corpora()
    accounted = _stored(run, corpora, corpus_of, batch)
    matches, places = accounted or ([np.empty((0, 2), np.uint64)] * len(corpora), [])
    # Padding and a trainer's pad id read as 0, which no file shows.
    has_unstored_zeros = any(leg.pads or leg.zeroed_id is not None for leg in run._legs)
    reads_all = not accounted or (has_unstored_zeros and any(0 in ids for ids in batch.sequences))
    samples = range(len(run)) if reads_all else run._reader.samples_with(places, corpus_of, len(run), False)

    ledger = _core.Ledger(batch.sequences, run._dtype.name, corpus_of, matches)
    totals, kept = np.zeros(len(batch.spelled), np.int64), [np.empty((0, 3), np.uint64)]
    for rows in _sightings(run, ledger, samples):
        kept.append(rows[totals[batch.owners[rows[:, 0]]] < batch.limit])
        totals += batch.counts(rows)
        batch.check_room(sum(map(len, kept)))

    def sighting(sequence: int, sample: int, offset: int) -> Sighting:
        return Sighting(run, sample, offset, batch.sequences[sequence], tokenizer)

    found = [
        Found(*each, sighting)
        for each in zip(batch.spelled, totals.tolist(), batch.by_query(np.concatenate(kept)), strict=True)
    ]
    unseen = ledger.unseen()
    for each, total, rows in zip(found, batch.counts(unseen).tolist(), batch.by_query(unseen), strict=True):
        each.unseen_total = total if accounted else None
        each.unseen = [
            Match(corpora[corpus], position, batch.sequences[sequence], tokenizer, _REASONS[fate])
            for sequence, corpus, position, fate in rows.tolist()
        ]
    return batch.as_asked(found)


def _stored(
    run: "Run", corpora: Sequence[Corpus], corpus_of: Sequence[int], batch: Batch
) -> tuple[list[Rows], list[Rows]] | None:
    """For each corpus its matches, and the token ranges at which a sighting can begin. None if there are too many."""
    is_joined = [leg.joins_documents for leg in run._legs for _ in leg.corpora]
    joined = {corpus for corpus, joins in zip(corpus_of, is_joined, strict=True) if joins}
    lengths, room = np.array([len(ids) for ids in batch.sequences], np.uint64), MOST_ACCOUNTED
    matches, places = [], []
    for number, corpus in enumerate(corpora):
        index = current_index(corpus)
        totals, rows = stored_matches(corpus, index, batch.sequences, room, room)
        ends = np.empty(0, np.uint64)
        if number in joined and sum(totals) <= room:
            cache = corpus._options.cache if index else None
            ends = _core.open_ends(corpus._tokens, corpus._require_documents(), batch.sequences, cache)
        if (room := room - sum(totals) - len(ends)) < 0:
            return None
        matches.append(rows)
        starts, stops = np.append(rows[:, 0], ends), np.append(rows[:, 0] + lengths[rows[:, 1]], ends + 1)
        places.append(np.column_stack([starts, stops]))
    return matches, places


def _sightings(run: "Run", ledger: _core.Ledger, samples: range | Rows) -> Iterator[Rows]:
    """Rows of (sequence, sample, offset), in training order."""
    size = max(1, _TOKENS_AT_ONCE // run._width)
    for start in range(0, len(samples), size):
        some = np.asarray(samples[start : start + size], np.uint64)
        are_trained = run._are_trained(some)
        ledger.read(run._reader, run._reader.locate(some[~are_trained]), False)
        rows = ledger.read(run._reader, run._reader.locate(trained := some[are_trained]), True)
        rows[:, 1] = trained[rows[:, 1]]
        yield rows
        if len(samples) > size:
            _progress.report("Searching samples", (start + len(some)) / len(samples))
