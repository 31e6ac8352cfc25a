"""From what is to be planted, and where, to a plan."""

import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tokenreel._arguments import Tokens, choice, position, whole_number
from tokenreel._clock import step_range
from tokenreel._edits.edit import Edit, Injection
from tokenreel._edits.journal import journals_of, read_journal
from tokenreel._edits.placing import MODES, Claims, Files, shuffled_in
from tokenreel._errors import InvalidInput, WrongType, file_errors, warn
from tokenreel._sample import Sample
from tokenreel._search.queries import Query, as_ids, check_tokenizer, encoded
from tokenreel._tokenizer import TokenizerLike, decoder_for

if TYPE_CHECKING:
    from tokenreel._run import Run

MOST_INJECTIONS = 1_000_000


class Request(NamedTuple):
    """One text, for a sample or for seeded places among some steps."""

    content: Query
    mode: str
    sample: int | None = None
    steps: range = range(0)
    copies: int = 1


def requests_of(
    samples: Mapping[int, Query] | None, steps: object, text: Query | None, copies: int | None, mode: str
) -> list[Request]:
    if text is not None:
        if samples is not None or not isinstance(steps, range | str):
            raise WrongType('with text, give steps as a range or as "A:B", and no samples')
        return [
            Request(
                text, mode, None, step_range("steps", steps), whole_number("copies", 1 if copies is None else copies, 1)
            )
        ]
    if copies is not None or not all(isinstance(each, Mapping | None) for each in (samples, steps)):
        raise WrongType("give samples={number: text}, steps={number: text}, or text with copies and a range of steps")
    by_step = steps.items() if isinstance(steps, Mapping) else ()
    return [
        *(
            Request(content, mode, whole_number("sample", sample, -(2**63)))
            for sample, content in (samples or {}).items()
        ),
        *(
            Request(content, mode, None, range(step := whole_number("step", number, -(2**63)), step + 1))
            for number, content in by_step
        ),
    ]


def plan(run: "Run", requests: Sequence[Request], tokenizer: TokenizerLike | None, seed: int) -> Edit:
    if not 1 <= (count := sum(request.copies for request in requests)) <= MOST_INJECTIONS:
        raise InvalidInput(f"there are {count:,} injections; expected 1 to {MOST_INJECTIONS:,} in one edit")
    tokenizer = run._tokenizer if tokenizer is None else tokenizer
    check_tokenizer(tokenizer, run._corpora)
    planner = _Planner(run, tokenizer, whole_number("seed", seed))
    texts = list(dict.fromkeys(request.content for request in requests if isinstance(request.content, str)))
    planner.ids_of_text = dict(zip(texts, encoded(texts, tokenizer), strict=True))
    # Samples that were named come first, so that seeded places give way to them.
    named = [request for request in requests if request.sample is not None]
    numbers = [position("sample", request.sample, len(run)) for request in named]
    for request, sample in zip(named, run._samples(numbers), strict=True):
        if (refusal := planner.place(request, sample)) is not None:
            raise InvalidInput(refusal)
    if skipped := [
        sample
        for sample, is_trained in zip(numbers, run._are_trained(np.array(numbers, np.uint64)), strict=True)
        if not is_trained
    ]:
        warn(f"the trainer skips or masks {len(skipped)} of these samples, such as {skipped[0]}")
    for request in requests:
        if request.sample is None:
            planner.scatter(request)
    if planner.covering:
        warn(
            f"{len(planner.covering)} of these injections overwrite an earlier edit's, such as that at sample {planner.covering[0]}"
        )
    if tokenizer is not None and not run._is_tokenizer_a_guess:
        highest, size = (
            np.concatenate([each.tokens for each in planner.injections]).max(),
            len(decoder_for(tokenizer).vocabulary),
        )
        if highest >= size:
            warn(f"id {highest} lies outside the tokenizer's vocabulary of {size}")
    if run._settings.get("labels") is not None:
        warn("this run takes its targets from label files, which the edit leaves as they are")
    return Edit(run, sorted(planner.injections, key=lambda injection: injection.sample), tokenizer)


