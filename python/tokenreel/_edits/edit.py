"""A planned edit."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenreel._arguments import PathLike, Tokens, absolute_path
from tokenreel._edits import transaction
from tokenreel._edits.copying import mirrored
from tokenreel._edits.guards import check_editable
from tokenreel._edits.journal import Write
from tokenreel._errors import file_errors
from tokenreel._sample import Sample
from tokenreel._tokenizer import TokenizerLike

if TYPE_CHECKING:
    from tokenreel._run import Run


class Injection:
    """`tokens`, at `offset` of a sample."""

    def __init__(
        self,
        run: "Run",
        sample: Sample,
        mode: str,
        text: str | None,
        tokens: Tokens,
        offset: int,
        start: int,
        new: Tokens,
        writes: Sequence[Write],
    ) -> None:
        self.step, self.sample, self.offset, self.tokens = sample.step, sample.index, offset, tokens
        self._run, self._sample, self._mode, self._text = run, sample, mode, text
        self._start, self._new, self._writes = start, new, writes
        self._edit: Edit

    @property
    def before(self) -> Tokens:
        """The sample without this injection."""
        return self._with(np.frombuffer(b"".join(write.old for write in self._writes), self._new.dtype))

    @property
    def after(self) -> Tokens:
        """The sample with it."""
        return self._with(self._new)

    @property
    def also_reaches(self) -> list[int]:
        """The run's other samples that read any of the changed tokens."""
        return self._edit._others.get(self.sample, [])

    def _with(self, stored: Tokens) -> Tokens:
        tokens: Tokens = self._run._gather(self._sample._rows, 1, None)[0]
        # By position, since a sample of a tiny corpus can read one token twice.
        positions = np.concatenate([np.arange(start, stop) for *_, start, stop in self._sample._rows.spans(0)])
        changed = positions[self._start : self._start + len(stored)]
        order, places = np.argsort(changed), np.flatnonzero(np.isin(positions, changed))
        values = stored[order[np.searchsorted(changed, positions[places], sorter=order)]]
        tokens[places] = np.where(values == self._run._legs[0].zeroed_id, 0, values)
        return tokens

    def _places(self) -> list[tuple[int, int, int]]:
        """The (source, start, stop) of the changed tokens."""
        places, offset = [], 0
        for source, _, start, stop in self._sample._rows.spans(0):
            first, last = (
                max(start, start + self._start - offset),
                min(stop, start + self._start + len(self._new) - offset),
            )
            places += [(source, first, last)] * (first < last)
            offset += stop - start
        return places

    def _record(self) -> dict[str, Any]:
        record = {"step": self.step, "sample": self.sample, "offset": self.offset, "mode": self._mode}
        return record | {"text": self._text, "tokens": self.tokens}

    def __repr__(self) -> str:
        return f"<Injection of {len(self.tokens)} tokens in step {self.step}, sample {self.sample}, at offset {self.offset}>"


class Edit:
    """What `Run.inject` plans. Nothing is written until `apply`."""

    def __init__(self, run: "Run", injections: list[Injection], tokenizer: TokenizerLike | None) -> None:
        self._run, self._tokenizer = run, tokenizer
        self.injections = injections
        """In training order."""
        for injection in injections:
            injection._edit = self

    def apply(self, *, copy: PathLike | None = None) -> list[Path]:
        """Writes the edit, wholly or not at all, and gives the files that changed.

        With `copy`, all of the run's token files are first copied to that new folder, and the edit goes there.
        """
        touched = {write.path for injection in self.injections for write in injection._writes}
        with file_errors():
            named = [part.path for corpus in self._run._corpora for part in corpus._parts]
            paths = list(dict.fromkeys(path for path in named if os.path.realpath(path) in touched))
            if copy is None:
                check_editable(paths)
                transaction.apply((each._record(), each._writes) for each in self.injections)
                return paths
            with mirrored(self._run._corpora, absolute_path("copy", copy)) as (staged, final):
                transaction.apply(
                    (each._record(), [write._replace(path=staged[write.path]) for write in each._writes])
                    for each in self.injections
                )
            return [final[path] for path in paths]

    @cached_property
    def _others(self) -> dict[int, list[int]]:
        """For the sample of each injection."""
        run, (corpora, corpus_of) = self._run, self._run._distinct_corpora()
        places: list[list[tuple[int, int, int]]] = [[] for _ in corpora]
        for injection in self.injections:
            for source, start, stop in injection._places():
                places[corpus_of[source]].append((start, stop, injection.sample))
        tables = [np.array(sorted(own), np.int64).reshape(-1, 3) for own in places]
        samples = run._reader.samples_with(
            [table[:, :2].astype(np.uint64) for table in tables], corpus_of, len(run), True
        )
        spans = run._reader.locate(samples).span_table()
        others: dict[int, set[int]] = {}
        for corpus, table in enumerate(tables):
            own = spans[np.array(corpus_of)[spans[:, 1]] == corpus] if len(table) else spans[:0]
            firsts, stops = np.searchsorted(table[:, 1], own[:, 3], "right"), np.searchsorted(table[:, 0], own[:, 4])
            for row in np.flatnonzero(firsts < stops).tolist():
                for owner in table[firsts[row] : stops[row], 2].tolist():
                    others.setdefault(owner, set()).add(int(samples[own[row, 0]]))
        return {owner: sorted(readers - {owner}) for owner, readers in others.items()}

    def __repr__(self) -> str:
        return f"<Edit of {len(self.injections):,} injections, in steps {self.injections[0].step} to {self.injections[-1].step}>"
