"""Data that is already in training order."""

from numpy.typing import DTypeLike

from tokenreel import _core
from tokenreel._arguments import MOST_SEQ_LEN, PathLike, optional_number, whole_number
from tokenreel._clock import Clock, Layout
from tokenreel._errors import InvalidInput, warn
from tokenreel._formats import Options, TokenFile, datatrove, megatron, parts
from tokenreel._leg import Checkpoint, Leg
from tokenreel._tokenizer import TokenizerLike
from tokenreel._trainers.recipe import recipe
from tokenreel._trainers.sources import Data, file_windows, open_datasets, windows_by_source


@recipe
def sequential(
    checkpoint: Checkpoint,
    /,
    data: Data,
    *,
    seq_len: int,
    batch_size: int,
    steps: int | None = None,
    stride: int | None = None,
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
    """Each file from front to back, as windows of `seq_len + 1` tokens, `stride` apart.

    `stride` is `seq_len + 1` for data stored as rows, and otherwise `seq_len`. Without `steps` the
    run is one pass. See docs/sequential.md.
    """
    seq_len, size = whole_number("seq_len", seq_len, 1, MOST_SEQ_LEN), whole_number("batch_size", batch_size, 1)
    layout = Layout.checked(micro_batch_size, data_parallel)
    corpora = open_datasets(data, Options.checked(dtype, eos, bos, cache_dir, column, pad))
    shapes = {
        _shape(file, seq_len, optional_number("stride", stride, 1)) for corpus in corpora for file in corpus._files
    }
    if len(shapes) > 1:
        raise InvalidInput(
            "some of these files are stored as rows of one width and some are not. Give stride, or part them"
        )
    width, stride = shapes.pop()

    stretches = file_windows(corpora, lambda tokens: max(0, (tokens - width) // stride + 1))
    # Loaders of overlapping windows leave a file when it cannot fill a micro batch for every rank.
    if stride < width and (round_size := layout.round_size(size)):
        stretches = [(source, first, count - count % round_size) for source, first, count in stretches]
    once = _core.Order.windows(stretches, width, stride)
    if once.count < size:
        raise InvalidInput(f"{corpora[0].name} has {once.count} samples of {width} tokens, and a batch takes {size}")
    clock = Clock.steady(once.count // size if steps is None else steps, size, layout, checkpoint.steps)
    stop, first_file = checkpoint.samples + clock.num_samples, stretches[0][2]
    if (
        stride < width
        and not layout.round_size(size)
        and stop > first_file
        and any(count % size for *_, count in stretches)
    ):
        warn(
            f"from sample {first_file - first_file % size} on, every window of each file is taken. llm.c and nanoGPT drop a "
            "file's last, partial round of micro batches: give micro_batch_size and data_parallel to do as they do"
        )
    if stop > once.count:
        step = checkpoint.steps + clock.step_of(max(0, once.count - checkpoint.samples))
        warn(f"the data has {once.count} samples, so in step {step} the run starts again from the first")
    order = _core.Order.chain([(once.cycled(once.count), checkpoint.samples, stop)])
    return Leg(order, clock, corpora, windows_by_source(stretches), seq_len, width)


def _shape(file: TokenFile, seq_len: int, stride: int | None) -> tuple[int, int]:
    """The width of the file's samples, and their stride."""
    if file.row_width is not None and stride in (None, file.row_width):
        if file.row_width not in (seq_len, seq_len + 1):
            raise InvalidInput(f"{file.name} has rows of {file.row_width} tokens, which does not fit seq_len {seq_len}")
        return file.row_width, file.row_width
    may_be_rows = file.format == megatron.FORMAT or parts.is_shard(file.parts[0].path)
    is_rows = file.format == datatrove.FORMAT or (may_be_rows and file.num_tokens % (seq_len + 1) == 0)
    return seq_len + 1, stride or seq_len + is_rows
