"""From text files, or other corpora, to token files."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tokenreel._arguments import PathLike, absolute_path, choice, flag, optional_number
from tokenreel._cluster import is_on_ray
from tokenreel._corpus import Corpus, listed, open_corpus
from tokenreel._errors import InvalidInput, file_errors
from tokenreel._formats import Options
from tokenreel._ingest.encoding import Block, Encoder, copied_blocks
from tokenreel._ingest.readers import Rows, find_texts
from tokenreel._ingest.writers import FORMATS, write_corpus
from tokenreel._remote.addresses import is_url
from tokenreel._shards import in_shards
from tokenreel._tokenizer import TokenizerLike, decoder_for, from_anywhere
from tokenreel._trainers.sources import open_datasets


def ingest(
    inputs: PathLike | Corpus | Iterable[PathLike | Corpus],
    prefix: PathLike,
    *,
    tokenizer: TokenizerLike | None = None,
    column: str = "text",
    eos: int | None = None,
    format: str = "megatron",
    whole_files: bool = False,
    skip_bad_rows: bool = False,
    overwrite: bool = False,
) -> Corpus:
    """Tokenizes text files, ending each document with EOS, and gives the corpus written at `prefix`.

    An input that is a corpus, or a column of ids, is copied as it is. `format` is `megatron`,
    `nanoset` or `datatrove`. See docs/ingest-and-export.md.
    """
    format, eos, overwrite = (
        choice("format", format, FORMATS),
        optional_number("eos", eos),
        flag("overwrite", overwrite),
    )
    with file_errors():
        sources = list(_sources(inputs, eos))
    corpora = [source for source in sources if isinstance(source, Corpus)]
    if tokenizer is None:
        tokenizer = next((corpus._tokenizer for corpus in corpora if corpus._tokenizer), None)
        if len({corpus._tokenizer_digest() for corpus in corpora if corpus._tokenizer}) > 1:
            raise InvalidInput(
                "these corpora were made with different tokenizers. To merge them all the same, give tokenizer"
            )
    if eos is None:
        eos = next((corpus._options.eos for corpus in corpora if corpus._options.eos is not None), None)
    if eos is None and tokenizer is not None:
        eos = decoder_for(tokenizer).delimiters[0]

    reading, target = (
        (column, flag("whole_files", whole_files), flag("skip_bad_rows", skip_bad_rows)),
        absolute_path("prefix", prefix),
    )
    rows, encoder, anchored = Rows(*reading), Encoder(tokenizer, eos), from_anywhere(tokenizer)

    def key() -> object:
        return reading, eos, None if anchored is None else decoder_for(anchored).digest(), target

    ids_are_narrow = all(corpus.dtype.itemsize <= 2 for corpus in corpora) and (eos or 0) < 2**16
    is_narrow = ids_are_narrow and (
        encoder.vocabulary_size <= 2**16 if tokenizer is not None else len(corpora) == len(sources)
    )

    def blocks() -> Iterator[Block]:
        for source in sources:
            if isinstance(source, Corpus):
                yield from copied_blocks(source, needs_documents=format != "nanoset")
            else:
                # On Ray each file is a shard, with its size and time so that a changed one is done again.
                files = [(path, path.stat().st_size, path.stat().st_ctime_ns) for path in source]
                shards = [[file] for file in files] if is_on_ray() else [files]
                for item in in_shards(
                    "Tokenizing", partial(_tokenized, reading, anchored, eos), shards, key, target.parent
                ):
                    if isinstance(item, Block):
                        yield item
                    else:
                        rows.add_skipped(item)

    dtype: np.dtype[Any] = np.dtype("uint16" if is_narrow else "uint32" if format == "datatrove" else "int32")
    written = write_corpus(blocks(), target, format, dtype, tokenizer, eos, overwrite)
    rows.report_skipped()
    return open_corpus(written)


def _tokenized(
    reading: tuple[str, bool, bool],
    tokenizer: TokenizerLike | None,
    eos: int | None,
    files: list[tuple[Path, int, int]],
) -> Iterator[Block | Rows]:
    """The blocks, and then their reader, which knows what it skipped."""
    rows = Rows(*reading)
    yield from Encoder(tokenizer, eos).blocks(rows.read([path for path, *_ in files]))
    yield rows


def _sources(inputs: object, eos: int | None) -> Iterator[Corpus | list[Path]]:
    """Corpora, and runs of text files."""
    texts: list[Path] = []
    token_names: list[Path] = []
    for given in [*listed("inputs", inputs), None]:
        item = open_corpus(str(given), eos=eos) if is_url(given) else given
        path = None if item is None or isinstance(item, Corpus) else absolute_path("inputs", item)
        found = find_texts(path) if path else []
        if token_names and (found or not path):
            # Together, so that the parts of one file are seen as such.
            yield from open_datasets(token_names, Options.checked(None, eos, None, None), "inputs")
            token_names = []
        if texts and not found:
            yield texts
            texts = []
        texts += found
        if path and not found:
            token_names.append(path)
        elif isinstance(item, Corpus):
            yield item
