"""The step clock: which samples each step reads, and which rank gets each."""

import reprlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenreel._arguments import MOST_SAMPLES, optional_number, position, whole_number
from tokenreel._errors import InvalidInput, OutOfRange, WrongType


class Layout(NamedTuple):
    """How a batch is shared among data-parallel ranks."""

    micro_batch_size: int | None = None
    data_parallel: int | None = None
    is_interleaved: bool = False
    """Whether ranks take samples in turn, rather than micro batches."""

    @classmethod
    def checked(cls, micro_batch_size: int | None, data_parallel: int | None, is_interleaved: bool = False) -> "Layout":
        micro = optional_number("micro_batch_size", micro_batch_size, 1)
        return cls(micro, optional_number("data_parallel", data_parallel, 1), is_interleaved)

    def round_size(self, batch_size: int) -> int | None:
        """The samples in one micro batch of every rank. A factor that fills the batch settles the other."""
        size = (self.micro_batch_size or 1) * (self.data_parallel or 1)
        return size if (self.micro_batch_size and self.data_parallel) or size == batch_size else None


class Stretch(NamedTuple):
    """Consecutive steps of one size."""

    steps: int
    batch_size: int
    layout: Layout


class Clock:
    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = [stretch for stretch in stretches if stretch.steps > 0]
        self._steps_before = list(accumulate((stretch.steps for stretch in self.stretches), initial=0))
        self._samples_before = list(accumulate((each.steps * each.batch_size for each in self.stretches), initial=0))
        self.num_steps, self.num_samples = self._steps_before[-1], self._samples_before[-1]
        if not self.stretches:
            raise InvalidInput("these settings leave no step to take")
        whole_number("steps x batch_size", self.num_samples, most=MOST_SAMPLES)
        for _, batch_size, (micro, ranks, _) in self.stretches:
            if batch_size % ((micro or 1) * (ranks or 1)):
                raise InvalidInput(
                    f"batch_size {batch_size} is no multiple of micro_batch_size {micro or 1} x data_parallel "
                    f"{ranks or 1}. batch_size is the global batch, in sequences"
                )

    @classmethod
    def steady(cls, steps: int, batch_size: int, layout: Layout, after: int = 0) -> "Clock":
        """The steps up to `steps` that come `after` those done."""
        return cls(
            [Stretch(whole_number("steps", steps, 1) - after, whole_number("batch_size", batch_size, 1), layout)]
        )

    def until(self, steps: int) -> "Clock":
        pairs = zip(self.stretches, self._steps_before, strict=False)
        return Clock([stretch._replace(steps=min(stretch.steps, steps - before)) for stretch, before in pairs])

    def _stretch_of(self, step: int) -> int:
        if not 1 <= step <= self.num_steps:
            raise OutOfRange(
                f"there is no step {step}: steps count from 1, as trainers log them, up to {self.num_steps}"
            )
        return bisect_right(self._steps_before, step - 1) - 1

    def samples_of(self, step: int) -> range:
        step = whole_number("step", step, least=-(2**63))
        number = self._stretch_of(step)
        size = self.stretches[number].batch_size
        start = self._samples_before[number] + (step - 1 - self._steps_before[number]) * size
        return range(start, start + size)

    def step_of(self, sample: int) -> int:
        number = bisect_right(self._samples_before, sample, hi=len(self.stretches)) - 1
        within = (sample - self._samples_before[number]) // self.stretches[number].batch_size
        return self._steps_before[number] + within + 1

    def steps_of(self, samples: NDArray[np.uint64]) -> NDArray[np.int64]:
        numbers, starts = samples.astype(np.int64), np.array(self._samples_before[:-1])
        within = np.searchsorted(starts, numbers, "right") - 1
        sizes = np.array([stretch.batch_size for stretch in self.stretches])
        steps: NDArray[np.int64] = (
            np.array(self._steps_before)[within] + (numbers - starts[within]) // sizes[within] + 1
        )
        return steps

    def places_of(self, step: int, rank: int) -> NDArray[np.intp]:
        """The places in a step's batch that go to `rank`."""
        _, size, (micro, ranks, is_interleaved) = self.stretches[self._stretch_of(step)]
        turn = 1 if is_interleaved or ranks in (1, size) else micro
        if ranks is None or turn is None:
            missing = ["data_parallel"] * (ranks is None) + ["micro_batch_size"] * (turn is None)
            raise WrongType(f"to tell which samples a rank got, give {' and '.join(missing)}")
        return np.flatnonzero(np.arange(size) // turn % ranks == position("rank", rank, ranks))


def checked_steps(name: str, steps: object) -> list[range]:
    """A list of steps, ranges and "A:B", which includes both ends."""
    if steps is None:
        return []
    items = steps if isinstance(steps, Iterable) and not isinstance(steps, str | range) else [steps]
    return [step_range(name, item) for item in items]


def step_range(name: str, steps: object) -> range:
    if isinstance(steps, range):
        return steps
    if not isinstance(steps, str):
        step = whole_number(name, steps, 1)
        return range(step, step + 1)
    try:
        first, last = map(int, steps.split(":") if ":" in steps else [steps, steps])
    except ValueError:
        first, last = 0, 0
    if not 1 <= first <= last:
        raise InvalidInput(
            f"{name} has {reprlib.repr(steps)}; expected A:B, the first and the last step, counted from 1"
        )
    return range(first, last + 1)
