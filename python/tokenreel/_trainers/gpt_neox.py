"""GPT-NeoX's data order."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TypeVar

from tokenreel import _core
from tokenreel._arguments import MOST_SEQ_LEN, PathLike, choice, flag, whole_number
from tokenreel._clock import Clock
from tokenreel._corpus import Corpus, Options, is_one
from tokenreel._errors import InvalidInput, warn
from tokenreel._run import Run
from tokenreel._tokenizer import TokenizerLike
from tokenreel._trainers.packing import MOST_INT32, MOST_SEED, documents_of, epochs_for, split_shares, tokens_in
from tokenreel._trainers.recipe import recipe
from tokenreel._trainers.sources import Data, checked_weights, normalised, open_datasets

T = TypeVar("T")

DEFAULT_SPLIT = "969,30,1"
_MOST_DATASETS = 254


@recipe
def neox(
    data: Data,
    *,
    seq_len: int,
    batch_size: int,
    steps: int,
    seed: int = 1234,
    split: str | Sequence[float] | None = None,
    weights: Sequence[float] | None = None,
    packing: str = "packed",
    allow_chopped: bool = True,
    labels: Data | None = None,
    micro_batch_size: int | None = None,
    data_parallel: int | None = None,
    python_version: str | None = None,
    tokenizer: TokenizerLike | None = None,
    cache_dir: PathLike | None = None,
) -> Run:
    """The run that GPT-NeoX makes of these settings.

    One path is `data_path`, and is cut by `split`. A list, even of one, is `train_data_paths`, and
    is blended by `weights`. Samples have `seq_len + 1` tokens. See docs/gpt-neox.md.
    """
    clock = Clock.checked(batch_size, steps, micro_batch_size, data_parallel)
    packer = Packer.checked(seq_len, seed, packing, allow_chopped)
    options = Options.checked(None, None, None, cache_dir)
    corpora = open_datasets(data, options)

    if is_one(data) and len(corpora) == 1:
        if weights is not None or labels is not None or packer.packing == "unpacked":
            raise InvalidInput(
                "with one data path GPT-NeoX takes no weights or labels, and crashes on packing 'unpacked'. "
                "Give data as a list, which stands for train_data_paths"
            )
        subset = training_documents(DEFAULT_SPLIT if split is None else split, corpora[0], python_version)
        datasets = [packer.dataset(0, corpora[0], "train", clock.num_samples, subset, None, options.cache)]
        order = datasets[0].order
    else:
        if split is not None:
            warn("GPT-NeoX never splits a list of paths, so split has no effect")
        if len(corpora) > _MOST_DATASETS:
            warn(f"GPT-NeoX refuses to blend over {_MOST_DATASETS} datasets; this is its order with that limit lifted")
        given = [1.0] * len(corpora) if weights is None else checked_weights(weights, corpora)
        shares, requests = _by_python(python_version, "weights", lambda add: _shares(given, clock.num_samples, add))
        datasets = [
            packer.dataset(number, corpus, f"train_{number}", requests[number], None, masks, options.cache)
            for number, (corpus, masks) in enumerate(zip(corpora, _open_labels(labels, corpora, options), strict=True))
        ]
        order = _core.Order.blend([dataset.order for dataset in datasets], shares, clock.num_samples, options.cache)

    for dataset in datasets:
        dataset.order.check_fit()

    def write_cache(folder: Path | None, overwrite: bool) -> list[Path]:
        return [path for dataset in datasets for path in dataset.write(folder, overwrite)]

    # Each dataset reports one sample fewer than it has.
    order = _through_loader(order, sum(dataset.order.count - 1 for dataset in datasets), clock)
    return Run(order, corpora, packer.seq_len + 1, clock, tokenizer=tokenizer, cache_writer=write_cache)


@dataclass(frozen=True)
class Dataset:
    order: _core.Order
    prefix: Path
    suffix: str
    """What its index files have between the prefix and their kind."""

    def file_names(self, prefix: PathLike) -> list[str]:
        return [f"{prefix}{self.suffix}_{kind}_idx.npy" for kind in ("doc", "sample", "shuffle")]

    def write(self, folder: Path | None, overwrite: bool) -> list[Path]:
        paths = [Path(name) for name in self.file_names(self.prefix if folder is None else folder / self.prefix.name)]
        self.order.write(paths, overwrite)
        return paths


@dataclass(frozen=True)
class Packer:
    """The settings that all datasets of a run share."""

    seq_len: int
    seed: int
    packing: str
    allow_chopped: bool

    @classmethod
    def checked(cls, seq_len: int, seed: int, packing: str, allow_chopped: bool) -> "Packer":
        return cls(
            whole_number("seq_len", seq_len, 1, MOST_SEQ_LEN),
            whole_number("seed", seed, most=MOST_SEED),
            choice("packing", packing, ("packed", "pack_until_overflow", "unpacked")),
            flag("allow_chopped", allow_chopped),
        )

    def dataset(
        self,
        source: int,
        corpus: Corpus,
        name: str,
        request: int,
        subset: tuple[int, int] | None,
        labels: Corpus | None,
        cache: Path,
    ) -> Dataset:
        subset = subset or (0, documents_of(corpus).count)
        tokens = tokens_in(corpus, subset, "GPT-NeoX hangs or has nothing to train on")
        if self.packing == "packed":
            order = self._packed(source, corpus, subset, epochs_for(request, tokens, self.seq_len), tokens, cache)
        else:
            order = _core.Order.grouped(
                source,
                documents_of(corpus),
                used_documents=subset[1] - subset[0],
                labels=None if labels is None else (labels._tokens, documents_of(labels)),
                until_overflow=self.packing == "pack_until_overflow",
                allow_chopped=self.allow_chopped,
                samples=request,
                seq_len=self.seq_len,
                seed=self.seed,
                cache=cache,
            )
        if order.count == 0:
            raise InvalidInput(f"GPT-NeoX crashes on {corpus.name}, which gives no sample. Leave it out, or weight it")
        suffix = f"_{name}_indexmap_{request}ns_{self.seq_len}sl_{self.seed}s_{self.packing}pi"
        return Dataset(order, Path(corpus.name), suffix + "_ac" * self.allow_chopped)

    def _packed(
        self, source: int, corpus: Corpus, subset: tuple[int, int], epochs: int, tokens: int, cache: Path
    ) -> _core.Order:
        is_wide = 2 * ((epochs * tokens - 1) / self.seq_len + 1) >= MOST_INT32
        overflows = not is_wide and epochs * (subset[1] - subset[0]) > MOST_INT32 + 1
        order = _core.Order.packed(
            source,
            documents_of(corpus),
            subset=subset,
            epochs=epochs,
            seq_len=self.seq_len,
            seed=self.seed,
            separate_last_epoch=False,
            wide_rows=is_wide or overflows,
            cache=cache,
        )
        if overflows:
            order.check_fit()
            warn(
                f"{epochs} epochs of {corpus.name} overflow GPT-NeoX's int32 sample index, and it reads wrong documents "
                "past position 2^31. This is the order that it meant, and that it follows given write_cache's files"
            )
        return order


def training_documents(split: str | Sequence[float], corpus: Corpus, python_version: str | None) -> tuple[int, int]:
    shares, count = split_shares(split), documents_of(corpus).count

    def stop(add: Callable[[Sequence[float]], float]) -> int:
        sizes = [round(share / add(shares) * count) for share in shares]
        return sizes[0] - (sum(sizes) - count)

    return 0, _by_python(python_version, "split", stop)


def _shares(
    weights: list[float], samples: int, add: Callable[[Sequence[float]], float]
) -> tuple[list[float], list[int]]:
    """The blend's weights, and the samples requested of each dataset."""
    total = add(weights)
    fractions = [weight / total for weight in weights]
    return normalised(fractions), [math.ceil(samples * fraction * 1.005) for fraction in fractions]


