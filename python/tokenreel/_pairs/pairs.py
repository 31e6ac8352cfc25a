"""A set of preference pairs, and one pair."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from tokenreel._arguments import (
    Indices,
    PathLike,
    absolute_path,
    flag,
    optional_number,
    position,
    positions,
    whole_number,
)
from tokenreel._cache import index_folder
from tokenreel._corpus import listed
from tokenreel._errors import InvalidInput, MissingFile, WrongType, file_errors
from tokenreel._formats import data_paths
from tokenreel._remote.addresses import shown
from tokenreel._sample import from_either_end
from tokenreel._tables.splits import choose_split, name_of, splits_of, tables_at
from tokenreel._tokenizer import TokenizerLike, decoder_for

if TYPE_CHECKING:
    from tokenreel._pairs.source import Source


class Texts(NamedTuple):
    prompt: str
    chosen: str
    rejected: str


class Pair:
    """One row. Nothing is read until it is asked for."""

    def __init__(self, pairs: "Pairs", index: int) -> None:
        self._pairs, self._index = pairs, index

    @property
    def index(self) -> int:
        return self._index

    @cached_property
    def _tokens(self) -> Mapping[str, NDArray[np.int64]]:
        return self._pairs._source.tokens(self._index)

    @property
    def prompt(self) -> NDArray[np.int64]:
        return self._tokens["prompt"]

    @property
    def chosen(self) -> NDArray[np.int64]:
        return self._tokens["chosen"]

    @property
    def rejected(self) -> NDArray[np.int64]:
        return self._tokens["rejected"]

    @property
    def fields(self) -> Mapping[str, Any]:
        """The row's other columns, each read when it is looked up."""
        return _Fields(self._pairs._source, self._index)

    def text(self, tokenizer: TokenizerLike | None = None) -> Texts:
        """The three decoded. Without a tokenizer, they are what the set's text columns hold."""
        from tokenreel._pairs.layout import REBEL
        from tokenreel._pairs.source import PAD_TEXT

        source, chosen = self._pairs._source, self._pairs._tokenizer if tokenizer is None else tokenizer
        if chosen is not None:
            return Texts(*(decoder_for(chosen).decode(self._tokens[part]) for part in Texts._fields))
        if not self._pairs._has_text:
            raise WrongType(f"{self._pairs.name} has no text columns for its tokens. Give a tokenizer")
        texts = (str(source.cell(self._index, source.texts[part]) or "") for part in Texts._fields)
        return Texts(*(text.replace(PAD_TEXT, "") if source.layout.family == REBEL else text for text in texts))

    def _described(self) -> dict[str, Any]:
        """All that `show` prints of it."""
        from tokenreel._pairs.layout import candidate_columns, has_numbers, score_columns

        table, fields = self._pairs._source.table, self.fields
        row: dict[str, Any] = {
            "pair": self._index,
            **{f"{part}_ids": ids.tolist() for part, ids in self._tokens.items()},
        }
        row |= self.text()._asdict() if self._pairs._has_text else {}
        row |= {"gap": fields["gap"]} if has_numbers(table, "gap") else {}
        sides = zip(("chosen", "rejected"), zip(*score_columns(table), strict=True), strict=False)
        row["scores"] = {part: {name: fields[name] for name in names} for part, names in sides}
        roles = [
            (fields[name], role) for name, role in (("chosen", "chosen"), ("reject", "rejected")) if name in fields
        ]
        row["candidates"] = [
            {
                "name": name,
                "reward": reward and fields[reward],
                "role": next((role for text, role in roles if text == fields[name]), None),
                "text": fields[name],
            }
            for name, reward in candidate_columns(table)
        ]
        return row

    def __repr__(self) -> str:
        return f"<Pair {self._index}>"


