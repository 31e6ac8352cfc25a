"""Batch sizes that change as a run goes on."""

import math
import reprlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tokenreel._arguments import MOST_SAMPLES, whole_number
from tokenreel._clock import Layout, Stretch
from tokenreel._errors import InvalidInput

Schedule: TypeAlias = str | Mapping[int | str, int]

_FACTORS = {"K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


def amount(value: object) -> object:
    """Reads "2.4B" as Megatron does."""
    if not isinstance(value, str):
        return value
    text = value.strip().upper()
    try:
        return int(float(text[:-1] if text[-1:] in _FACTORS else text) * _FACTORS.get(text[-1:], 1))
    except (ValueError, OverflowError):
        return value


def checked_schedule(schedule: Schedule) -> list[tuple[int, int]]:
    """Thresholds and batch sizes, from a mapping or from text such as "0:16 2.4B:320"."""
    pairs: Sequence[Sequence[object]] = []
    if isinstance(schedule, str):
        pairs = [entry.split(":") for entry in schedule.replace(",", " ").split()]
    elif isinstance(schedule, Mapping):
        pairs = list(schedule.items())
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise InvalidInput(f'batch_schedule is {reprlib.repr(schedule)}; expected pairs such as "0:16 2.4B:320"')
    entries = sorted(
        (
            whole_number("a threshold of batch_schedule", amount(threshold)),
            whole_number("a batch size", amount(size), 1),
        )
        for threshold, size in pairs
    )
    if entries[0][0] != 0 or len(dict(entries)) < len(entries):
        raise InvalidInput(
            f"batch_schedule has thresholds {[entry[0] for entry in entries]}; expected them to rise from 0"
        )
    return entries


@dataclass(frozen=True)
class Growth:
    """Megatron's batch size, as a function of the samples consumed."""

    phase: Callable[[int], int]
    """Never falls as samples are consumed."""
    size_of: Callable[[int], int]

    @classmethod
    def of_schedule(cls, entries: Sequence[tuple[int, int]], seq_len: int) -> "Growth":
        thresholds = [tokens // seq_len for tokens, _ in entries]
        return cls(lambda consumed: bisect_right(thresholds, consumed) - 1, lambda phase: entries[phase][1])

    @classmethod
    def of_rampup(cls, start: int, increment: int, samples: int, batch_size: int) -> "Growth":
        increments, rest = divmod(batch_size - start, increment)
        if increments < 1 or rest:
            raise InvalidInput(f"Megatron cannot ramp up from {start} to {batch_size} in increments of {increment}")
        return cls(
            lambda consumed: increments if consumed > samples else int(consumed / (samples / increments)),
            lambda phase: start + phase * increment,
        )

    def stretches(
        self, layout: Layout, consumed: int, *, steps: float = math.inf, until: float = math.inf
    ) -> list[Stretch]:
        """The next `steps`, or those that begin before `until` samples have been consumed."""
        found = []
        while steps > 0 and consumed < until:
            phase = self.phase(consumed)
            size = self.size_of(phase)
            starts = range(consumed, int(min(until, consumed + steps * size, consumed + MOST_SAMPLES + size)), size)
            found.append(Stretch(bisect_left(starts, phase + 1, key=self.phase), size, layout))
            steps, consumed = steps - found[-1].steps, consumed + found[-1].steps * size
            whole_number("steps x batch_size", consumed, most=MOST_SAMPLES)
        return found
