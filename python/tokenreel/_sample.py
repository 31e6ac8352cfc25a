"""What a run hands out: spans, samples and batches."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from tokenreel import _core
from tokenreel._arguments import Tokens, position, whole_number
from tokenreel._display import batch_html, sample_html
from tokenreel._errors import InvalidInput
from tokenreel._tokenizer import TokenizerLike, decoder_for

if TYPE_CHECKING:
    from tokenreel._run import Run


class Span(NamedTuple):
    """Tokens `start` to `stop - 1` of the corpus `run.sources[source]`."""

    source: str
    document: int | None
    """None where the corpus has no document index."""
    start: int
    stop: int


class Sample:
    """One sequence as the trainer got it, before the shift into inputs and labels."""

    def __init__(self, run: "Run", index: int, rows: _core.Rows) -> None:
        self._run, self._index, self._rows = run, index, rows

    @property
    def index(self) -> int:
        """Its place in the run, from 0."""
        return self._index

    @property
    def step(self) -> int:
        """The step that read it, from 1."""
        return self._run._clock.step_of(self._index)

    @property
    def trained(self) -> bool:
        """False where the trainer read the sample, but skipped or masked it."""
        return bool(self._run._are_trained(np.array([self._index], np.uint64))[0])

    @cached_property
    def tokens(self) -> Tokens:
        """A copy of its tokens, padding included."""
        return self._run._gather(self._rows, 1, None).reshape(-1)

    @property
    def spans(self) -> list[Span]:
        """Where its tokens are stored: a span for each document that gives any."""
        spans = []
        for number, document, start, stop in self._rows.spans(0):
            corpus = self._run._corpora[number]
            documents = corpus._known_documents() if document is None else None
            pieces = documents.split(start, stop) if documents else [(document, start, stop)]
            spans += [Span(corpus.name, *piece) for piece in pieces]
        return spans

    @property
    def segments(self) -> list[Tokens]:
        """The stored tokens of each span, as read-only views of the map."""
        return [self._run._sources[span.source].tokens(span.start, span.stop) for span in self.spans]

    def text(self, tokenizer: TokenizerLike | None = None) -> str:
        """Its tokens decoded, special tokens included. The default is the run's tokenizer."""
        return self._run._decoder(tokenizer).decode(self.tokens)

    def _pieces(self, tokenizer: TokenizerLike | None, *, is_strict: bool = False) -> Iterator[Span]:
        """Its spans, with those of a corpus that has no document index cut at the delimiters in them."""
        offset = 0
        for span in self.spans:
            offset += span.stop - span.start
            if span.document is not None:
                yield span
                continue
            tokens = self.tokens[offset - (span.stop - span.start) : offset]
            options = self._run._sources[span.source]._options
            eos, bos = options.eos, options.bos
            if (eos, bos) == (None, None) and tokenizer is not None:
                eos, bos = decoder_for(tokenizer).delimiters
            if is_strict and (eos, bos) == (None, None):
                raise InvalidInput(
                    "this run's files have no document index. Give eos= or bos=, the id that delimits documents"
                )
            cuts = {0, len(tokens)}
            if eos is not None:
                cuts.update((np.flatnonzero(tokens == eos) + 1).tolist())
            if bos is not None and bos != eos:
                cuts.update(np.flatnonzero(tokens == bos).tolist())
            for start, stop in pairwise(sorted(cuts)):
                yield span._replace(start=span.start + start, stop=span.start + stop)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sample) and other._run is self._run and other._index == self._index

    def __hash__(self) -> int:
        return hash(self._index)

    def __reduce__(self) -> tuple[object, ...]:
        return self._run.__getitem__, (self._index,)

    def _repr_html_(self) -> str:
        self._run._drop_unusable_tokenizer("showing ids")
        return sample_html(self)

    def __repr__(self) -> str:
        return f"<Sample {self.index} of step {self.step}>"


class Batch(Sequence[Sample]):
    """The samples of one step, or those that one rank got."""

    def __init__(self, run: "Run", step: int, indices: NDArray[np.uint64]) -> None:
        self._run, self._step, self._indices = run, step, indices

    @property
    def step(self) -> int:
        return self._step

    @property
    def indices(self) -> NDArray[np.int64]:
        """Its samples' places in the run."""
        return self._indices.astype(np.int64)

    @cached_property
    def tokens(self) -> Tokens:
        """A row for each sample."""
        return self._run._gather(self._rows, len(self), None)

    @cached_property
    def _rows(self) -> _core.Rows:
        return self._run._reader.locate(self._indices)

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, row: int) -> Sample: ...
    @overload
    def __getitem__(self, row: slice) -> list[Sample]: ...
    def __getitem__(self, row: int | slice) -> Sample | list[Sample]:
        if isinstance(row, slice):
            return [self[number] for number in range(len(self))[row]]
        row = from_either_end("row", row, len(self))
        sample = Sample(self._run, int(self._indices[row]), self._rows.only(row))
        if self._run._is_remote:
            sample.tokens = self.tokens[row].copy()
        return sample

    def __iter__(self) -> Iterator[Sample]:
        return (self[row] for row in range(len(self)))

    def __reduce__(self) -> tuple[object, ...]:
        return Batch, (self._run, self._step, self._indices)

    def _repr_html_(self) -> str:
        self._run._drop_unusable_tokenizer("showing ids")
        return batch_html(self)

    def __repr__(self) -> str:
        return f"<Batch of step {self.step}: {len(self)} samples>"


def from_either_end(name: str, index: object, count: int) -> int:
    """As in a list, -1 is the last."""
    number = whole_number(name, index, -(2**127), 2**127)
    return position(name, number + count if -count <= number < 0 else number, count)
