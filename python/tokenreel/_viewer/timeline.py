"""A run from end to end, in an amount of data and of work that does not grow with it."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenreel._display import short_names
from tokenreel._errors import InvalidInput
from tokenreel._leg import Leg
from tokenreel._run import Run
from tokenreel._safe_text import safe
from tokenreel._viewer.loss import Loss

_BINS = 160
_SAMPLED = 200
_NAMED_SOURCES = 7
_MOST_EPOCH_MARKS = 12
_MOST_MARKS = 60
_LOSS_BINS = 700
_SPIKES = 5
# How many times the usual jitter a spike stands out.
_SPIKE_RATIO = 6


class _Mark(NamedTuple):
    step: int
    is_epoch: bool
    label: str


def timeline(run: Run, loss: Loss | None, palette: dict[str, int]) -> dict[str, Any]:
    """`palette` has the colours that other runs gave their sources, and gains this run's."""
    count = min(_BINS, run.num_steps)
    edges = [run.num_steps * number // count for number in range(count + 1)]
    bounds = [run._clock.samples_of(edge).stop if edge else 0 for edge in edges]
    # Counting through a shuffle of several sources would read all of it.
    is_estimate = (
        len(run.sources) > 1 and len(run) > _BINS * _SAMPLED and any(leg.shuffles_sources for leg in run._legs)
    )
    shares = [_sampled(run, *each) if is_estimate else run._samples_by_source(*each) for each in pairwise(bounds)]
    sizes = [min(stop - start, _SAMPLED) if is_estimate else stop - start for start, stop in pairwise(bounds)]
    totals, names = sum(shares, Counter[str]()), short_names(run)
    largest = {name for name, _ in totals.most_common(_NAMED_SOURCES)}
    named = [name for name in names if name in largest]
    colours = _colours(named, palette)
    series: list[dict[str, Any]] = [
        {
            "name": names[name],
            "source": list(names).index(name),
            "colour": colours[name],
            "shares": [each[name] / size for each, size in zip(shares, sizes, strict=True)],
        }
        for name in named
    ]
    if others := len(+totals) - len(named):
        rest = [
            (each.total() - sum(each[name] for name in named)) / size for each, size in zip(shares, sizes, strict=True)
        ]
        series.append({"name": f"{others:,} others", "source": None, "colour": _NAMED_SOURCES, "shares": rest})
    return {
        "edges": edges,
        "series": series,
        "is_estimate": is_estimate,
        "marks": _shown_marks([*_landmarks(run), *_epochs(run, named, names)]),
        "loss": None if loss is None else _curve(loss, run.num_steps),
    }


def _colours(sources: Sequence[str], palette: dict[str, int]) -> dict[str, int]:
    """A source keeps its colour from run to run, unless another of this run's has it."""
    colours: dict[str, int] = {}
    for source in sorted(sources, key=lambda source: source not in palette):
        free = [colour for colour in range(_NAMED_SOURCES) if colour not in colours.values()]
        least_used = min(free, key=list(palette.values()).count)
        usual = palette.setdefault(source, least_used)
        colours[source] = usual if usual in free else least_used
    return colours


def _sampled(run: Run, start: int, stop: int) -> Counter[str]:
    drawn = start + np.random.default_rng(start).choice(stop - start, min(stop - start, _SAMPLED), replace=False)
    try:
        spans = run._reader.locate(drawn.astype(np.uint64)).span_table()
    except InvalidInput:
        return Counter()
    return Counter(
        run._corpora[source].name for source in spans[np.unique(spans[:, 0], return_index=True)[1], 1].tolist()
    )


def _shown_marks(marks: Sequence[_Mark]) -> list[dict[str, Any]]:
    """One for each step. Only epochs are thinned out: they come in any number, and can be told from their neighbours."""
    kept, epochs = [mark for mark in marks if not mark.is_epoch], sorted(mark for mark in marks if mark.is_epoch)
    if epochs and (room := _MOST_MARKS - len(kept)) > 0:
        kept += epochs[:: -(-len(epochs) // room)]
    labels = defaultdict[int, list[str]](list)
    for mark in sorted(set(kept)):
        labels[mark.step].append(mark.label)
    return [{"step": step, "label": safe(", ".join(own))} for step, own in labels.items()]


def _landmarks(run: Run) -> Iterator[_Mark]:
    first, stages = 0, _stage_starts(run)
    yield from (_Mark(step, False, f"stage {number}") for number, step in enumerate(stages, 2))
    for earlier, leg in zip([None, *run._legs], run._legs, strict=False):
        epochs = _epoch_starts(leg)
        if earlier is not None:
            yield _Mark(run._clock.step_of(first), False, "restart")
            # A leg does not name the epoch that it begins with, but the one before names what would have come next.
            if _reads_on(earlier, leg):
                epochs += [
                    (0, label) for sample, label in _epoch_starts(earlier) if sample == earlier.clock.num_samples
                ]
        for phase in leg.phases:
            if first <= phase.samples.start < first + leg.clock.num_samples:
                yield _Mark(run._clock.step_of(phase.samples.start), False, phase.description)
        for sample, label in epochs:
            if sample < leg.clock.num_samples:
                step = run._clock.step_of(first + sample)
                yield _Mark(step, True, f"stage {bisect_right(stages, step) + 1}: " * bool(stages) + label)
        first += leg.clock.num_samples


def _epoch_starts(leg: Leg) -> list[tuple[int, str]]:
    return [(sample, label) for sample, label in leg.landmarks if label.startswith("epoch")]


def _stage_starts(run: Run) -> list[int]:
    """The first step of each of Nanotron's later stages. A leg alone cannot tell which stage it begins in."""
    starts: list[int] = []
    changes: list[dict[str, Any]] = [run._settings | {"step": 1}, *run._settings.get("restarts", ())]
    for settings in changes:
        if "stages" in settings:
            given = [int(stage["step"]) for stage in settings["stages"] or ()]
            starts = [step for step in starts if step < settings["step"]]
            starts += [step for step in given if settings["step"] <= step <= run.num_steps]
    return starts


def _reads_on(earlier: Leg, later: Leg) -> bool:
    """Whether a restart leaves epochs as long as they were. Finished stages take their corpora with them."""
    before, after = ([corpus.name for corpus in leg.corpora] for leg in (earlier, later))
    return (
        before[-len(after) :] == after and earlier.clock.stretches[-1].batch_size == later.clock.stretches[0].batch_size
    )


def _epochs(run: Run, sources: Sequence[str], names: dict[str, str]) -> Iterator[_Mark]:
    """Where the run has taken whole epochs' worth of a source. A shuffle of all sources has its own epochs."""
    if any(leg.shuffles_sources for leg in run._legs):
        return
    taken, sizes = run._samples_by_source(0, len(run)), run._epoch_samples()
    for source in sources:
        epochs = int((taken[source] - 1) // size) if (size := sizes[source] or 0) else 0
        for done in range(1, epochs + 1)[:: epochs * len(sources) // _MOST_EPOCH_MARKS + 1]:
            # The first sample beyond the epoch, which comes long after its last if the source pauses.
            sample = bisect_right(
                range(len(run)), done * size, key=lambda last: run._samples_by_source(0, last + 1)[source]
            )
            yield _Mark(run._clock.step_of(sample), True, f"{names[source]}: " * (len(names) > 1) + f"epoch {done + 1}")


def _curve(loss: Loss, num_steps: int) -> dict[str, Any]:
    """The lowest and the highest point of each stretch, so that no spike is lost. What is not finite counts as highest."""
    is_finite = np.isfinite(loss.values)
    values = np.where(is_finite, loss.values, np.inf)
    kept = np.union1d(*_extremes(loss.steps, values, num_steps))
    failures = loss.steps[~is_finite & np.append(True, is_finite[:-1])].tolist()
    return {
        "points": [[int(loss.steps[at]), float(values[at]) if is_finite[at] else None] for at in kept],
        "spikes": _spikes(loss.steps[is_finite], values[is_finite], num_steps),
        # The last may be the one that the run never recovered from.
        "not_finite": failures[:-1][: _SPIKES - 1] + failures[-1:],
    }


def _extremes(steps: NDArray[np.int64], values: NDArray[np.float64], num_steps: int) -> tuple[list[int], list[int]]:
    """The places of each stretch's lowest value, and of its highest."""
    starts = np.unique((steps - 1) * _LOSS_BINS // num_steps, return_index=True)[1]
    stretches = list(zip(starts.tolist(), np.split(values, starts[1:]), strict=True))
    return (
        [start + int(np.argmin(some)) for start, some in stretches],
        [start + int(np.argmax(some)) for start, some in stretches],
    )


def _spikes(steps: NDArray[np.int64], values: NDArray[np.float64], num_steps: int) -> list[int]:
    if len(values) < 2:
        return []
    troughs, peaks = _extremes(steps, values, num_steps)
    lows, highs = values[troughs], values[peaks]
    # A spike stands above what comes before it as well as after.
    heights = highs - [max(lows[max(0, at - 3) : at + 1].min(), lows[at : at + 4].min()) for at in range(len(lows))]
    # With one point to a stretch, most heights are zero.
    jitter = max(np.median(heights), np.median(np.abs(np.diff(values))))
    # The first stretch has nothing to rise from, and the way down from a spike is no new one.
    tops = [
        at
        for at in range(1, len(highs))
        if highs[at - 1] < highs[at] == highs[max(0, at - 3) : at + 4].max() and heights[at] > _SPIKE_RATIO * jitter
    ]
    return sorted(int(steps[peaks[at]]) for at in sorted(tops, key=lambda at: -heights[at])[:_SPIKES])
