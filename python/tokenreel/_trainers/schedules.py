"""Orders of your own design: sources, mixed in phases."""

import copy
import hashlib
import numbers
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from tokenreel import _core
from tokenreel._arguments import MOST_SEQ_LEN, PathLike, choice, whole_number
from tokenreel._clock import Clock, Layout
from tokenreel._corpus import Corpus, listed
from tokenreel._errors import InvalidInput, WrongType, warn
from tokenreel._formats import FileSet, Options, data_paths, find_files
from tokenreel._leg import Checkpoint, Leg
from tokenreel._run import Run
from tokenreel._tokenizer import TokenizerLike
from tokenreel._trainers.phases import checked_phases
from tokenreel._trainers.recipe import recipe
from tokenreel._trainers.sources import Data, file_windows, reopened

CONDITIONS = ("baseline", "front-load", "constant-mix", "anneal")
_MOST_EPOCHS = 50_000


@recipe
def schedule(
    checkpoint: Checkpoint,
    /,
    sources: Mapping[str, Data],
    *,
    phases: Sequence[Mapping[str, Any]],
    seq_len: int,
    batch_size: int,
    steps: int,
    seed: int = 0,
    dtype: DTypeLike | None = None,
    eos: int | None = None,
    bos: int | None = None,
    micro_batch_size: int | None = None,
    data_parallel: int | None = None,
    column: str | None = None,
    pad: int | None = None,
    tokenizer: TokenizerLike | None = None,
    cache_dir: PathLike | None = None,
) -> Leg:
    """A run that mixes named `sources` in `phases`, each with an end (`until`) and a `mix` of weights.

    A sample is `seq_len` tokens of one file. See docs/schedules.md.
    """
    if checkpoint.steps:
        raise InvalidInput("a schedule has no restarts; add a phase")
    if not isinstance(sources, Mapping) or not sources or not all(isinstance(name, str) for name in sources):
        raise WrongType("sources must map names to token files")
    clock = Clock.steady(steps, batch_size, Layout.checked(micro_batch_size, data_parallel))
    seq_len, seed = whole_number("seq_len", seq_len, 1, MOST_SEQ_LEN), whole_number("seed", seed)
    options, checked = (
        Options.checked(dtype, eos, bos, cache_dir, column, pad),
        checked_phases(phases, list(sources), clock, seq_len),
    )
    corpora = [_open_source(name, data, options) for name, data in sources.items()]
    streams = {
        corpus.name: _Stream(number, corpus, seq_len, seed, options.cache) for number, corpus in enumerate(corpora)
    }

    links, start = [], 0
    for phase in checked:
        for counts in phase.pieces(int(batch_size)):
            drawn = [(streams[name], count) for name, count in zip(phase.shares, counts, strict=True) if count]
            first_repeats = [stream.size - stream.taken for stream, _ in drawn]
            # With weights that are its counts, a blend ends on exactly those counts.
            size, orders = sum(counts), [stream.take(count) for stream, count in drawn]
            blend = _core.Order.blend(orders, [count / size for _, count in drawn], size, options.cache)
            for number, ((stream, count), repeat) in enumerate(zip(drawn, first_repeats, strict=True)):
                if 0 <= repeat < count:
                    stream.first_repeat = start + (blend.position_of(number, repeat) or 0)
            links.append((blend, 0, size))
            start += size
    for name, stream in streams.items():
        if stream.first_repeat is not None:
            warn(
                f"source {name} repeats from step {clock.step_of(stream.first_repeat)} on: the run takes {stream.taken} "
                f"samples of its {stream.size} ({stream.taken / stream.size:.2f} epochs)"
            )
    return Leg(
        _core.Order.chain(links),
        clock,
        corpora,
        [stream.size for stream in streams.values()],
        seq_len,
        seq_len,
        phases=checked,
    )


def _open_source(name: str, data: Data, options: Options) -> Corpus:
    if isinstance(data, Corpus):
        corpus = copy.copy(reopened(data, options))
        corpus._name = name
        return corpus
    files: list[FileSet] = []
    for are_opened, items in groupby(listed(name, data), key=lambda item: isinstance(item, Corpus)):
        if are_opened:
            files += [each for corpus in items for each in corpus._file_sets]
        else:
            files += find_files(data_paths(name, list(items), options.cache))
    return Corpus(files, options, name)


