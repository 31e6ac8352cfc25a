"""Megatron-Core's data order."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from tokenreel import _core
from tokenreel._arguments import MOST_SAMPLES, MOST_SEQ_LEN, PathLike, optional_number, whole_number
from tokenreel._clock import Clock, Layout, checked_steps
from tokenreel._corpus import Corpus, listed
from tokenreel._errors import InvalidInput, WrongType, warn
from tokenreel._formats import Options
from tokenreel._leg import Checkpoint, IndexFiles, Leg
from tokenreel._tokenizer import TokenizerLike
from tokenreel._trainers import packing
from tokenreel._trainers.batch_sizes import Growth, Schedule, checked_schedule
from tokenreel._trainers.megatron_files import BLEND_FILES, DATASET_FILES, DescribedFiles, Descriptions
from tokenreel._trainers.recipe import recipe
from tokenreel._trainers.sources import Data, checked_weights, first_overdrawn, normalised, open_datasets

_MOST_DATASETS = 32_766


@recipe
def megatron(
    checkpoint: Checkpoint,
    /,
    data: Data | Mapping[str, Data],
    *,
    seq_len: int,
    batch_size: int | None = None,
    steps: int | None = None,
    samples: int | None = None,
    seed: int = 1234,
    split: str | Sequence[float] | None = None,
    weights: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    surplus: float = 0.005,
    rampup: Sequence[int] | None = None,
    batch_schedule: Schedule | None = None,
    skip_steps: Sequence[int | str | range] | None = None,
    pad_id: int | None = None,
    subset: str = "train",
    eval_interval: int | None = None,
    eval_iters: int | None = None,
    micro_batch_size: int | None = None,
    data_parallel: int | None = None,
    index_dir: PathLike | None = None,
    trainer_paths: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    tokenizer_identifiers: Mapping[str, Any] | None = None,
    column: str | None = None,
    pad: int | None = None,
    tokenizer: TokenizerLike | None = None,
    cache_dir: PathLike | None = None,
) -> Leg:
    """The run that Megatron-Core's GPT dataset makes of these settings.

    Its length is `steps` or `samples`. Samples have `seq_len + 1` tokens. See docs/megatron.md.
    """
    layout, subset = Layout.checked(micro_batch_size, data_parallel), packing.checked_subset(subset)
    seq_len = whole_number("seq_len", seq_len, 1, MOST_SEQ_LEN)
    if batch_size is None and layout.micro_batch_size and layout.data_parallel:
        batch_size = layout.micro_batch_size * layout.data_parallel
    if batch_size is None and not (batch_schedule and samples and subset == "train"):
        # Even with a schedule, this sizes the datasets and the evaluation batches.
        raise WrongType(
            "megatron needs batch_size, or else micro_batch_size and data_parallel, whose product it then is"
        )
    timing = _Timing.checked(seq_len, batch_size, steps, samples, rampup, batch_schedule)
    if subset == "train":
        request = timing.samples
        clock = Clock(timing.growth.stretches(layout, checkpoint.samples, steps=timing.steps - checkpoint.steps))
    else:
        clock = Clock.steady(
            packing.evaluation_batches(subset, timing.steps, eval_interval, eval_iters), timing.batch_size, layout
        )
        request = clock.num_samples

    options = Options.checked(None, None, None, cache_dir, column, pad)
    paths, weights = packing.for_subset("data", data, subset), packing.for_subset("weights", weights, subset)
    corpora = open_datasets(paths, options)
    given = None if weights is None else checked_weights(weights, corpora)
    if isinstance(data, Mapping):
        if split is not None:
            raise InvalidInput("Megatron takes either a split or paths for each subset, not both")
        given = given if len(corpora) > 1 else None
    elif split is None:
        split = packing.DEFAULT_SPLIT
    seed = whole_number("seed", seed, most=packing.MOST_SEED)
    builder = _Builder(seq_len, seed, split, subset, options.cache, Descriptions(tokenizer_identifiers))
    names = _trainer_paths(packing.for_subset("trainer_paths", trainer_paths, subset), paths, corpora)

    def step_of(sample: int) -> int:
        return checkpoint.steps + clock.step_of(max(0, sample - checkpoint.samples))

    if len(corpora) == 1 and given is None:
        datasets = [builder.dataset(0, corpora[0], names[0], request)]
        order, index_files = datasets[0].order, [builder.index_files(datasets[0], lambda sample: sample)]
    else:
        order, datasets, index_files = builder.blend(corpora, names, given, request, _checked_surplus(surplus), step_of)
    for dataset in datasets if index_dir is None else []:
        dataset.order.check_fit()

    links = [(order, checkpoint.samples, order.count)]
    if checkpoint.samples + clock.num_samples > order.count:
        reason = f"Megatron runs out of samples in step {step_of(order.count)}, and crashes: it has built {order.count}"
        warn(reason)
        links.append((_core.Order.unknown(reason), 0, clock.num_samples))
    return Leg(
        _core.Order.chain(links),
        clock,
        corpora,
        [dataset.epoch_samples for dataset in datasets],
        seq_len,
        seq_len + 1,
        index_files,
        untrained_steps=checked_steps("skip_steps", skip_steps)
        if subset == "train"
        else [range(1, clock.num_steps + 1)],
        joins_documents=True,
        zeroed_id=optional_number("pad_id", pad_id),
    )


@dataclass(frozen=True)
class _Timing:
    growth: Growth
    batch_size: int
    steps: int
    samples: int
    """What the dataset is asked for, which a changing batch size does not match."""

    @classmethod
    def checked(
        cls,
        seq_len: int,
        batch_size: int | None,
        steps: int | None,
        samples: int | None,
        rampup: Sequence[int] | None,
        schedule: Schedule | None,
    ) -> "_Timing":
        if (steps is None) == (samples is None):
            raise WrongType("megatron needs either steps or samples")
        entries = [] if schedule is None else checked_schedule(schedule)
        size = entries[-1][1] if batch_size is None else whole_number("batch_size", batch_size, 1)
        growth = Growth.of_schedule(entries or [(0, size)], seq_len)
        if steps is not None:
            if rampup is not None:
                raise InvalidInput("Megatron ramps up only when the run's length is given as samples, not steps")
            steps = whole_number("steps", steps, 1)
            return cls(growth, size, steps, whole_number("steps x batch_size", steps * size, most=MOST_SAMPLES))

        samples = whole_number("samples", samples, 1, MOST_SAMPLES)
        until = samples if entries else 0
        if rampup is not None:
            if entries or not isinstance(rampup, list | tuple) or len(rampup) != 3:
                raise InvalidInput(f"rampup is {rampup!r}; expected [start, increment, samples], and no batch_schedule")
            start, increment, ramp = (whole_number("rampup", number, 1) for number in rampup)
            growth, until = Growth.of_rampup(start, increment, ramp, size), min(ramp, samples) + 1
        growing = growth.stretches(Layout(), 0, until=until)
        left = max(0, samples - sum(stretch.steps * stretch.batch_size for stretch in growing))
        return cls(growth, size, sum(stretch.steps for stretch in growing) + left // size, samples)


def _checked_surplus(surplus: object) -> float:
    if isinstance(surplus, bool) or not isinstance(surplus, int | float) or not 0 <= surplus < math.inf:
        raise InvalidInput(f"surplus is {surplus!r}; expected a share such as 0.005")
    return surplus


def _trainer_paths(given: Sequence[str] | None, data: Data, corpora: Sequence[Corpus]) -> list[str]:
    """Each prefix as the trainer is given it, which is part of its index files' names."""
    names = listed("trainer_paths", data if given is None else given)
    if given is not None and len(names) != len(corpora):
        raise InvalidInput(f"trainer_paths has {len(names)} paths for {len(corpora)} datasets; expected one for each")
    if given is not None or (len(names) == len(corpora) and all(os.path.exists(f"{name}.idx") for name in names)):
        return [os.fspath(name) for name in names]
    return [corpus.name for corpus in corpora]


