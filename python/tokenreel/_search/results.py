"""What a search gives."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from tokenreel._arguments import Tokens
from tokenreel._errors import WrongType
from tokenreel._sample import Sample, from_either_end
from tokenreel._search.queries import Ids
from tokenreel._tokenizer import TokenizerLike, decoder_for

if TYPE_CHECKING:
    from tokenreel._corpus import Corpus
    from tokenreel._run import Run

Item = TypeVar("Item")

CONTEXT_TOKENS = 16


class _Place:
    tokens: Ids
    """The sequence that was found here."""
    _tokenizer: TokenizerLike | None

    def _surroundings(self) -> tuple[Tokens, int]:
        """The context, and where the match begins in it."""
        raise NotImplementedError

    @property
    def context(self) -> Tokens:
        """The match with up to 16 tokens on each side."""
        return self._surroundings()[0]

    def text(self, tokenizer: TokenizerLike | None = None) -> str:
        """The context decoded. The default is the tokenizer of the search."""
        if (chosen := self._tokenizer if tokenizer is None else tokenizer) is None:
            raise WrongType("this search had no tokenizer. Give one")
        return decoder_for(chosen).decode(self.context)

    def _described(self) -> dict[str, Any]:
        names = ("step", "sample", "offset", "source", "document", "position", "tokens")
        described = {name: getattr(self, name) for name in names if hasattr(self, name)}
        described |= {"reason": reason} if (reason := getattr(self, "reason", None)) else {}
        return described | dict(zip(("before", "match", "after"), self._three_texts(), strict=True))

    def _three_texts(self) -> list[str]:
        """What stands before the match, the match, and what follows; as ids without a tokenizer."""
        context, start = self._surroundings()
        if self._tokenizer is None:
            parts = np.split(context, [start, start + len(self.tokens)])
            return ["".join(f" {id}" for id in part.tolist()) for part in parts]
        return decoder_for(self._tokenizer).decode_cut(context, [start, start + len(self.tokens)])


class Match(_Place):
    """A place in a corpus."""

    def __init__(
        self, corpus: "Corpus", position: int, tokens: Ids, tokenizer: TokenizerLike | None, reason: str | None = None
    ) -> None:
        self._corpus, self._tokenizer = corpus, tokenizer
        self.source, self.position, self.tokens = corpus.name, position, tokens
        self.reason = reason
        """Among a run's `unseen`: `cut`, `untrained` or `unreached`."""

    @property
    def document(self) -> int | None:
        """The one in which it begins, if the corpus has a document index."""
        documents = self._corpus._known_documents()
        return documents.split(self.position, self.position + 1)[0][0] if documents else None

    def _surroundings(self) -> tuple[Tokens, int]:
        start, stop = max(0, self.position - CONTEXT_TOKENS), self.position + len(self.tokens) + CONTEXT_TOKENS
        return self._corpus.tokens(start, min(stop, self._corpus.num_tokens)), self.position - start

    def __repr__(self) -> str:
        return f"<Match at token {self.position} of {self.source!r}" + (f": {self.reason}>" if self.reason else ">")


class Sighting(_Place):
    """A match in the tokens of a sample that was trained on."""

    def __init__(self, run: "Run", sample: int, offset: int, tokens: Ids, tokenizer: TokenizerLike | None) -> None:
        self._run, self._tokenizer = run, tokenizer
        self.step, self.sample, self.offset, self.tokens = run._clock.step_of(sample), sample, offset, tokens

    @cached_property
    def _sample(self) -> Sample:
        return self._run[self.sample]

    @cached_property
    def _start(self) -> tuple[str, int | None, int | None]:
        offset = self.offset
        for span in (spans := self._sample.spans):
            if offset < span.stop - span.start:
                return span.source, span.document, span.start + offset
            offset -= span.stop - span.start
        return spans[-1].source, None, None

    @property
    def source(self) -> str:
        return self._start[0]

    @property
    def document(self) -> int | None:
        """The one in which it begins, if the corpus has a document index."""
        return self._start[1]

    @property
    def position(self) -> int | None:
        """Where its first token is stored in `source`. None in padding."""
        return self._start[2]

    def _surroundings(self) -> tuple[Tokens, int]:
        start = max(0, self.offset - CONTEXT_TOKENS)
        return self._sample.tokens[start : self.offset + len(self.tokens) + CONTEXT_TOKENS], self.offset - start

    def __repr__(self) -> str:
        return f"<Sighting in step {self.step}, sample {self.sample}, at offset {self.offset}>"


class Found(Sequence[Item], Generic[Item]):
    """The first `limit` matches or sightings of one query, in order."""

    def __init__(
        self, searched: Sequence[Ids], total: int, rows: NDArray[np.uint64], make: Callable[..., Item]
    ) -> None:
        self.searched = [list(ids) for ids in searched]
        """The token sequences that were looked for."""
        self.total = total
        """How many there are, whatever the limit."""
        self.unseen: list[Match] = []
        """Of a run: the first `limit` matches in its sources that no trained sample held whole."""
        self.unseen_total: int | None = 0
        """None if there were too many matches to keep account of."""
        self._rows, self._make = rows, make

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        if isinstance(index, slice):
            return [self._make(*row) for row in self._rows[index].tolist()]
        return self._make(*self._rows[from_either_end("match", index, len(self))].tolist())

    def __iter__(self) -> Iterator[Item]:
        return (self._make(*row.tolist()) for row in self._rows)

    def _described(self: "Found[Any]", is_run: bool) -> dict[str, Any]:
        described = {
            "searched": self.searched,
            "total": self.total,
            "sightings" if is_run else "matches": [each._described() for each in self],
        }
        return described | (
            {"unseen_total": self.unseen_total, "unseen": [each._described() for each in self.unseen]} if is_run else {}
        )

    def __repr__(self) -> str:
        unseen = f", and {self.unseen_total:,} unseen" if self.unseen_total else ""
        return (
            f"<Found {self.total:,}" + f", of which {len(self):,} are listed" * (len(self) < self.total) + f"{unseen}>"
        )
