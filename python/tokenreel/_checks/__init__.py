"""Looks for faults in a corpus, a run or a set of pairs."""

from collections.abc import Callable, Iterable

from tokenreel._arguments import PathLike, absolute_path
from tokenreel._checks.corpus import check_corpus
from tokenreel._checks.findings import ERROR, Finding, Findings
from tokenreel._checks.run import check_run
from tokenreel._corpus import Corpus, listed
from tokenreel._errors import TokenreelError, WrongType, collected_warnings, file_errors, warn
from tokenreel._pairs import Pairs
from tokenreel._remote.addresses import is_url
from tokenreel._run import Run
from tokenreel._subjects import Subject, open_subject
from tokenreel._tokenizer import TokenizerLike, decoder_for

__all__ = ["Finding", "check"]


def check(subject: Subject | PathLike | Iterable[PathLike], tokenizer: TokenizerLike | None = None) -> Findings:
    """The faults of a corpus, a run or a set of pairs, as a list that is empty for clean data.

    Given paths, it opens them, and a file that cannot be opened is a finding too. A `tokenizer`
    gives the vocabulary and the delimiters. See docs/checks.md.
    """
    if isinstance(subject, Subject):
        return open_and_check(lambda: subject, tokenizer)
    paths = [path if is_url(path) else str(absolute_path("subject", path)) for path in listed("subject", subject)]
    return open_and_check(lambda: open_subject(paths), tokenizer)


def open_and_check(open: Callable[[], Subject], tokenizer: TokenizerLike | None) -> Findings:
    decoder = None if tokenizer is None else decoder_for(tokenizer)
    try:
        with file_errors(), collected_warnings() as warnings:
            subject = open()
    except WrongType:
        raise
    except TokenreelError as error:
        return Findings([Finding(ERROR, str(error), "files")])
    if isinstance(subject, Run) and decoder is None:
        subject._drop_unusable_tokenizer("checking without a vocabulary")
    if decoder is None and subject._tokenizer is not None:
        decoder = decoder_for(subject._tokenizer)
    try:
        if isinstance(subject, Pairs):
            from tokenreel._checks.pairs import check_pairs

            findings = check_pairs(subject, decoder)
        else:
            findings = check_corpus(subject, decoder) if isinstance(subject, Corpus) else check_run(subject, decoder)
    except TokenreelError as error:
        return Findings([Finding(ERROR, str(error), "files")])
    for message in warnings:
        if all(message != finding.message for finding in findings):
            warn(message)
    return findings
