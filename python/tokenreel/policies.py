"""Ready policies for `Run.select`, as in `run.select(policies.random, run, 10)`.

`random` and `evenly_spaced` also take a set of pairs or a count in place of the run.
"""

from collections.abc import Callable, Sized
from itertools import islice

import numpy as np

from tokenreel import _arguments
from tokenreel._run import Run
from tokenreel._sample import Sample

__all__ = ["evenly_spaced", "random", "where"]


def random(run: Sized | int, n: int, seed: int = 0) -> list[int]:
    """`n` different sample numbers drawn at random, in rising order."""
    count, n = _count_and_n(run, n)
    generator = np.random.default_rng(_arguments.whole_number("seed", seed))
    return sorted(generator.choice(count, n, replace=False).tolist())


def evenly_spaced(run: Sized | int, n: int) -> list[int]:
    """`n` sample numbers from the first to the last."""
    count, n = _count_and_n(run, n)
    return [place * (count - 1) // max(n - 1, 1) for place in range(n)]


def where(
    run: Run,
    predicate: Callable[[Sample], object],
    *,
    among: _arguments.Indices | None = None,
    limit: int | None = None,
) -> list[int]:
    """The numbers of the samples that `predicate` accepts: the first `limit`, of all or of those `among`."""
    samples = run._iterate(range(len(run)) if among is None else among)
    return [sample.index for sample in islice(filter(predicate, samples), _arguments.optional_number("limit", limit))]


def _count_and_n(run: Sized | int, n: int) -> tuple[int, int]:
    count = len(run) if isinstance(run, Sized) else _arguments.whole_number("run", run)
    return count, _arguments.whole_number("n", n, most=count)