class _Stream:
    """A source's samples, shuffled anew for each epoch. It depends on the seed and the name, never on the phases."""

    def __init__(self, number: int, corpus: Corpus, seq_len: int, seed: int, cache: Path) -> None:
        stretches = file_windows([corpus], lambda tokens: tokens // seq_len)
        self._windows = _core.Order.windows(stretches, seq_len, seq_len).renumbered(number)
        self._name, self._seed, self._cache, self._seq_len = corpus.name, seed, cache, seq_len
        self._epochs: list[_core.Order] = []
        self.size, self.taken = self._windows.count, 0
        self.first_repeat: int | None = None

    def take(self, count: int) -> _core.Order:
        start, self.taken = self.taken, self.taken + count
        if self.taken > self.size * _MOST_EPOCHS:
            raise InvalidInput(
                f"source {self._name} has {self.size} samples of {self._seq_len} tokens within one file, and the run takes "
                f"{self.taken} or more; a source may repeat up to {_MOST_EPOCHS} times"
            )
        last = (self.taken - 1) // self.size
        for epoch in range(len(self._epochs), last + 1):
            # Stored run files depend on this derivation.
            digest = hashlib.sha256(f"{self._seed}/{epoch}/{self._name}".encode()).digest()
            self._epochs.append(self._windows.shuffled_pcg(int.from_bytes(digest[:16], "little"), 1, self._cache))
        return _core.Order.chain(
            [
                (self._epochs[epoch], max(0, start - epoch * self.size), min(self.size, self.taken - epoch * self.size))
                for epoch in range(start // self.size, last + 1)
            ]
        )


def conditions(
    *,
    web: Data,
    gold: Data,
    gold_fraction: float = 0.1,
    seq_len: int,
    batch_size: int,
    steps: int,
    seed: int = 0,
    **settings: Any,
) -> dict[str, Run]:
    """Four runs, by name: `baseline` (web only), `front-load`, `constant-mix` and `anneal`.

    The last three hold the same samples, `gold_fraction` of them gold, and differ only in order.
    Further `settings` are those of `schedule`.
    """
    given = {
        "web": web,
        "gold": gold,
        "gold_fraction": gold_fraction,
        "seq_len": seq_len,
        "batch_size": batch_size,
        "steps": steps,
    }
    make: Any = schedule
    return {
        name: make(**condition_settings({**given, "seed": seed, **settings, "condition": name})) for name in CONDITIONS
    }


def condition_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of `schedule` for one `condition` of a set."""
    rest = dict(settings)
    if missing := [name for name in ("web", "gold", "seq_len", "batch_size", "steps") if name not in rest]:
        raise WrongType(f"conditions needs {', '.join(missing)}")
    if "condition" not in rest:
        raise WrongType(f"these settings describe four runs. Give condition (--condition): {', '.join(CONDITIONS)}")
    for name in rest.keys() & {"sources", "phases"}:
        raise WrongType(f"conditions has no setting {name}")
    condition = choice("condition", rest.pop("condition"), [name.replace("-", "_") for name in CONDITIONS])
    samples, fraction = (
        Clock.steady(rest["steps"], rest["batch_size"], Layout()).num_samples,
        rest.pop("gold_fraction", 0.1),
    )
    gold = round(float(fraction) * samples) if isinstance(fraction, numbers.Real) and 0 < float(fraction) < 1 else 0
    if not 0 < gold < samples:
        raise InvalidInput(
            f"gold_fraction is {fraction!r}; expected a share below 1 that is at least one of {samples} samples"
        )
    seq_len = whole_number("seq_len", rest["seq_len"], 1)
    phases = {
        "baseline": [{"mix": {"web": 1}}],
        "front_load": [{"until": {"tokens": gold * seq_len}, "mix": {"gold": 1}}, {"mix": {"web": 1}}],
        "constant_mix": [{"mix": {"gold": gold, "web": samples - gold}}],
        "anneal": [{"until": {"tokens": (samples - gold) * seq_len}, "mix": {"web": 1}}, {"mix": {"gold": 1}}],
    }
    return {"sources": {"web": rest.pop("web"), "gold": rest.pop("gold")}, "phases": phases[condition], **rest}
