"""A recipe's `data` and `weights`."""

import math
import numbers
import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tokenreel import _core
from tokenreel._arguments import PathLike, absolute_path
from tokenreel._corpus import Corpus, is_one, listed
from tokenreel._errors import InvalidInput, WrongType
from tokenreel._formats import FileSet, Options, data_paths, find_files

Data: TypeAlias = PathLike | Corpus | Iterable[PathLike | Corpus]


def open_datasets(data: Data, options: Options, name: str = "data", *, joins_folders: bool = False) -> list[Corpus]:
    """A corpus for each token file, or with `joins_folders` for each folder of `.ds` files.

    The parts of one file are one corpus, never a blend.
    """

    def is_alone(item: Corpus | Path) -> bool:
        return isinstance(item, Corpus) or (joins_folders and any(item.glob("*.ds*")))

    given = listed(name, data)
    paths = iter(data_paths(name, [item for item in given if not isinstance(item, Corpus)], options.cache))
    opened: dict[FileSet, Corpus] = {}
    corpora: list[Corpus] = []
    for are_alone, items in groupby(
        (item if isinstance(item, Corpus) else next(paths) for item in given), key=is_alone
    ):
        if are_alone:
            corpora += [
                reopened(item, options) if isinstance(item, Corpus) else _open_folder(item, options) for item in items
            ]
            continue
        for files in find_files([absolute_path(name, item) for item in items]):
            if files not in opened:
                opened[files] = Corpus([files], options)
            corpora.append(opened[files])
    for file in (file for corpus in corpora for file in corpus._files if options.is_bare and file.unindexed_bytes):
        raise InvalidInput(
            f"{file.name}.bin is longer than its index says, and this trainer reads it all. Move the .idx away"
        )
    return corpora


def _open_folder(folder: PathLike, options: Options) -> Corpus:
    path = absolute_path("data", folder)
    return Corpus([files for files in find_files([path]) if files.name.suffix == ".ds"], options, name=str(path))


def reopened(corpus: Corpus, options: Options) -> Corpus:
    """The corpus itself, unless the recipe asks to read it in another way."""
    changes = {
        key: value for key in ("dtype", "eos", "bos", "column", "pad") if (value := getattr(options, key)) is not None
    }
    if options.is_bare and any(file.has_header for file in corpus._files):
        changes["is_bare"] = True
    return Corpus(corpus._file_sets, replace(corpus._options, **changes)) if changes else corpus


def is_single(data: Data, corpora: Sequence[Corpus]) -> bool:
    """Whether `data` is one dataset and not a list of them. The shell's list of one file's parts is one."""
    return len(corpora) == 1 and (is_one(data) or len(listed("data", data)) > 1)


def file_windows(corpora: Sequence[Corpus], count: Callable[[int], int]) -> list[tuple[int, int, int]]:
    """A stretch for `Order.windows` for each file; `count` gives the windows in so many tokens."""
    return [
        (source, end - file.num_tokens, count(file.num_tokens))
        for source, corpus in enumerate(corpora)
        for file, end in zip(corpus._files, corpus._file_ends, strict=True)
    ]


def windows_by_source(stretches: Sequence[tuple[int, int, int]]) -> list[int]:
    return [sum(count for *_, count in own) for _, own in groupby(stretches, key=lambda stretch: stretch[0])]


def first_overdrawn(
    blend: _core.Order, weights: Sequence[float], sizes: Sequence[int], stop: int
) -> tuple[int, int] | None:
    """The first position before `stop` at which a dataset has no sample left, and that dataset."""
    # No dataset gets a whole sample ahead of its share, so mostly the blend need not be built to know.
    doubtful = [dataset for dataset, weight in enumerate(weights) if weight * stop + 1 > sizes[dataset]]
    found = [(blend.position_of(dataset, max(0, sizes[dataset])), dataset) for dataset in doubtful]
    return min(
        ((position, dataset) for position, dataset in found if position is not None and position < stop), default=None
    )


def checked_weights(weights: object, corpora: Sequence[Corpus]) -> list[float]:
    given: list[Any] = list(weights) if isinstance(weights, list | tuple | np.ndarray) else [weights]
    for value in given:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise WrongType(f"weights has {reprlib.repr(value)}; expected a list of numbers")
    # Python's `sum` rounds differently around an int.
    values = [int(value) if isinstance(value, numbers.Integral) else float(value) for value in given]
    if len(values) != len(corpora):
        raise InvalidInput(f"weights has {len(values)} values for {len(corpora)} datasets; expected one for each")
    if min(values) < 0 or not 0 < sum(values) < math.inf:
        raise InvalidInput(f"weights are {reprlib.repr(values)}; expected finite numbers from 0 up, not all 0")
    return values


def normalised(weights: Sequence[float]) -> list[float]:
    """Divides by NumPy's sum, as the trainers do: another order of adding would change the blend."""
    array = np.array(weights, np.float64)
    return [float(weight) for weight in array / np.sum(array)]
