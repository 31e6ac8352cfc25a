"""From text or ids to the token sequences that are searched."""

import reprlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tokenreel._arguments import Indices, whole_number
from tokenreel._errors import InvalidInput, TokenreelError, WrongType, warn
from tokenreel._tokenizer import TokenizerLike, decoder_for

if TYPE_CHECKING:
    from tokenreel._corpus import Corpus

Query: TypeAlias = str | Indices
Ids: TypeAlias = tuple[int, ...]

DEFAULT_LIMIT = 100_000
_COMPARED_IDS = 200
MOST_QUERIES = 1_000_000
MOST_QUERY_TOKENS = 1 << 20


@cache
def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)


def as_ids(name: str, value: object, dtype: np.dtype[Any], *, may_be_empty: bool = False) -> Ids:
    if isinstance(value, str | bytes | set | dict) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) != 1:
        raise WrongType(f"{name} is {reprlib.repr(value)}; expected text or a list of token ids")
    ids = tuple(value.tolist() if isinstance(value, np.ndarray) else value)
    if set(map(type, ids)) != {int}:
        ids = tuple(whole_number(f"an id of {name}", id, -(2**127), 2**127) for id in ids)
    if not ids and not may_be_empty:
        raise InvalidInput(f"{name} is empty; expected some text or token ids")
    if len(ids) > MOST_QUERY_TOKENS:
        raise InvalidInput(f"{name} has {len(ids):,} tokens; expected at most {MOST_QUERY_TOKENS:,}")
    least, most = _limits(dtype)
    for id in (min(ids), max(ids)) if ids else ():
        if not least <= id <= most:
            raise InvalidInput(
                f"{name} has id {id}, which the corpus's dtype, {dtype}, cannot hold. Check the tokenizer"
            )
    return ids


def encoded(texts: Sequence[str], tokenizer: TokenizerLike | None) -> list[list[int]]:
    if texts and tokenizer is None:
        raise WrongType("text needs a tokenizer: a hub name, a tokenizer.json or a tokenizer object. Or give token ids")
    if not texts:
        return []
    decoder = decoder_for(tokenizer)
    encodings, unknown = decoder.encode(texts), decoder.unknown_tokens
    lossy = [
        text
        for text, ids in zip(texts, encodings, strict=True)
        if any(id in ids and name not in text for id, name in unknown.items())
    ]
    if lossy:
        warn(
            f"the tokenizer cannot spell {reprlib.repr(lossy[0])}{' and others' * (len({text.strip() for text in lossy}) > 1)}. Its unknown token stands for any such text"
        )
    return encodings


def check_tokenizer(tokenizer: TokenizerLike | None, corpora: Iterable["Corpus"]) -> None:
    """Warns if ingest recorded another."""
    for recorded in {corpus._tokenizer for corpus in corpora} - {None} if tokenizer is not None else ():
        with suppress(TokenreelError):
            if (
                recorded != tokenizer
                and decoder_for(recorded).vocabulary[:_COMPARED_IDS]
                != decoder_for(tokenizer).vocabulary[:_COMPARED_IDS]
            ):
                warn(f"the corpus was made with {recorded}, whose ids stand for other text than this tokenizer's")


def spellings(queries: Iterable[Query], tokenizer: TokenizerLike | None, dtype: np.dtype[Any]) -> list[list[Ids]]:
    """For each query, its ids; for text, those with and without a leading space."""
    if isinstance(queries, str) or not isinstance(queries, Iterable):
        raise WrongType(f"queries is {reprlib.repr(queries)}; expected a list of texts or of lists of ids")
    if len(listed := list(queries)) > MOST_QUERIES:
        raise InvalidInput(f"there are {len(listed):,} queries; expected at most {MOST_QUERIES:,} at once")
    texts = [query for query in listed if isinstance(query, str) and query]
    if loose := [text for text in texts if text.endswith(" ") and text.strip()]:
        warn(
            f"{reprlib.repr(loose[0])} ends with a space, which in a corpus is mostly part of the next token. Leave it off"
        )
    both = iter(
        encoded([each for text in texts for each in (text, text[1:] if text[0] == " " else f" {text}")], tokenizer)
    )
    found = []
    for number, query in enumerate(listed):
        name = "the query" if len(listed) == 1 else f"query {number}"
        given, other = (
            (next(both), next(both))
            if isinstance(query, str) and query
            else (() if isinstance(query, str) else query, [])
        )
        first, second = as_ids(name, given, dtype), as_ids(name, other, dtype, may_be_empty=True)
        shorter, longer = sorted((first, second), key=len)
        # Where the space is a token of its own, both spellings would count one place.
        found.append([first] if not second else [shorter] if longer[-len(shorter) :] == shorter else [first, second])
    return found
