"""Checks the tokens of a corpus, and holds them against its documents."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tokenreel import _core
from tokenreel._checks.findings import ERROR, WARNING, Finding, Findings, counted, first_few
from tokenreel._corpus import Corpus
from tokenreel._edits.journal import unfinished_edits
from tokenreel._errors import InvalidInput, collected_warnings
from tokenreel._formats.dtypes import MOST_IDS, likely_width, sample_pages
from tokenreel._shards import in_shards, token_ranges
from tokenreel._tokenizer import Decoder, Delimiters

_SAMPLED_DOCUMENTS = 200
_FEWEST_TO_TELL = 10
_MASKED_LABEL = -100


# A count, and the first few (position, length, id).
_Tally = tuple[int, list[tuple[int, int, int]]]


class _Found(NamedTuple):
    delimiters: int
    unknown_ids: _Tally
    zeros: _Tally
    repeats: _Tally
    undelimited: _Tally
    stray_delimiters: _Tally
    lengths: list[int]


class _Survey(NamedTuple):
    """What the core looks for."""

    corpus: Corpus
    has_documents: bool
    highest_id: int
    delimiters: Delimiters
    filler: int | None
    has_turns: bool

    @property
    def tokens(self) -> _core.Tokens:
        return self.corpus._tokens

    @property
    def file_ends(self) -> list[int]:
        return self.corpus._file_ends

    @property
    def documents(self) -> _core.Documents | None:
        return self.corpus._require_documents() if self.has_documents else None

    def key(self) -> object:
        return self.corpus._stamp(), self[1:]

    def of(self, positions: tuple[int, int]) -> list[object]:
        return [_core.survey(self, *positions)]


def check_corpus(corpus: Corpus, decoder: Decoder | None) -> Findings:
    with collected_warnings() as warnings:
        corpus = Corpus(corpus._file_sets, corpus._options, corpus.name)
    # The dtype is judged below, also where a header states it.
    findings = [Finding(WARNING, message, "files") for message in warnings if "contents look like" not in message]
    torn = unfinished_edits(part.path for part in corpus._parts)
    findings = [
        each._replace(level=ERROR, kind="unfinished_edit") if each.message in torn else each for each in findings
    ]
    corpus._announce_pass("checking")
    findings += _file_faults(corpus)
    try:
        documents = corpus._require_documents() if all(file.documents for file in corpus._files) else None
    except InvalidInput as error:
        documents = None
        findings.append(Finding(ERROR, str(error), "files"))

    delimiters, is_guessed = _delimiters(corpus, documents, decoder)
    vocabulary, filler = len(decoder.vocabulary) if decoder else MOST_IDS, _filler(corpus)
    is_table = corpus._files[0].column is not None
    survey = _Survey(corpus, documents is not None, vocabulary - 1, delimiters, filler, is_table)
    parts = in_shards("Checking tokens", survey.of, token_ranges(corpus.num_tokens), survey.key, corpus._options.cache)
    count, tallies, lengths = _core.join_surveys(survey, list(parts))
    found = _Found._make([count, *tallies, lengths])
    report = _Reporter(corpus, documents)
    outside = f"outside the vocabulary of {vocabulary:,}" if decoder else "outside any vocabulary"
    findings += report(ERROR, "unknown_ids", found.unknown_ids, "id", outside, lambda _, id: f"id {id}")
    findings += report(ERROR, "zeros", found.zeros, "stretch", "filled with zeros", lambda size, _: f"{size:,} tokens")
    findings += report(WARNING, "repeats", found.repeats, "long repeat", "of one token", "{:,} times id {}".format)

    is_given = (corpus._options.eos, corpus._options.bos) != (None, None)
    named = " or ".join(f"{role} {id}" for role, id in zip(("EOS", "BOS"), delimiters, strict=True) if id is not None)
    if named and not found.delimiters:
        consequence = "documents run into each other in training" if documents else "documents are unknown"
        findings.append(
            Finding(WARNING, f"{corpus.name} has no delimiter ({named}), so its {consequence}", "no_delimiter")
        )
    # A guess that also stands inside most documents was a full stop or a newline.
    elif documents and (
        is_given or not (is_table or (is_guessed and found.stray_delimiters[0] > documents.count // 2))
    ):
        end = "ends" if delimiters[0] is not None else "begins"
        level = ERROR if is_given else WARNING
        without = f"that the index {end} without {named}"
        findings += report(level, "undelimited", found.undelimited, "document", without, lambda _, id: f"id {id}")
        stray = f"({named}) where the index {end} no document"
        findings += report(WARNING, "stray_delimiters", found.stray_delimiters, "delimiter", stray)
    return Findings(findings, _facts(corpus, documents, found, filler))


class _Reporter:
    def __init__(self, corpus: Corpus, documents: _core.Documents | None) -> None:
        self._corpus, self._documents = corpus, documents

    def __call__(
        self,
        level: str,
        kind: str,
        tally: _Tally,
        noun: str,
        fault: str,
        detail: Callable[[int, int], str] | None = None,
    ) -> Iterator[Finding]:
        total, places = tally
        if total:
            named = ((f"{detail(size, id)} at " if detail else "") + self._where(at) for at, size, id in places)
            message = f"{self._corpus.name} has {counted(total, noun)} {fault}: {first_few(named, total)}"
            yield Finding(level, message, kind, total, tuple(at for at, *_ in places))

    def _where(self, position: int) -> str:
        within = [f"document {self._documents.split(position, position + 1)[0][0]}"] if self._documents else []
        if len(self._corpus._files) > 1:
            within.append(self._corpus._files[bisect_right(self._corpus._file_ends, position)].name.name)
        return f"token {position}" + (f" ({', '.join(within)})" if within else "")


def _file_faults(corpus: Corpus) -> Iterator[Finding]:
    for file in corpus._files:
        if extra := file.unindexed_bytes:
            indexed = file.num_tokens * file.dtype.itemsize
            message = f"{file.name}.bin is {extra:,} bytes longer than the {indexed:,} that its index says, and no trainer reads those"
            yield Finding(WARNING, message, "unindexed_bytes", extra, (file.num_tokens,))
        width = likely_width(sample_pages(file.parts)) if file.num_tokens and file.column is None else None
        if width is not None and file.dtype.itemsize not in (1, width):
            message = f"{file.name} is read as dtype {file.dtype}, but its contents look like {8 * width}-bit tokens"
            yield Finding(ERROR, message, "dtype", file.num_tokens)


def _delimiters(corpus: Corpus, documents: _core.Documents | None, decoder: Decoder | None) -> tuple[Delimiters, bool]:
    """The ids to look for, one only if there are documents to compare with, and whether that is a guess."""
    eos, bos = corpus._options.eos, corpus._options.bos
    if documents is None:
        return (decoder.delimiters if decoder and (eos, bos) == (None, None) else (eos, bos)), False
    if (eos, bos) != (None, None):
        return ((None, bos) if eos is None else (eos, None)), False
    numbers = range(0, documents.count, max(1, documents.count // _SAMPLED_DOCUMENTS))
    sampled = [tokens for tokens in map(corpus.document, numbers) if len(tokens)]
    lasts, firsts = (Counter(int(tokens[end]) for tokens in sampled) for end in (-1, 0))
    eos, bos = decoder.delimiters if decoder else (None, None)
    # Chat templates end their turns with other special tokens than EOS.
    if decoder and corpus._files[0].column and (special := [id for id in decoder.added_ids if id != _filler(corpus)]):
        ends = Counter(id for tokens in sampled for id in tokens[np.isin(tokens, special)][-1:].tolist())
        return (next(iter(ends.most_common(1)), [eos])[0], None), False
    if bos is not None and firsts[bos] > (0 if eos is None else lasts[eos]):
        return (None, bos), False
    if eos is not None and lasts[eos]:
        return (eos, None), False
    if len(sampled) >= _FEWEST_TO_TELL and (commonest := lasts.most_common(1)[0])[1] > len(sampled) // 2:
        return (commonest[0], None), True
    return (eos, None), False


def _filler(corpus: Corpus) -> int | None:
    """The id that pads the rows of a table or masks labels."""
    file = corpus._files[0]
    if "label" in (file.column or file.name.name).lower():
        return _MASKED_LABEL
    if corpus._options.pad is not None or file.column is None:
        return corpus._options.pad
    from tokenreel._tables.padding import likely_pad

    count = min(corpus.num_documents, _SAMPLED_DOCUMENTS)
    offsets = corpus._require_documents().sizes(0, count).cumsum()
    return likely_pad([(corpus.tokens(0, offsets[-1]).astype("int64"), np.append(0, offsets))])


def _facts(corpus: Corpus, documents: _core.Documents | None, found: _Found, filler: int | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": corpus.name, "tokens": corpus.num_tokens, "documents": None}
    if filler is not None:
        facts["pad"] = filler
    if documents or found.delimiters:
        facts["documents"] = documents.count if documents else sum(found.lengths)
        bins = [(0, 0, facts["documents"] - sum(found.lengths))]
        bins += [(2**power, 2 ** (power + 1) - 1, count) for power, count in enumerate(found.lengths)]
        facts["lengths"] = [{"from": low, "to": high, "documents": count} for low, high, count in bins if count]
    return facts