def _by_python(version: str | None, name: str, compute: Callable[[Callable[[Sequence[float]], float]], T]) -> T:
    """`compute` with the built-in `sum` of the trainer's Python, which rounds less from 3.12 on."""
    old, new = compute(lambda values: reduce(operator.add, values)), compute(_compensated_sum)
    if version is not None:
        major, _, minor = str(version).partition(".")
        if major != "3" or not (minor := minor.partition(".")[0]).isdigit():
            raise InvalidInput(f'python_version is {version!r}; expected a version such as "3.12"')
        return new if int(minor) >= 12 else old
    if old != new:
        warn(
            f"GPT-NeoX adds up this run's {name} differently from Python 3.12 on, which can change the order. "
            "This is the order up to 3.11; give python_version to say which the trainer ran on"
        )
    return old


def _compensated_sum(values: Sequence[float]) -> float:
    total = lost = 0.0
    for value in values:
        small, large = sorted((total, value))
        total += value
        lost += (large - total) + small
    return total + lost


def _open_labels(labels: Data | None, corpora: list[Corpus], options: Options) -> Sequence[Corpus | None]:
    if labels is None:
        return [None] * len(corpora)
    opened = open_datasets(labels, options, "labels")
    if len(opened) != len(corpora):
        raise InvalidInput(f"labels has {len(opened)} datasets, and data has {len(corpora)}; expected one for each")
    for masks, corpus in zip(opened, corpora, strict=True):
        if documents_of(masks).count != documents_of(corpus).count:
            raise InvalidInput(
                f"{masks.name} labels {masks.num_documents} documents, but {corpus.name} has {corpus.num_documents}"
            )
    return opened


def _through_loader(order: _core.Order, length: int, clock: Clock) -> _core.Order:
    """The loader covers `length` samples in whole rounds of micro batches, then starts again."""
    if length >= clock.num_samples:
        return order
    micro, ranks = clock.micro_batch_size, clock.data_parallel
    # A round divides the batch, so a factor that fills the batch leaves no doubt about the other.
    round_size = (micro or 1) * (ranks or 1)
    if not (micro and ranks) and round_size != clock.batch_size:
        certain = length - length % clock.batch_size
        reason = (
            f"GPT-NeoX's loader runs out in step {clock.step_of(certain)} and starts again, at a place that depends on "
            "micro_batch_size and data_parallel. Give both to read from that step on"
        )
        return _core.Order.chain([(order, 0, certain), (_core.Order.unknown(reason), certain, clock.num_samples)])
    period = length - length % round_size
    if period == 0:
        raise InvalidInput(f"GPT-NeoX crashes: its loader has {length} samples, fewer than a round of {round_size}")
    warn(
        f"GPT-NeoX's loader runs out after {period} samples, and from step {clock.step_of(period)} repeats its first ones"
    )
    return order.cycled(period)
