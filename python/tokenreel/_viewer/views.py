"""What the page asks for. Every answer has a bounded size."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenreel._arguments import position
from tokenreel._corpus import Corpus
from tokenreel._display import SHOWN_TOKENS, cells, decoder_of, described, matched, short_names
from tokenreel._errors import InvalidInput
from tokenreel._pairs import Pairs
from tokenreel._run import Run
from tokenreel._safe_text import safe
from tokenreel._search.queries import Ids, Query, spellings
from tokenreel._viewer.loss import Loss
from tokenreel._viewer.timeline import timeline

Parameters = Mapping[str, str]

MOST_QUERY_CHARACTERS = 2000
_MOST_AT_ONCE = 16
_LISTED = 50
_MARKED = 20_000
_MOST_STEPS = 500
_MOST_SORTED_TOKENS = 1 << 28
_NEIGHBOURS = 64
_MOST_CHARACTERS = 100_000


def number(given: Parameters, name: str, default: int | None = None) -> int:
    text = given.get(name, "" if default is None else str(default))
    if not re.fullmatch(r"-?[0-9]{1,18}", digits := re.sub("[,_ ]", "", text)):
        raise InvalidInput(f"{name} is {reprlib.repr(text)}; expected a whole number")
    return int(digits)


class RunViews:
    VIEWS = ("timeline", "step", "sample", "document", "find")
    # These read a whole corpus or order.
    COSTLY = ("find",)

    def __init__(self, name: str, run: Run, loss: Loss | None) -> None:
        self.name, self._run, self._loss, self._corpora = name, run, loss, list(run.sources.values())
        self._by_repetition, self._readers = lru_cache(8)(self._sort), lru_cache(64)(self._find_readers)

    def summary(self) -> dict[str, Any]:
        run = self._run
        facts = {"trainer": run._trainer, "steps": run.num_steps, "samples": len(run), "width": run._width}
        return {
            "name": safe(self.name),
            "kind": "run",
            "sources": list(short_names(run).values()),
            "has_text": run._tokenizer is not None,
            **facts,
        }

    @cached_property
    def _timeline(self) -> dict[str, Any]:
        return timeline(self._run, self._loss)

    def timeline(self, _: Parameters) -> dict[str, Any]:
        return self._timeline

    def step(self, given: Parameters) -> dict[str, Any]:
        """As many samples from `start` on as fill a screen or two."""
        step = number(given, "step")
        samples = self._run._clock.samples_of(step)
        start = position("start", number(given, "start", 0), len(samples))
        stop = min(len(samples), start + min(_MOST_AT_ONCE, max(1, SHOWN_TOKENS // self._run._width)))
        chosen = self._by_repetition(step)[start:stop] if given.get("sort") == "repetition" else samples[start:stop]
        sequences, logged = self._sequences(given), self._loss.values[self._loss.steps == step] if self._loss else []
        return {
            "size": len(samples),
            "next": stop if stop < len(samples) else None,
            "loss": f"{logged[0]:.5g}" if len(logged) else None,
            "samples": [described(sample, 0, sequences, "tokens" in given) for sample in self._run._samples(chosen)],
        }

    def sample(self, given: Parameters) -> dict[str, Any]:
        sample = self._run[position("sample", number(given, "sample"), len(self._run))]
        start = position("from", number(given, "from", 0), self._run._width)
        return described(sample, start, self._sequences(given), "tokens" in given)

    def document(self, given: Parameters) -> dict[str, Any]:
        source = position("source", number(given, "source", 0), len(self._corpora))
        corpus, document = self._corpora[source], number(given, "document")
        tokens, readers = corpus.document(document), self._readers(source, document)
        start = position("from", number(given, "from", 0), max(1, len(tokens)))
        shown, steps = tokens[start : start + SHOWN_TOKENS], self._run._clock.steps_of(readers)
        at = number(given, "sample", int(readers[0]) if len(readers) else -1)
        return {
            "documents": corpus.num_documents,
            "length": len(tokens),
            "from": start,
            "to": start + len(shown),
            "cells": cells(shown, matched(shown, self._sequences(given)), decoder_of(self._run), "tokens" in given),
            "total": len(readers),
            "readers": np.column_stack([steps, readers.astype(np.int64)])[:_MOST_STEPS].tolist(),
            "earlier": self._neighbour(corpus, document, at, -1),
            "later": self._neighbour(corpus, document, at, 1),
        }

    def find(self, given: Parameters) -> dict[str, Any]:
        found, start = self._run.find(self._query(given), limit=_MARKED), max(0, number(given, "start", 0))
        steps = self._run._clock.steps_of(found._rows[:, 1])
        numbers = {name: at for at, name in enumerate(self._run.sources)}

        def listed(place: Any) -> dict[str, Any]:
            row: dict[str, Any] = place._described()
            texts = {name: safe(row[name]) for name in ("before", "match", "after")}
            return row | texts | {"source": numbers[row["source"]]}

        return {
            "searched": found.searched,
            "total": found.total,
            "marked": len(found),
            "steps": steps[np.unique(steps * 1000 // self._run.num_steps, return_index=True)[1]].tolist(),
            "sightings": list(map(listed, found[start : start + _LISTED])),
            "next": start + _LISTED if start + _LISTED < len(found) else None,
            "unseen_total": found.unseen_total,
            "unseen": list(map(listed, found.unseen[:_LISTED])),
        }

    def _query(self, given: Parameters) -> Query:
        """Ids stand in square brackets."""
        if len(text := given.get("q", "")) > MOST_QUERY_CHARACTERS:
            raise InvalidInput(f"the query has {len(text):,} characters; expected at most {MOST_QUERY_CHARACTERS:,}")
        is_ids = re.fullmatch(r"\[[0-9, ]+\]" if self._run._tokenizer else r"\[?[0-9, ]+\]?", text.strip())
        return list(map(int, re.findall("[0-9]+", text))) if is_ids else text

    def _sequences(self, given: Parameters) -> list[Ids]:
        return spellings([self._query(given)], self._run._tokenizer, self._run._dtype)[0] if given.get("q") else []

    def _sort(self, step: int) -> NDArray[np.uint64]:
        if len(samples := self._run._clock.samples_of(step)) * self._run._width > _MOST_SORTED_TOKENS:
            raise InvalidInput(f"step {step} has over {_MOST_SORTED_TOKENS:,} tokens, which is too many to sort here")
        return self._run._by_repetition(samples)[0]

    def _find_readers(self, source: int, document: int) -> NDArray[np.uint64]:
        samples = self._run._samples_with_document(document, self._corpora[source].name)
        return samples[self._run._are_trained(samples)]

    def _neighbour(self, corpus: Corpus, document: int, sample: int, direction: int) -> dict[str, int] | None:
        """The document that the run reads before or after this one, going from `sample`."""

        def documents() -> Iterator[tuple[str, int | None, int]]:
            numbers = (
                range(sample, len(self._run) if direction > 0 else -1, direction)
                if 0 <= sample < len(self._run)
                else ()
            )
            for index in islice(numbers, _NEIGHBOURS):
                yield from ((span.source, span.document, index) for span in self._run[index].spans[::direction])

        is_past = False
        for source, other, index in documents():
            if (source, other) == (corpus.name, document):
                is_past = True
            elif is_past and other is not None:
                return {"source": list(self._run.sources).index(source), "document": other, "sample": index}
        return None


class PairViews:
    VIEWS = ("pair",)
    COSTLY = ()

    def __init__(self, name: str, pairs: Pairs) -> None:
        self.name, self._pairs = name, pairs

    def summary(self) -> dict[str, Any]:
        return {
            "name": safe(self.name),
            "kind": "pairs",
            "pairs": len(self._pairs),
            "family": self._pairs._source.layout.family,
        }

    def pair(self, given: Parameters) -> Any:
        row = self._pairs[position("pair", number(given, "pair"), len(self._pairs))]._described()
        for part in ("prompt", "chosen", "rejected"):
            ids = row.pop(f"{part}_ids")
            row[part] = {"tokens": len(ids), "text": row.get(part, " ".join(map(str, ids)))}
        return _made_safe(row)


def _made_safe(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _made_safe(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_made_safe, value[:_MOST_STEPS]))
    if value is None or isinstance(value, int | float):
        return value
    return safe(str(value)[:_MOST_CHARACTERS]) + "…" * (len(str(value)) > _MOST_CHARACTERS)
