"""Writes pairs under TRL's column names, without padding."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow
from numpy.typing import NDArray

from tokenreel._arguments import choice
from tokenreel._errors import InvalidInput
from tokenreel._export import in_batches
from tokenreel._output import check_not_among, staged
from tokenreel._pairs.layout import PARTS, reward_columns
from tokenreel._pairs.pairs import Pair, Pairs
from tokenreel._row_files import ROW_FORMATS, Columns, check_spreadsheet, encoded, write_encoded
from tokenreel._tokenizer import TokenizerLike

_PAIRS_AT_ONCE = 2048


def export(
    pairs: Pairs,
    path: Path,
    numbers: NDArray[np.uint64],
    fields: Sequence[str] | None,
    tokenizer: TokenizerLike | None,
    format: str | None,
    spreadsheet: bool,
    overwrite: bool,
) -> None:
    format, source = choice("format", format or path.suffix[1:], ROW_FORMATS), pairs._source
    check_spreadsheet(spreadsheet, format)
    check_not_among(path, source.table.paths)
    if not len(numbers):
        raise InvalidInput("there is nothing to export: no pair was chosen")
    fields = reward_columns(source.table) if fields is None else [fields] if isinstance(fields, str) else fields
    for name in fields:
        source.table.require(name)
    has_text = tokenizer is not None or pairs._has_text

    def batches() -> Iterator[Columns]:
        for batch in in_batches([numbers], len(numbers), _PAIRS_AT_ONCE, f"Writing {path.name}"):
            # Read in the stored order, whatever the order of writing.
            read = {
                pair.index: (
                    pair._tokens,
                    pair.text(tokenizer) if has_text else None,
                    [source.cell(pair.index, name) for name in fields],
                )
                for pair in (Pair(pairs, number) for number in np.unique(batch).tolist())
            }
            tokens, texts, cells = zip(*map(read.__getitem__, batch.tolist()), strict=True)
            columns: Columns = {"pair": batch.tolist()}
            for at, part in enumerate(PARTS):
                columns[f"{part}_ids"] = pyarrow.array([each[part] for each in tokens], pyarrow.list_(pyarrow.int64()))
                if has_text:
                    columns[part] = [each[at] for each in texts]
            for at, name in enumerate(fields):
                values = pyarrow.array([each[at] for each in cells], source.table.schema.field(name).type)
                columns[f"field_{name}" if name in columns else name] = values
            yield columns

    with staged([path], overwrite) as (hidden,), hidden.open("wb") as file:
        write_encoded(file, format, (encoded(each, format, at == 0, spreadsheet) for at, each in enumerate(batches())))
