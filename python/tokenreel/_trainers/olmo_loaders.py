"""The data order of OLMo-core and of the older OLMo."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tokenreel import _core
from tokenreel._arguments import MOST_SEQ_LEN, PathLike, Tokens, choice, flag, optional_number, whole_number
from tokenreel._clock import Clock, Layout, Stretch, checked_steps
from tokenreel._errors import InvalidInput, WrongType, warn
from tokenreel._formats import Options
from tokenreel._leg import Checkpoint, IndexFiles, Leg
from tokenreel._tokenizer import TokenizerLike
from tokenreel._trainers.batch_sizes import Schedule, checked_schedule
from tokenreel._trainers.recipe import recipe
from tokenreel._trainers.sources import Data, file_windows, open_datasets, windows_by_source

_MOST_INSTANCES = 2**32 - 2
_MOST_EPOCHS = 50_000
_FILTER_DEFAULTS = {"repetition_min_period": 1, "repetition_max_period": 13, "repetition_max_count": 32}
_OLMO1_FILE = "global_indices.npy"


@recipe
def olmo(
    checkpoint: Checkpoint,
    /,
    data: Data,
    *,
    seq_len: int,
    batch_size: int,
    seed: int,
    steps: int | None = None,
    tokens: int | None = None,
    epochs: int | None = None,
    loader: str = "olmo_core",
    max_target_sequence_length: int | None = None,
    batch_schedule: Schedule | None = None,
    batch_schedule_unit: str = "tokens",
    skip_steps: Sequence[int | str | range] | None = None,
    instance_filter: bool | Mapping[str, int] = False,
    drop_last: bool = True,
    fast_forward_batches: int = 0,
    stop_at: int | None = None,
    dtype: DTypeLike | None = None,
    eos: int | None = None,
    bos: int | None = None,
    micro_batch_size: int | None = None,
    data_parallel: int | None = None,
    index_dir: PathLike | None = None,
    column: str | None = None,
    pad: int | None = None,
    tokenizer: TokenizerLike | None = None,
    cache_dir: PathLike | None = None,
) -> Leg:
    """The run that OLMo-core, or with `loader="olmo1"` the older OLMo, makes of these settings.

    It ends at the first of `steps`, `tokens` and `epochs`. Samples have `seq_len` tokens. See docs/olmo.md.
    """
    is_core = choice("loader", loader, ("olmo_core", "olmo1")) == "olmo_core"
    seq_len, size = whole_number("seq_len", seq_len, 1, MOST_SEQ_LEN), whole_number("batch_size", batch_size, 1)
    if steps is None and tokens is None and epochs is None:
        raise WrongType("olmo needs steps, tokens or epochs")
    core_only = {
        "max_target_sequence_length": max_target_sequence_length,
        "batch_schedule": batch_schedule,
        "skip_steps": skip_steps,
    }
    olmo1_only = {
        "drop_last": not flag("drop_last", drop_last),
        "fast_forward_batches": fast_forward_batches,
        "stop_at": stop_at,
    }
    for name in (name for name, value in (olmo1_only if is_core else core_only).items() if value):
        raise InvalidInput(f"loader {loader} has no {name}")
    group, rest = divmod(
        optional_number("max_target_sequence_length", max_target_sequence_length, seq_len) or seq_len, seq_len
    )
    if rest:
        raise InvalidInput(
            f"max_target_sequence_length is {max_target_sequence_length}; expected a multiple of {seq_len}"
        )

    options = replace(Options.checked(dtype, eos, bos, cache_dir, column, pad), is_bare=True, wide_dtype="uint32")
    corpora = open_datasets(data, options)
    stretches = file_windows(corpora, lambda count: count // (group * seq_len) * group)
    instances = _core.Order.windows(stretches, seq_len, seq_len)
    if instances.count > _MOST_INSTANCES:
        raise InvalidInput(f"OLMo refuses {instances.count} samples in an epoch; it numbers them with 32 bits")

    start = _resume(
        checkpoint,
        whole_number("seed", seed),
        size,
        is_core,
        whole_number("fast_forward_batches", fast_forward_batches),
    )
    is_by_tokens = choice("batch_schedule_unit", batch_schedule_unit, ("tokens", "steps")) == "tokens"
    schedule = [(0, size)] if batch_schedule is None else checked_schedule(batch_schedule)
    ends = [
        optional_number(*pair, 1) or math.inf for pair in (("steps", steps), ("tokens", tokens), ("epochs", epochs))
    ]
    if not is_core:
        # It has as many epochs as its duration needs, wherever it stops or skips.
        in_epoch = max(1, instances.count // size)
        duration = min(ends[0], _steps_for(ends[1], size * seq_len), ends[2] * in_epoch)
        ends = [optional_number("stop_at", stop_at, 1) or duration, math.inf, _steps_for(duration, in_epoch)]
    pieces = list(_Walk(instances.count, seq_len, schedule, is_by_tokens, *ends).pieces(checkpoint, start, size))
    layout = Layout.checked(micro_batch_size, data_parallel, is_interleaved=True)
    clock = Clock([Stretch(piece.steps, piece.batch_size, layout) for piece in pieces])

    # OLMo-core counts epochs from 1.
    orders = {
        piece.epoch: instances.shuffled_pcg(start.seed + piece.epoch + is_core, group, options.cache)
        for piece in pieces
    }
    padded = _core.Order.unknown(
        "with drop_last false, OLMo pads its first epoch's last batch; steps from there on are not modelled"
    )
    links = [
        (orders[piece.epoch] if drop_last or piece.epoch == 0 else padded, piece.start, piece.stop) for piece in pieces
    ]
    index_files: list[IndexFiles] = []
    for epoch, order in orders.items():
        name = f"global_indices_{f'chunk{group}_' * (group > 1)}dataset_size{order.count}_epoch{epoch + 1}_seed{start.seed}_v1.npy"
        index_files.append(
            _EpochFiles(
                order,
                [name if is_core else _OLMO1_FILE],
                None,
                partial(_sample_of, pieces, epoch),
                is_core,
                epoch,
                pieces,
                orders,
            )
        )

    def cursor_after(count: int) -> _Cursor:
        for piece in pieces:
            if count <= piece.steps:
                break
            count -= piece.steps
        return _Cursor(piece.epoch, piece.start + count * piece.batch_size, start.seed)

    return Leg(
        _core.Order.chain(links),
        clock,
        corpora,
        windows_by_source(stretches),
        seq_len,
        seq_len,
        index_files,
        shuffles_sources=True,
        landmarks=[
            (sample, f"epoch {piece.epoch + 1}")
            for sample, (earlier, piece) in zip(
                accumulate(each.stop - each.start for each in pieces), pairwise(pieces), strict=False
            )
            if piece.epoch != earlier.epoch
        ],
        untrained_steps=checked_steps("skip_steps", skip_steps),
        masks=_instance_filter(instance_filter),
        cursor_after=cursor_after,
    )


class _Cursor(NamedTuple):
    """What a checkpoint says of the data."""

    epoch: int
    position: int
    seed: int


def _resume(checkpoint: Checkpoint, seed: int, batch_size: int, is_core: bool, fast_forward: int) -> _Cursor:
    if checkpoint.cursor is None:
        if fast_forward:
            raise InvalidInput("fast_forward_batches acts when OLMo resumes from a checkpoint. Give it in restarts")
        return _Cursor(0, 0, seed)
    epoch, position, saved_seed = checkpoint.cursor
    if not is_core:
        return _Cursor(epoch, position + fast_forward * batch_size, seed)
    if seed != saved_seed:
        warn(f"OLMo-core takes the seed from its checkpoint, so it goes on with {saved_seed} and not {seed}")
    return _Cursor(epoch, position - position % batch_size, saved_seed)


class _Piece(NamedTuple):
    """Steps of one size within one epoch, which counts from 0."""

    epoch: int
    start: int
    steps: int
    batch_size: int

    @property
    def stop(self) -> int:
        return self.start + self.steps * self.batch_size


@dataclass(frozen=True)
class _Walk:
    instances: int
    seq_len: int
    schedule: list[tuple[int, int]]
    is_by_tokens: bool
    steps: float
    tokens: float
    epochs: float

    def pieces(self, checkpoint: Checkpoint, cursor: _Cursor, size: int) -> Iterator[_Piece]:
        step, seen, epoch, position = checkpoint.steps, checkpoint.samples * self.seq_len, cursor.epoch, cursor.position
        while step < self.steps and seen < self.tokens and epoch < self.epochs:
            now = seen if self.is_by_tokens else step
            target = next(batch for threshold, batch in reversed(self.schedule) if threshold <= now)
            if max(target, size) % min(target, size):
                raise InvalidInput(
                    f"OLMo-core changes its batch size only by whole factors, not from {size} to {target}"
                )
            # A larger batch waits until the epoch has come a whole number of them.
            if target < size or position % target == 0:
                size = target
            if self.instances < size or epoch >= _MOST_EPOCHS:
                raise InvalidInput(
                    f"the data has {self.instances} samples, and a batch takes {size}; a run needs a batch in each "
                    f"epoch, and may have up to {_MOST_EPOCHS} epochs"
                )
            step_tokens = size * self.seq_len
            limits = [
                (self.instances - position) // size,
                self.steps - step,
                _steps_for(self.tokens - seen, step_tokens),
            ]
            limits += [
                _steps_for(then - now, step_tokens if self.is_by_tokens else 1)
                for then, _ in self.schedule
                if then > now
            ]
            count = int(min(*limits, math.inf if target == size else -position % target // size))
            if count <= 0:
                epoch, position = epoch + 1, 0
                continue
            yield _Piece(epoch, position, count, size)
            step, seen, position = step + count, seen + count * step_tokens, position + count * size


def _steps_for(amount: float, each: int) -> float:
    return amount if amount == math.inf else -(-amount // each)


def _sample_of(pieces: Sequence[_Piece], epoch: int, position: int) -> int | None:
    before = 0
    for piece in pieces:
        if piece.epoch == epoch and piece.start <= position < piece.stop:
            return before + position - piece.start
        before += piece.stop - piece.start
    return None


@dataclass(frozen=True)
class _EpochFiles(IndexFiles):
    epoch: int = 0
    pieces: Sequence[_Piece] = ()
    orders: Mapping[int, _core.Order] | None = None

    def find(self, folder: Path | None) -> list[Path] | None:
        """A run leaves the epochs that it reached; the older OLMo, only the last of them."""
        path = self.folder(folder) / self.names[0]
        if self.is_loaded and self.epoch != self.pieces[0].epoch and not path.exists():
            return None
        if not self.is_loaded and self.epoch != self._overwritten_by(path):
            return None
        paths = super().find(folder)
        # The older OLMo cuts off fewer than a sample for each rank.
        least = self.order.count if self.is_loaded else self.order.count - self.pieces[0].batch_size + 1
        needed = max(least, *(piece.stop for piece in self.pieces if piece.epoch == self.epoch))
        if not needed <= (listed := path.stat().st_size // 4) < self.order.count + self.pieces[0].batch_size:
            raise InvalidInput(
                f"{path} lists {listed} samples; expected {self.order.count}. It is cut short, or of other data"
            )
        return paths

    def _overwritten_by(self, path: Path) -> int:
        """The epoch that the file agrees with for longest."""
        orders = self.orders or {}
        if len(orders) == 1 or not path.exists():
            return self.pieces[0].epoch
        agreement = {epoch: order.first_difference([path]) for epoch, order in orders.items()}
        return max(agreement, key=lambda epoch: math.inf if agreement[epoch] is None else agreement[epoch] or 0)


def _instance_filter(setting: bool | Mapping[str, int]) -> Callable[[Tokens], bool] | None:
    if not isinstance(setting, Mapping) and not flag("instance_filter", setting):
        return None
    limits = _FILTER_DEFAULTS | (dict(setting) if isinstance(setting, Mapping) else {})
    for name in limits.keys() - _FILTER_DEFAULTS.keys():
        raise WrongType(f"instance_filter has no setting {name}; it takes {', '.join(_FILTER_DEFAULTS)}")
    shortest, longest, count = (whole_number(name, limits[name], 1) for name in _FILTER_DEFAULTS)
    # The trainer takes no notice of two repeats, whatever its limit.
    return lambda tokens: _core.most_repeats(tokens.astype(np.int64), shortest, longest) >= max(count, 3)
