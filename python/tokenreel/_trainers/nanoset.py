"""Nanotron's data order, with either of its loaders."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from tokenreel import _core
from tokenreel._arguments import MOST_SEQ_LEN, PathLike, choice, flag, whole_number
from tokenreel._clock import Clock, Layout
from tokenreel._corpus import Corpus, listed
from tokenreel._errors import InvalidInput, WrongType, warn
from tokenreel._formats import Options, datatrove
from tokenreel._leg import Checkpoint, Leg
from tokenreel._tokenizer import TokenizerLike
from tokenreel._trainers.packing import MOST_SEED
from tokenreel._trainers.recipe import recipe
from tokenreel._trainers.sources import Data, checked_weights, file_windows, first_overdrawn, normalised, open_datasets

LOADERS = ("nanoset", "tokenized_bytes")
# Nanoset never passes its own seed on to datatrove.
_MOST_LANDMARKS = 100
_DATATROVE_SEED = 42


@recipe
def nanotron(
    checkpoint: Checkpoint,
    /,
    data: Data,
    *,
    seq_len: int,
    batch_size: int,
    steps: int,
    seed: int = 42,
    weights: Sequence[float] | None = None,
    loader: str = "nanoset",
    shuffle_files: bool = False,
    stages: Sequence[Mapping[str, Any]] | None = None,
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
    """The run that Nanotron makes of these settings, from flat files or datatrove folders.

    Each of `stages` takes over at its `step`, with its own `data`, `weights`, `seed` and
    `shuffle_files`. Samples have `seq_len + 1` tokens. See docs/nanotron.md.
    """
    is_nanoset = choice("loader", loader, LOADERS) == "nanoset"
    clock = Clock.steady(
        steps, batch_size, Layout.checked(micro_batch_size, data_parallel, is_nanoset), checkpoint.steps
    )
    options = replace(Options.checked(dtype, eos, bos, cache_dir, column, pad), is_bare=True)
    setup = _Setup(whole_number("seq_len", seq_len, 1, MOST_SEQ_LEN), int(batch_size), is_nanoset, options)
    first_stage = {"step": 1, "data": data, "weights": weights, "seed": seed, "shuffle_files": shuffle_files}

    made: list[_Stage] = []
    for settings, stage_steps in _stages_from(checkpoint.steps + 1, int(steps), first_stage, stages):
        progress = made[-1].progress_after(stage_steps.start - 1) if made else checkpoint.cursor or _Progress()
        if settings["step"] == stage_steps.start:
            progress = _Progress(earlier=progress.earlier + progress.current)
        elif is_nanoset and settings["step"] > 1 and any(stage["step"] > settings["step"] for stage in stages or []):
            # It passes every stage but the first the count of the last one, which has not begun.
            warn(f"resumed in a middle stage, Nanoset starts that stage's samples again in step {stage_steps.start}")
            progress = _Progress()
        made.append(_Stage(setup, settings, stage_steps, progress, sum(len(stage.corpora) for stage in made)))

    def cursor_after(count: int) -> _Progress:
        step = checkpoint.steps + count
        return next(stage for stage in made if step in stage.steps).progress_after(step)

    return Leg(
        _core.Order.chain([(stage.order, stage.samples.start, stage.samples.stop) for stage in made]),
        clock,
        [corpus for stage in made for corpus in stage.corpora],
        [count for stage in made for count in stage.counts],
        setup.seq_len,
        setup.seq_len + 1,
        shuffles_sources=setup.is_nanoset,
        landmarks=list(_landmarks(made, setup)),
        cursor_after=cursor_after,
    )


def _landmarks(stages: Sequence["_Stage"], setup: "_Setup") -> Iterator[tuple[int, str]]:
    first = 0
    for stage in stages:
        if first:
            yield first, "next stage"
        size, samples = sum(stage.counts), stage.samples
        epochs = range(samples.start // size + 1, -(-samples.stop // size)) if setup.is_nanoset else range(0)
        for done in epochs[:: len(epochs) // _MOST_LANDMARKS + 1]:
            yield first + done * size - samples.start, f"epoch {done + 1}"
        first += len(samples)


def _stages_from(
    first_step: int, last_step: int, first: dict[str, Any], later: Sequence[Mapping[str, Any]] | None
) -> list[tuple[dict[str, Any], range]]:
    """The settings of each stage that has some of these steps, and the steps that it has."""
    stages = [first]
    for stage in [] if later is None else later:
        if not isinstance(stage, Mapping) or not {"step", "data"} <= stage.keys() <= first.keys():
            raise WrongType(
                f"a stage is {stage!r}; expected step and data, and perhaps weights, seed and shuffle_files"
            )
        step = whole_number("the step of a stage", stage["step"], stages[-1]["step"] + 1)
        stages.append({**first, "weights": None, **stage, "step": step})
    ends = [stage["step"] for stage in stages[1:]] + [last_step + 1]
    ranges = [
        range(max(stage["step"], first_step), min(end, last_step + 1)) for stage, end in zip(stages, ends, strict=True)
    ]
    return [(stage, steps) for stage, steps in zip(stages, ranges, strict=True) if steps]


@dataclass(frozen=True)
class _Setup:
    seq_len: int
    batch_size: int
    is_nanoset: bool
    options: Options


@dataclass(frozen=True)
class _Progress:
    """What a checkpoint says of the data."""

    samples: int = 0
    """Consumed in the current stage."""
    current: Counter[str] = field(default_factory=Counter)
    """By folder, the samples that the trainer has counted in the current stage."""
    earlier: Counter[str] = field(default_factory=Counter)


class _Stage:
    def __init__(
        self, setup: _Setup, settings: dict[str, Any], steps: range, progress: _Progress, first_source: int
    ) -> None:
        self._setup, self.steps, self._progress = setup, steps, progress
        self.samples = range(progress.samples, progress.samples + len(steps) * setup.batch_size)
        self.corpora = open_datasets(settings["data"], setup.options, joins_folders=True)
        seed = whole_number("seed", settings["seed"], most=MOST_SEED)
        shuffles_files = flag("shuffle_files", settings["shuffle_files"])
        file_seed = _DATATROVE_SEED if setup.is_nanoset else seed if shuffles_files else None
        self._check_kinds(settings["data"])
        datasets = [
            self._windows(corpus, file_seed).renumbered(first_source + number)
            for number, corpus in enumerate(self.corpora)
        ]
        self.counts = [dataset.count for dataset in datasets]
        weights = None if settings["weights"] is None else checked_weights(settings["weights"], self.corpora)
        self.order = (
            self._nanoset(datasets, weights, seed) if setup.is_nanoset else self._tokenized_bytes(datasets, weights)
        )

    def _step_of(self, sample: int) -> int:
        return self.steps.start + max(0, sample - self.samples.start) // self._setup.batch_size

    def _check_kinds(self, data: Data) -> None:
        opened = {item.name for item in listed("data", data) if isinstance(item, Corpus)}
        for corpus in self.corpora:
            if _is_folder(corpus) and corpus.name.endswith(".ds") and corpus.name not in opened:
                raise InvalidInput(f"Nanotron reads .ds files by the folder. Give {Path(corpus.name).parent}")
            if not _is_folder(corpus) and not self._setup.is_nanoset:
                raise InvalidInput(f"loader tokenized_bytes reads folders of .ds files, and {corpus.name} is none")

    def _windows(self, corpus: Corpus, file_seed: int | None) -> _core.Order:
        width = self._setup.seq_len + 1
        if not _is_folder(corpus):
            return _core.Order.windows([(0, 0, max(0, corpus.num_tokens - 1) // (width - 1))], width, width - 1)
        stretches = file_windows([corpus], lambda tokens: tokens // width)
        if file_seed is not None:
            stretches = [stretches[number] for number in _core.pcg_permutation(file_seed, len(stretches))]
        return _core.Order.windows(stretches, width, width)

    def _nanoset(self, datasets: list[_core.Order], weights: list[float] | None, seed: int) -> _core.Order:
        counts, cache, first = self.counts, self._setup.options.cache, self.corpora[0]
        if not any(counts):
            raise InvalidInput(
                f"Nanotron crashes: {first.name} has {first.num_tokens} tokens, and a sample takes {self._setup.seq_len + 1}"
            )
        repeating = [dataset.cycled(dataset.count) for dataset in datasets]
        blend = _core.Order.blend(repeating, normalised(weights or counts), sum(counts), cache)
        epoch = blend.shuffled_legacy(seed, cache)
        # In proportion to their sizes, no dataset is overdrawn.
        if 0 in counts or (weights is not None and len(counts) > 1):
            for corpus, count, sample in zip(self.corpora, counts, blend.first_past(epoch, counts), strict=True):
                if sample is not None and count == 0:
                    raise InvalidInput(
                        f"Nanotron crashes: its blend asks for a sample of {corpus.name}, which is too short for one"
                    )
                if sample is not None and sample in self.samples:
                    warn(
                        f"the blend asks {corpus.name} for more than its {count} samples in an epoch, so Nanotron "
                        f"repeats some; step {self._step_of(sample)} is the first to draw past its end"
                    )
        return epoch.cycled(epoch.count)

    def _tokenized_bytes(self, datasets: list[_core.Order], weights: list[float] | None) -> _core.Order:
        offsets = [self._progress.earlier[corpus.name] for corpus in self.corpora]
        rests = [
            _core.Order.chain([(dataset, offset, dataset.count)])
            for dataset, offset in zip(datasets, offsets, strict=True)
        ]
        shares = normalised(weights or [1] * len(datasets))
        size = max(self.samples.stop, self.steps[-1] * self._setup.batch_size)
        blend = _core.Order.blend(rests, shares, size, self._setup.options.cache)
        if overdrawn := first_overdrawn(blend, shares, [rest.count for rest in rests], self.samples.stop):
            step, number = self._step_of(overdrawn[0]), overdrawn[1]
            raise InvalidInput(
                f"Nanotron crashes in step {step}: it asks {self.corpora[number].name} for more than its "
                f"{self.counts[number]} samples. Set steps to {step - 1} to read those before, which that does not change"
            )
        return blend

    def progress_after(self, step: int) -> _Progress:
        size, counted = self._setup.batch_size, Counter[str]()
        if not self._setup.is_nanoset:
            # The trainer counts the blend's positions by the run's step, though it reads them by the stage's.
            before, until = (self.order.counts_before(done * size) for done in (self.steps.start - 1, step))
            counted.update(
                {corpus.name: stop - start for corpus, start, stop in zip(self.corpora, before, until, strict=True)}
            )
        samples = self.samples.start + (step + 1 - self.steps.start) * size
        return _Progress(samples, self._progress.current + counted, self._progress.earlier)


def _is_folder(corpus: Corpus) -> bool:
    return corpus._files[0].format == datatrove.FORMAT
