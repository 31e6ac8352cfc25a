"""GPT-NeoX's data order."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from tokenreel import _core
from tokenreel._arguments import PathLike
from tokenreel._clock import Clock, Layout
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput, warn
from tokenreel._formats import Options
from tokenreel._leg import Checkpoint, Leg
from tokenreel._tokenizer import TokenizerLike
from tokenreel._trainers.neox_datasets import Packer, subset_documents
from tokenreel._trainers.packing import (
    DEFAULT_SPLIT,
    SUBSETS,
    checked_subset,
    documents_of,
    evaluation_batches,
    for_subset,
)
from tokenreel._trainers.python_sum import Sum, by_python
from tokenreel._trainers.recipe import recipe
from tokenreel._trainers.sources import Data, checked_weights, is_single, normalised, open_datasets

_MOST_DATASETS = 254


@recipe
def neox(
    checkpoint: Checkpoint,
    /,
    data: Data | Mapping[str, Data],
    *,
    seq_len: int,
    batch_size: int,
    steps: int,
    seed: int = 1234,
    split: str | Sequence[float] | None = None,
    weights: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    packing: str = "packed",
    allow_chopped: bool = True,
    labels: Data | Mapping[str, Data] | None = None,
    subset: str = "train",
    eval_interval: int | None = None,
    eval_iters: int | None = None,
    micro_batch_size: int | None = None,
    data_parallel: int | None = None,
    python_version: str | None = None,
    index_dir: PathLike | None = None,
    column: str | None = None,
    pad: int | None = None,
    tokenizer: TokenizerLike | None = None,
    cache_dir: PathLike | None = None,
) -> Leg:
    """The run that GPT-NeoX makes of these settings.

    One path is `data_path`, and is cut by `split`. A list, even of one, is `train_data_paths`, and
    is blended by `weights`. Samples have `seq_len + 1` tokens. See docs/gpt-neox.md.
    """
    layout, subset = Layout.checked(micro_batch_size, data_parallel), checked_subset(subset)
    whole = Clock.steady(steps, batch_size, layout)
    if subset != "train":
        whole = Clock.steady(evaluation_batches(subset, whole.num_steps, eval_interval, eval_iters), batch_size, layout)
    packer, name, request = Packer.checked(seq_len, seed, packing, allow_chopped), SUBSETS[subset], whole.num_samples
    options = Options.checked(None, None, None, cache_dir, column, pad)
    paths, weights = for_subset("data", data, subset), for_subset("weights", weights, subset)
    labels = for_subset("labels", labels, subset)
    corpora = open_datasets(paths, options)

    if not isinstance(data, Mapping) and is_single(paths, corpora):
        if weights is not None or labels is not None or packer.packing == "unpacked":
            raise InvalidInput(
                "with one data path GPT-NeoX takes no weights or labels, and crashes on packing 'unpacked'. "
                "Give data as a list, which stands for train_data_paths"
            )
        documents = subset_documents(DEFAULT_SPLIT if split is None else split, subset, corpora[0], python_version)
        datasets = [packer.dataset(0, corpora[0], name, request, documents, None, options.cache)]
        order = datasets[0].order
        index_files = [datasets[0].index_files(lambda sample: sample)]
    else:
        _check_list(data, split, subset, len(corpora))
        given = [1.0] * len(corpora) if weights is None else checked_weights(weights, corpora)
        shares, requests = by_python(python_version, "weights", partial(_shares, given, request))
        datasets = [
            packer.dataset(number, corpus, f"{name}_{number}", requests[number], None, masks, options.cache)
            for number, (corpus, masks) in enumerate(zip(corpora, _open_labels(labels, corpora, options), strict=True))
        ]
        order = _core.Order.blend([dataset.order for dataset in datasets], shares, request, options.cache)
        index_files = [
            dataset.index_files(partial(order.position_of, number)) for number, dataset in enumerate(datasets)
        ]

    for dataset in datasets if index_dir is None else []:
        dataset.order.check_fit()
        dataset.warn_of_stale_files()
    # Each dataset reports one sample fewer than it has.
    length = sum(dataset.order.count - 1 for dataset in datasets)
    return Leg(
        _through_loader(order, length, whole, checkpoint.steps),
        Clock.steady(whole.num_steps, batch_size, layout, after=checkpoint.steps),
        corpora,
        [dataset.epoch_samples for dataset in datasets],
        packer.seq_len,
        packer.seq_len + 1,
        index_files,
        joins_documents=True,
        pads=packer.packing != "packed",
        untrained_steps=[] if subset == "train" else [range(1, whole.num_steps + 1)],
    )


def _check_list(data: object, split: object, subset: str, count: int) -> None:
    if subset != "train" and not isinstance(data, Mapping):
        raise InvalidInput(f"a list of paths is all training data. Give data as {{train: [...], {subset}: [...]}}")
    if split is not None:
        warn("GPT-NeoX never splits a list of paths, so split has no effect")
    if count > _MOST_DATASETS:
        warn(f"GPT-NeoX refuses to blend over {_MOST_DATASETS} datasets; this is its order with that limit lifted")


def _shares(weights: list[float], samples: int, add: Sum) -> tuple[list[float], list[int]]:
    """The blend's weights, and the samples requested of each dataset."""
    total = add(weights)
    fractions = [weight / total for weight in weights]
    return normalised(fractions), [math.ceil(samples * fraction * 1.005) for fraction in fractions]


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


def _through_loader(order: _core.Order, length: int, clock: Clock, steps_done: int) -> _core.Order:
    """The loader covers `length` samples in whole rounds of micro batches, then repeats what this process got."""
    _, batch_size, layout = clock.stretches[0]
    start, stop, round_size = steps_done * batch_size, clock.num_samples, layout.round_size(batch_size)
    if length >= stop:
        return _core.Order.chain([(order, start, stop)])
    if round_size is None:
        certain = length - length % batch_size
        reason = (
            f"GPT-NeoX's loader runs out in step {clock.step_of(certain)} and starts again, at a place that depends on "
            "micro_batch_size and data_parallel. Give both to read from that step on"
        )
        return _core.Order.chain([(order, start, certain), (_core.Order.unknown(reason), 0, stop)])
    period = length - length % round_size
    if period == 0:
        raise InvalidInput(f"GPT-NeoX crashes: its loader has {length} samples, fewer than a round of {round_size}")
    first_pass = period - start % period
    warn(
        f"GPT-NeoX's loader runs out after {period} samples, and from step {clock.step_of(start + first_pass)} repeats "
        f"those from step {steps_done + 1} on. If the run was resumed later than that, describe it in restarts"
    )
    return _core.Order.chain([(order, start % period, period)]).cycled(first_pass)