class _Planner:
    def __init__(self, run: "Run", tokenizer: TokenizerLike | None, seed: int) -> None:
        self._run, self._tokenizer, self._generator = run, tokenizer, np.random.default_rng(seed)
        self._claims, self._files = Claims(), dict[int, Files]()
        self._earlier, self.covering = Claims(), list[int]()
        self._used: set[int] = set()
        self._checked: dict[tuple[int, int], Tokens] = {}
        self.ids_of_text: dict[str, list[int]] = {}
        self.injections: list[Injection] = []

    def scatter(self, request: Request) -> None:
        left, refusals = request.copies, Counter[str]()
        for sample in self._draws(request):
            if (refusal := self.place(request, sample)) is None and not (left := left - 1):
                return
            refusals[refusal or ""] += 1
        steps = (
            f"step {request.steps[0]}"
            if len(request.steps) == 1
            else f"steps {request.steps[0]} to {request.steps[-1]}"
        )
        reason = next(filter(None, refusals), "a sample takes one, and only if it is trained on")
        raise InvalidInput(
            f"found room for {request.copies - left} of {request.copies} injections in {steps}: {reason}"
        )

    def _draws(self, request: Request) -> Iterator[Sample]:
        """Trained samples of the steps, in a seeded order."""
        if not (steps := request.steps) or steps.step != 1:
            raise InvalidInput(f"steps is {steps}; expected a rising range of consecutive steps")
        first, stop = self._run._clock.samples_of(steps[0]).start, self._run._clock.samples_of(steps[-1]).stop
        tried, size = np.empty(0, np.uint64), request.copies
        while len(tried) < stop - first and len(tried) <= 16 * max(request.copies, 4096):
            drawn = self._generator.choice(stop - first, min(size, stop - first), replace=False).astype(
                np.uint64
            ) + np.uint64(first)
            drawn = drawn[~np.isin(drawn, tried)] if len(tried) else drawn
            tried, size = np.append(tried, drawn), 2 * size + 16
            yield from self._run._iterate(drawn[self._run._are_trained(drawn)])

    def place(self, request: Request, sample: Sample) -> str | None:
        """Adds an injection, or says why this sample cannot take it."""
        if sample.index in self._used:
            return f"two injections overlap: both are for sample {sample.index}"
        located = sample._rows.spans(0)
        files, spans = self._files_of(located[0][0]), [(start, stop) for *_, start, stop in located]
        ids = self._ids(request, located[0][0])
        if len(ids) > (room := sum(stop - start for start, stop in spans)):
            return (
                f"the injection has {len(ids)} tokens, and is longer than the {room} that sample {sample.index} stores"
            )
        offset, start, tokens = 0, 0, ids
        if (mode := choice("mode", request.mode, MODES)) == "seq_shuffle":
            offset, start, tokens = self._shuffled(sample, files, ids)
        writes = files.writes(spans, start, tokens)
        if (covers := self._earlier.has_any(writes)) and request.sample is None:
            return "an earlier edit has planted text there"
        if (rival := self._claims.claim(writes, sample.index)) is not None:
            if rival == sample.index:
                return f"sample {rival} reads some stored tokens twice, so an injection would overlap itself"
            return f"the injections at samples {rival} and {sample.index} overlap: those samples share stored tokens"
        self._used.add(sample.index)
        self.covering += [sample.index] * covers
        text = request.content if isinstance(request.content, str) else None
        self.injections.append(Injection(self._run, sample, mode, text, ids, offset, start, tokens, writes))
        return None

    def _shuffled(self, sample: Sample, files: Files, ids: Tokens) -> tuple[int, int, Tokens]:
        """The injection's offset, and where the change begins and what it is."""
        # Whether the documents happen to be cached must not change the draw.
        files.corpus._known_documents(may_build=True)
        spans = sample._pieces(self._tokenizer)
        pieces = [files.corpus.tokens(span.start, span.stop) for span in spans]
        tokens, offset, *_ = shuffled_in(pieces, ids, self._generator)
        changed = np.flatnonzero(tokens != np.concatenate(pieces))
        start, stop = changed.min(initial=offset), changed.max(initial=offset + len(ids) - 1) + 1
        return offset, int(start), tokens[start:stop].copy()

    def _files_of(self, source: int) -> Files:
        if source not in self._files:
            corpus, leg = self._run._corpora[source], self._run._leg_of_source(source)
            if leg.joins_documents and not all(file.documents for file in corpus._files):
                raise InvalidInput(
                    f"the documents of {corpus.name} come from its delimiters, so an edit could change the order. Ingest it with an index"
                )
            self._files[source] = Files(corpus)
            with file_errors():
                journals = [read_journal(path) for file in self._files[source].real_paths for path in journals_of(file)]
            for write in (write for journal in journals for write in journal.writes):
                self._earlier.claim([write], 0)
        return self._files[source]

    def _ids(self, request: Request, source: int) -> Tokens:
        if (key := (id(request), source)) not in self._checked:
            content: Any = request.content
            name = "the injection" + ("" if request.sample is None else f" at sample {request.sample}")
            ids = as_ids(
                name, self.ids_of_text[content] if isinstance(content, str) else content, self._files[source].dtype
            )
            if len(ids) > self._run._width:
                raise InvalidInput(
                    f"{name}, {reprlib.repr(content)}, has {len(ids)} tokens, and is longer than a sample's {self._run._width}"
                )
            if (zeroed := self._run._legs[0].zeroed_id) and zeroed in ids:
                raise InvalidInput(f"{name} has id {zeroed}, the pad id, which the trainer would read as 0")
            self._checked[key] = np.array(ids, self._files[source].dtype)
        return self._checked[key]