@dataclass(frozen=True)
class _Dataset:
    order: _core.Order
    corpus: Corpus
    epoch_samples: float
    description: dict[str, Any]

    def describe(self, tokenizer: Any) -> dict[str, Any]:
        return self.description | {"tokenizer": tokenizer}


class _Builder:
    """Holds the settings that all datasets of a run share."""

    def __init__(
        self,
        seq_len: int,
        seed: int,
        split: str | Sequence[float] | None,
        subset: str,
        cache: Path,
        descriptions: Descriptions,
    ) -> None:
        self.seq_len, self.seed, self.cache, self.descriptions = seq_len, seed, cache, descriptions
        self.name = packing.SUBSETS[subset]
        self.split = self.matrix = None
        self.share: Sequence[float] = (0, 1)
        if split is not None:
            self.split = ",".join(map(str, split)) if isinstance(split, list | tuple) else str(split)
            shares = list(pairwise(accumulate(normalised(packing.split_shares(split)), initial=0)))
            self.matrix = [[start, end] if start < end else None for start, end in shares]
            self.share = shares[list(packing.SUBSETS).index(subset)]

    def dataset(self, source: int, corpus: Corpus, path: str, request: int | None) -> _Dataset:
        documents, seq_len = packing.documents_of(corpus), self.seq_len
        first, stop = (round(share * float(documents.count)) for share in self.share)
        tokens = packing.tokens_in(corpus, (first, stop), "Megatron hangs or has nothing to read")
        epochs = packing.epochs_for(request or 0, tokens, seq_len)
        from_last_epoch = (request or 0) - ((epochs - 1) * tokens - 1) // seq_len
        order = _core.Order.packed(
            source,
            documents,
            subset=(first, stop),
            epochs=epochs,
            seq_len=seq_len,
            seed=self.seed,
            separate_last_epoch=epochs > 1 and from_last_epoch < int(0.8 * ((tokens - 1) // seq_len)),
            wide_rows=epochs * (stop - first) > packing.MOST_INT32,
            cache=self.cache,
        )
        description = {
            "class": "GPTDataset",
            "dataset_path": path,
            "num_samples": request,
            "index_split": self.name,
            "random_seed": self.seed,
            "sequence_length": seq_len,
            "split": self.split,
            "split_matrix": self.matrix,
        }
        return _Dataset(order, corpus, tokens / seq_len, description)

    def index_files(self, dataset: _Dataset, sample_of: Callable[[int], int | None]) -> IndexFiles:
        home = Path(dataset.corpus.name, "cache", "GPTDataset_indices")
        return DescribedFiles(
            dataset.order, DATASET_FILES, home, sample_of, describe=dataset.describe, descriptions=self.descriptions
        )

    def blend(
        self,
        corpora: Sequence[Corpus],
        paths: Sequence[str],
        weights: Sequence[float] | None,
        request: int,
        surplus: float,
        step_of: Callable[[int], int],
    ) -> tuple[_core.Order, list[_Dataset], list[IndexFiles]]:
        if len(corpora) > _MOST_DATASETS:
            raise InvalidInput(f"Megatron refuses to blend {len(corpora)} datasets; it takes up to {_MOST_DATASETS}")
        shares = None if weights is None else normalised(weights)
        targets = [math.ceil(request * share) for share in shares or []]
        requests: list[int | None] = [math.ceil(target * (1 + surplus)) for target in targets] or [None] * len(corpora)
        datasets = [
            self.dataset(number, corpora[number], paths[number], requests[number]) for number in range(len(corpora))
        ]
        sizes = [dataset.order.count for dataset in datasets]
        for corpus, share in zip(corpora, shares or sizes, strict=True):
            if share == 0:
                raise InvalidInput(f"Megatron refuses a blend in which {corpus.name} has no weight, or no whole sample")
        if shares is None and request > sum(sizes):
            raise InvalidInput(
                f"without weights Megatron reads each dataset once, so it runs out in step {step_of(sum(sizes))}: "
                f"{corpora[0].name} and the others have {sum(sizes)} samples, and the run needs {request}"
            )

        size, final = sum(targets) or request, normalised(shares or sizes)
        order = _core.Order.blend([dataset.order for dataset in datasets], final, size, self.cache)
        if overdrawn := first_overdrawn(order, final, sizes, size):
            position, number = overdrawn
            raise InvalidInput(
                f"Megatron refuses this blend: from step {step_of(position)} it asks {corpora[number].name} for more "
                f"than its {sizes[number]} samples. Raise surplus"
            )

        def describe(tokenizer: Any) -> dict[str, Any]:
            described = [dataset.describe(tokenizer) for dataset in datasets]
            return {
                "class": "BlendedDataset",
                "datasets": described,
                "split": self.name,
                "weights": final,
                "size": size,
            }

        index_files = [
            self.index_files(dataset, partial(order.position_of, number)) for number, dataset in enumerate(datasets)
        ]
        index_files.append(
            DescribedFiles(
                order, BLEND_FILES, None, lambda sample: sample, describe=describe, descriptions=self.descriptions
            )
        )
        return order, datasets, index_files
