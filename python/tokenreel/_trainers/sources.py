"""A recipe's `data` and `weights`."""

import math
import numbers
import reprlib
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from tokenreel._arguments import PathLike, absolute_path
from tokenreel._corpus import Corpus, Options, listed
from tokenreel._errors import InvalidInput, WrongType
from tokenreel._formats import FileSet, find_files

Data: TypeAlias = PathLike | Corpus | Iterable[PathLike | Corpus]


def open_datasets(data: Data, options: Options, name: str = "data") -> list[Corpus]:
    """A corpus for each token file. The parts of one file are one corpus, never a blend."""
    opened: dict[FileSet, Corpus] = {}
    corpora: list[Corpus] = []
    for are_open, items in groupby(listed(name, data), key=lambda item: isinstance(item, Corpus)):
        if are_open:
            corpora += items
            continue
        for files in find_files([absolute_path(name, item) for item in items]):
            if files not in opened:
                opened[files] = Corpus([files], options)
            corpora.append(opened[files])
    return corpora


def checked_weights(weights: object, corpora: Sequence[Corpus]) -> list[float]:
    given: list[Any] = list(weights) if isinstance(weights, list | tuple | np.ndarray) else [weights]
    for value in given:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise WrongType(f"weights has {reprlib.repr(value)}; expected a list of numbers")
    values = [float(value) for value in given]
    if len(values) != len(corpora):
        raise InvalidInput(f"weights has {len(values)} values for {len(corpora)} datasets; expected one for each")
    if min(values) < 0 or not 0 < sum(values) < math.inf:
        raise InvalidInput(f"weights are {reprlib.repr(values)}; expected finite numbers from 0 up, not all 0")
    return values


def normalised(weights: Sequence[float]) -> list[float]:
    """Divides by NumPy's sum, as the trainers do: another order of adding would change the blend."""
    array = np.array(weights, np.float64)
    return [float(weight) for weight in array / np.sum(array)]
