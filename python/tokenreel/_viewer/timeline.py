"""A run from end to end, in an amount of data and of work that does not grow with it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tokenreel._display import short_names
from tokenreel._errors import InvalidInput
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


def timeline(run: Run, loss: Loss | None) -> dict[str, Any]:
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
    series: list[dict[str, Any]] = [
        {
            "name": names[name],
            "source": list(names).index(name),
            "shares": [each[name] / size for each, size in zip(shares, sizes, strict=True)],
        }
        for name in named
    ]
    if others := len(+totals) - len(named):
        rest = [
            (each.total() - sum(each[name] for name in named)) / size for each, size in zip(shares, sizes, strict=True)
        ]
        series.append({"name": f"{others:,} others", "source": None, "shares": rest})
    marks = sorted({*_landmarks(run), *_epochs(run, named, names)})
    return {
        "edges": edges,
        "series": series,
        "is_estimate": is_estimate,
        "marks": [{"step": step, "label": safe(label)} for step, label in marks[:: len(marks) // _MOST_MARKS + 1]],
        "loss": None if loss is None else _curve(loss, run.num_steps),
    }


def _sampled(run: Run, start: int, stop: int) -> Counter[str]:
    drawn = start + np.random.default_rng(start).choice(stop - start, min(stop - start, _SAMPLED), replace=False)
    try:
        spans = run._reader.locate(drawn.astype(np.uint64)).span_table()
    except InvalidInput:
        return Counter()
    return Counter(
        run._corpora[source].name for source in spans[np.unique(spans[:, 0], return_index=True)[1], 1].tolist()
    )


def _landmarks(run: Run) -> Iterator[tuple[int, str]]:
    first = 0
    for leg in run._legs:
        phases = [(phase.samples.start - first, phase.description) for phase in leg.phases]
        for sample, label in [*[(0, "restart")] * bool(first), *phases, *leg.landmarks]:
            if 0 <= sample < leg.clock.num_samples:
                yield run._clock.step_of(first + sample), label
        first += leg.clock.num_samples


def _epochs(run: Run, sources: Sequence[str], names: dict[str, str]) -> Iterator[tuple[int, str]]:
    """Where the run has taken whole epochs' worth of a source. A shuffle of all sources has its own epochs."""
    if any(leg.shuffles_sources for leg in run._legs):
        return
    taken, sizes = run._samples_by_source(0, len(run)), run._epoch_samples()
    for source in sources:
        epochs = int((taken[source] - 1) // size) if (size := sizes[source] or 0) else 0
        for done in range(1, epochs + 1)[:: epochs * len(sources) // _MOST_EPOCH_MARKS + 1]:
            sample = bisect_left(range(len(run)), done * size, key=lambda stop: run._samples_by_source(0, stop)[source])
            yield (
                run._clock.step_of(min(sample, len(run) - 1)),
                f"{names[source]}: " * (len(names) > 1) + f"epoch {done + 1}",
            )


def _curve(loss: Loss, num_steps: int) -> dict[str, Any]:
    """The lowest and the highest point of each stretch, so that no spike is lost. What is not finite counts as highest."""
    values = np.where(np.isfinite(loss.values), loss.values, np.inf)
    starts = np.unique((loss.steps - 1) * _LOSS_BINS // num_steps, return_index=True)[1]
    stretches = list(zip(starts.tolist(), np.split(values, starts[1:]), strict=True))
    kept = sorted({start + int(pick(some)) for start, some in stretches for pick in (np.argmin, np.argmax)})
    peaks = np.array([start + int(np.argmax(some)) for start, some in stretches])
    # A spike stands above what comes before it as well as after, which the start of a falling curve does not.
    lows = np.array([np.min(some) for _, some in stretches])
    with np.errstate(invalid="ignore"):
        around = np.array(
            [max(lows[max(0, at - 3) : at + 1].min(), lows[at : at + 4].min()) for at in range(len(lows))]
        )
        heights = np.nan_to_num(values[peaks] - around, nan=0, posinf=1e30)
    is_top = np.array([values[peaks[at]] >= values[peaks[max(0, at - 3) : at + 4]].max() for at in range(len(peaks))])
    # The steps after a NaN, or on the way down from a spike, are no new ones.
    is_top[1:] &= values[peaks[1:]] > values[peaks[:-1]]
    tallest = [
        at
        for at in np.argsort(-heights, kind="stable")
        if is_top[at] and heights[at] > _SPIKE_RATIO * np.median(heights)
    ][:_SPIKES]
    return {
        "points": [[int(loss.steps[at]), float(values[at]) if values[at] < np.inf else None] for at in kept],
        "spikes": sorted(int(loss.steps[peaks[at]]) for at in tallest),
    }
