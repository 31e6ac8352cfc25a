"""Nanotron's data order."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from tokenreel import _core
from tokenreel._arguments import MOST_SEQ_LEN, PathLike, whole_number
from tokenreel._clock import Clock
from tokenreel._corpus import Corpus, Options
from tokenreel._errors import InvalidInput, warn
from tokenreel._run import Run
from tokenreel._tokenizer import TokenizerLike
from tokenreel._trainers.packing import MOST_SEED
from tokenreel._trainers.recipe import recipe
from tokenreel._trainers.sources import Data, checked_weights, normalised, open_datasets


@recipe
def nanotron(
    data: Data,
    *,
    seq_len: int,
    batch_size: int,
    steps: int,
    seed: int = 42,
    weights: Sequence[float] | None = None,
    dtype: DTypeLike | None = None,
    eos: int | None = None,
    bos: int | None = None,
    micro_batch_size: int | None = None,
    data_parallel: int | None = None,
    tokenizer: TokenizerLike | None = None,
    cache_dir: PathLike | None = None,
) -> Run:
    """The run that Nanotron's Nanoset makes of these settings.

    Without `weights`, each dataset is used in proportion to its size. Samples have `seq_len + 1`
    tokens. See docs/nanotron.md.
    """
    clock = Clock.checked(batch_size, steps, micro_batch_size, data_parallel)
    seq_len, seed = whole_number("seq_len", seq_len, 1, MOST_SEQ_LEN), whole_number("seed", seed, most=MOST_SEED)
    options = Options.checked(dtype, eos, bos, cache_dir)
    corpora = open_datasets(data, options)
    counts = [max(0, corpus.num_tokens - 1) // seq_len for corpus in corpora]
    if not any(counts):
        raise InvalidInput(
            f"Nanotron crashes: {corpora[0].name} has {corpora[0].num_tokens} tokens, and a sample takes {seq_len + 1}"
        )
    datasets = [
        _core.Order.windows([(source, 0, count)], seq_len + 1, seq_len).cycled(count)
        for source, count in enumerate(counts)
    ]
    shares = normalised(counts if weights is None else checked_weights(weights, corpora))
    blend = _core.Order.blend(datasets, shares, sum(counts), options.cache)
    epoch = blend.shuffled_legacy(seed, options.cache)
    # By weight alone a dataset gets at most one sample over its share; in proportion, none.
    if 0 in counts or (weights is not None and len(counts) > 1):
        _report_repeats(corpora, counts, blend.first_past(epoch, counts), clock)
    return Run(epoch.cycled(epoch.count), corpora, seq_len + 1, clock, tokenizer=tokenizer)


def _report_repeats(corpora: list[Corpus], counts: list[int], firsts: list[int | None], clock: Clock) -> None:
    for corpus, count, first in zip(corpora, counts, firsts, strict=True):
        if first is not None and count == 0:
            raise InvalidInput(
                f"Nanotron crashes: its blend asks for a sample of {corpus.name}, which is too short for one"
            )
        if first is not None and first < clock.num_samples:
            warn(
                f"the blend asks {corpus.name} for more than its {count} samples in an epoch, so Nanotron repeats some; "
                f"step {clock.step_of(first)} is the first to draw past its end"
            )
