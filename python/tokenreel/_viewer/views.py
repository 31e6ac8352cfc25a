"""What the page asks for. Every answer has a bounded size."""

import math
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
from tokenreel._errors import InvalidInput, warn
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
_MOST_ITEMS = 500
_TICKS = 1000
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

    def __init__(self, name: str, run: Run, loss: Loss | None, palette: dict[str, int]) -> None:
        """Runs that share a `palette` give a source the same colour."""
        self.name, self._run, self._loss, self._corpora = name, run, loss, list(run.sources.values())
        self._palette = palette
        self._by_repetition, self._readers = lru_cache(8)(self._sort), lru_cache(64)(self._find_readers)

    def prepare(self) -> None:
        """Does what is slow the first time, so that it shows its progress in the terminal and the page does not hang."""
        self._run._order.build()
        # Finding a remote corpus's documents could fetch all of it.
        for corpus in (corpus for corpus in self._corpora if not corpus._is_remote):
            try:
                corpus._known_documents(may_build=True)
            except InvalidInput as error:
                warn(f"the documents of {corpus.name} cannot be shown: {error}")
        self.timeline({})

    def is_costly(self, view: str, given: Parameters) -> bool:
        """Whether it may read a whole corpus, order or batch."""
        return view in ("find", "document") or (view == "step" and given.get("sort") == "repetition")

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
        return timeline(self._run, self._loss, self._palette)

    def timeline(self, _: Parameters) -> dict[str, Any]:
        return self._timeline

    def step(self, given: Parameters) -> dict[str, Any]:
        """As many samples from `start` on as fill a screen or two."""
        step = number(given, "step")
        samples = self._run._clock.samples_of(step)
        start = position("start", number(given, "start", 0), len(samples))
        stop = min(len(samples), start + min(_MOST_AT_ONCE, max(1, SHOWN_TOKENS // self._run._width)))
        chosen = self._by_repetition(step)[start:stop] if given.get("sort") == "repetition" else samples[start:stop]
        sequences = self._sequences(given)
        return {
            "size": len(samples),
            "next": stop if stop < len(samples) else None,
            "loss": self._last_loss(step),
            "samples": [described(sample, 0, sequences, "tokens" in given) for sample in self._run._samples(chosen)],
        }

    def sample(self, given: Parameters) -> dict[str, Any]:
        sample = self._run[position("sample", number(given, "sample"), len(self._run))]
        start = position("from", number(given, "from", 0), self._run._width)
        return described(sample, start, self._sequences(given), "tokens" in given)

    def document(self, given: Parameters) -> dict[str, Any]:
        source = position("source", number(given, "source", 0), len(self._corpora))
        corpus, document = self._corpora[source], number(given, "document")
        if not corpus._can_have_documents:
            raise InvalidInput(
                f"{corpus.name} has no document index. To read it by document, start the viewer again "
                "with the id that delimits its documents, as eos or bos"
            )
        tokens, readers = corpus.document(document), self._readers(source, document)
        start = position("from", number(given, "from", 0), max(1, len(tokens)))
        shown, steps = tokens[start : start + SHOWN_TOKENS], self._run._clock.steps_of(readers)
        firsts = np.unique(steps, return_index=True)[1]
        at = number(given, "sample", int(readers[0]) if len(readers) else -1)
        return {
            "documents": corpus.num_documents,
            "length": len(tokens),
            "from": start,
            "to": start + len(shown),
            "cells": cells(shown, matched(shown, self._sequences(given)), decoder_of(self._run), "tokens" in given),
            "total": len(readers),
            "total_steps": len(firsts),
            "readers": [[int(steps[first]), int(readers[first])] for first in firsts[:_LISTED]],
            "steps": self._ticks(steps),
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
            "steps": self._ticks(steps),
            "sightings": list(map(listed, found[start : start + _LISTED])),
            "next": start + _LISTED if start + _LISTED < len(found) else None,
            "unseen_total": found.unseen_total,
            "unseen": list(map(listed, found.unseen[:_LISTED])),
        }

    def _last_loss(self, step: int) -> dict[str, Any] | None:
        """The last loss logged by `step`, its step, and the first step since the one logged before that."""
        if self._loss is None or (at := int(np.searchsorted(self._loss.steps, step, "right")) - 1) < 0:
            return None
        steps, values = self._loss
        return {"value": f"{values[at]:.5g}", "step": int(steps[at]), "since": int(steps[at - 1]) + 1 if at else 1}

    def _ticks(self, steps: NDArray[np.int64]) -> list[int]:
        """As many as the timeline can tell apart."""
        return list(steps[np.unique(steps * _TICKS // self._run.num_steps, return_index=True)[1]].tolist())

    def _query(self, given: Parameters) -> Query:
        """Ids stand in square brackets."""
        if len(text := given.get("q", "")) > MOST_QUERY_CHARACTERS:
            raise InvalidInput(f"the query has {len(text):,} characters; expected at most {MOST_QUERY_CHARACTERS:,}")
        is_ids = re.fullmatch(r"\[[0-9, ]+\]" if self._run._tokenizer else r"\[?[0-9, ]+\]?", text.strip())
        if text and not is_ids and self._run._tokenizer is None:
            raise InvalidInput(
                "this run has no tokenizer, so only ids such as [464, 2068] can be found. "
                "To find text, start the viewer again with a tokenizer"
            )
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

    def __init__(self, name: str, pairs: Pairs) -> None:
        self.name, self._pairs = name, pairs

    def is_costly(self, view: str, given: Parameters) -> bool:
        return False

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
        return list(map(_made_safe, value[:_MOST_ITEMS]))
    if isinstance(value, float) and not math.isfinite(value):
        # JSON would make it null, which stands for a missing value.
        return "NaN" if math.isnan(value) else str(value)
    if value is None or isinstance(value, int | float):
        return value
    return safe(str(value)[:_MOST_CHARACTERS]) + "…" * (len(str(value)) > _MOST_CHARACTERS)