class _Fields(Mapping[str, Any]):
    def __init__(self, source: "Source", row: int) -> None:
        self._source, self._row = source, row
        self._names = [name for name in source.table.names if name not in source.layout.tokens.values()]

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        self._source.table.require(name)
        return self._source.cell(self._row, name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<fields {', '.join(self._names)}>"


class Pairs:
    """The pairs of one split. Get one from `open_pairs`."""

    def __init__(
        self,
        paths: Sequence[Path],
        other_splits: Mapping[str, Sequence[Path]],
        named: Mapping[str, str],
        pad: int | None,
        eos: int | None,
        tokenizer: TokenizerLike | None,
    ) -> None:
        from tokenreel._pairs.layout import choose_layout
        from tokenreel._pairs.source import Source
        from tokenreel._tables.reading import Table

        self._arguments = paths, other_splits, named, pad, eos, tokenizer
        self._other_splits, self._tokenizer = other_splits, tokenizer
        table = Table(paths)
        self._source = Source(table, choose_layout(table, named), pad, eos, tokenizer)

    @property
    def name(self) -> str:
        """The path of its file, or what its shards' paths begin with."""
        return shown(str(name_of(self._source.table.paths)))

    @property
    def _has_text(self) -> bool:
        return self._tokenizer is not None or len(self._source.texts) == len(Texts._fields)

    def __len__(self) -> int:
        return self._source.table.num_rows

    @overload
    def __getitem__(self, index: int) -> Pair: ...
    @overload
    def __getitem__(self, index: slice | Indices) -> list[Pair]: ...
    def __getitem__(self, index: int | slice | Indices) -> Pair | list[Pair]:
        if isinstance(index, slice | Iterable):
            numbers = positions("pair", range(len(self))[index] if isinstance(index, slice) else index, len(self))
            return [Pair(self, number) for number in numbers.tolist()]
        return Pair(self, from_either_end("pair", index, len(self)))

    def __iter__(self) -> Iterator[Pair]:
        return map(partial(Pair, self), range(len(self)))

    def batch(self, number: int, size: int) -> list[Pair]:
        """Batch `number`, counted from 0, in the stored order. The last may be short."""
        size = whole_number("size", size, 1)
        start = position("batch", number, -(-len(self) // size)) * size
        return self[start : start + size]

    def select(self, policy: Callable[..., Indices], /, *args: Any, **kwargs: Any) -> list[Pair]:
        """The pairs whose numbers `policy(*args, **kwargs)` returns."""
        if not callable(policy):
            raise WrongType(f"policy is {policy!r}; expected a function that returns pair numbers")
        return self[positions("pair", policy(*args, **kwargs), len(self))]

    def where(
        self,
        column: str,
        condition: Callable[[Any], object] | None = None,
        *,
        largest: int | None = None,
        smallest: int | None = None,
    ) -> list[Pair]:
        """The pairs whose value in `column` passes `condition`, or of those the `largest` or `smallest` few.

        Only that column is read. Nulls and NaNs never match.
        """
        from tokenreel._tables.reading import holds_numbers, is_list

        table, count = self._source.table, optional_number("smallest", smallest)
        count = whole_number("largest", largest) if largest is not None else count
        if None not in (largest, smallest) or (count is None if condition is None else not callable(condition)):
            raise WrongType("give a function of the value as the condition, or one of largest and smallest")
        table.require(column)
        if count is not None and (is_list(kind := table.schema.field(column).type) or not holds_numbers(kind)):
            raise table.refuse(column, f"holds {kind}; expected one number for each pair")
        values = (value for piece in table.pieces([column]) for value in piece.columns[column].to_pylist())
        kept = [
            (index, value if count is not None else None)
            for index, value in enumerate(values)
            if value is not None and value == value and (condition is None or condition(value))
        ]
        if count is not None:
            kept = sorted(kept, key=lambda each: each[1] or 0, reverse=largest is not None)[:count]
        return [Pair(self, index) for index, _ in kept]

    def export(
        self,
        path: PathLike,
        pairs: Iterable[Pair] | Indices | None = None,
        *,
        fields: Sequence[str] | None = None,
        tokenizer: TokenizerLike | None = None,
        format: str | None = None,
        spreadsheet: bool = False,
        overwrite: bool = False,
    ) -> Path:
        """Writes some `pairs`, or all, as .jsonl, .csv or .parquet. `fields` are the rewards unless given."""
        from tokenreel._pairs.exporting import export

        if pairs is not None and not isinstance(pairs, Iterable):
            raise WrongType(f"pairs is {reprlib.repr(pairs)}; expected a list of pairs or of their numbers")
        chosen = (
            range(len(self)) if pairs is None else [each.index if isinstance(each, Pair) else each for each in pairs]
        )
        target, switches = absolute_path("path", path), (flag("spreadsheet", spreadsheet), flag("overwrite", overwrite))
        export(self, target, positions("pair", chosen, len(self)), fields, tokenizer, format, *switches)
        return target

    def __reduce__(self) -> tuple[Any, ...]:
        return Pairs, self._arguments

    def __repr__(self) -> str:
        return f"<Pairs {self.name!r}: {len(self):,} of the {self._source.layout.family} family>"


def open_pairs(
    path: PathLike | Iterable[PathLike],
    split: str | None = None,
    *,
    prompt: str | None = None,
    chosen: str | None = None,
    rejected: str | None = None,
    pad: int | None = None,
    eos: int | None = None,
    tokenizer: TokenizerLike | None = None,
) -> Pairs:
    """Opens tokenized preference pairs, reading only the files' footers.

    `path` is a Parquet or Arrow file, a glob, a list or a dataset folder, whose `split` is `train`
    unless given. The columns of REBEL, TRL and open-instruct are recognised; `prompt`, `chosen` and
    `rejected` name others. `pad` is the id to strip, and `eos` the id that ends a response.
    """
    paths: list[Path] = []
    others: dict[str, list[Path]] = {}
    with file_errors():
        for name in data_paths("path", listed("path", path), index_folder()):
            if not (tables := tables_at(name)):
                kind = InvalidInput if name.is_file() else MissingFile
                raise kind(f"{name}: found no Parquet or Arrow files")
            paths += (own := choose_split(name, tables, split))
            others |= {label: files for label, files in splits_of(name, tables).items() if files[0] not in own}
        named = {"prompt": prompt, "chosen": chosen, "rejected": rejected}
        named_columns = {part: column for part, column in named.items() if column is not None}
        ids = optional_number("pad", pad, -(2**63)), optional_number("eos", eos)
        return Pairs(paths, others, named_columns, *ids, tokenizer)
