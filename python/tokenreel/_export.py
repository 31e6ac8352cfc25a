"""Writes samples of a run to a file, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokenreel import _progress
from tokenreel._arguments import Indices, choice, whole_number
from tokenreel._cluster import is_on_ray
from tokenreel._errors import InvalidInput, WrongType, warn
from tokenreel._output import check_not_among, staged
from tokenreel._row_files import ROW_FORMATS, Columns, check_spreadsheet, encoded, write_encoded
from tokenreel._safe_text import size_text
from tokenreel._shards import in_shards
from tokenreel._tokenizer import TokenizerLike, decoder_for, from_anywhere

if TYPE_CHECKING:
    from tokenreel._run import Run

FORMATS = (*ROW_FORMATS, "bin", "npy")
_TOKENS_AT_ONCE = 1 << 21
SHARD_BATCHES = 64

_Chosen = Sequence[range | list[int] | NDArray[np.uint64]]
# Whether it begins the file, and its samples.
_Shard = tuple[bool, _Chosen]


def export(
    run: "Run",
    path: Path,
    steps: Iterable[int] | None,
    samples: Indices | None,
    tokenizer: TokenizerLike | None,
    format: str | None,
    columns: Sequence[str] | None,
    spreadsheet: bool,
    overwrite: bool,
) -> None:
    format = choice("format", format or path.suffix[1:], FORMATS)
    check_spreadsheet(spreadsheet, format)
    has_tokenizer = tokenizer is not None or run._tokenizer is not None
    wanted = (
        ["tokens", *["text"] * has_tokenizer] if columns is None else [columns] if isinstance(columns, str) else columns
    )
    wanted = [choice("columns", column, ("tokens", "text")) for column in wanted]
    if format in ("bin", "npy") and columns is not None and wanted != ["tokens"]:
        raise InvalidInput(f"a .{format} file holds only tokens")
    inputs = (
        part for corpus in run._corpora for files in corpus._file_sets for part in (*files.parts, files.index) if part
    )
    check_not_among(path, inputs)
    chosen = _chosen(run, steps, samples)
    count = sum(map(len, chosen))
    if not count or not wanted:
        raise InvalidInput("there is nothing to export: no sample or no column was chosen")

    tokenizer = from_anywhere(run._tokenizer if tokenizer is None else tokenizer)
    size = max(1, _TOKENS_AT_ONCE // run._width)
    if run._is_remote and steps is None and samples is None:
        warn(f"exporting the whole run fetches {size_text(count * run._width * run._dtype.itemsize)}")
    shards: list[_Shard] = [(True, chosen)]
    if is_on_ray():
        run._order.build()
        shards = _shards(chosen, size)

    def key() -> object:
        text_of = decoder_for(tokenizer).digest() if "text" in wanted and tokenizer is not None else None
        return _stamp(run), text_of, format, wanted, spreadsheet

    work = partial(_encoded, run, size, format, wanted, tokenizer, spreadsheet, f"Writing {path.name}")
    with staged([path], overwrite) as (hidden,), hidden.open("wb") as file:
        if format == "npy":
            header = {"descr": run._dtype.str, "fortran_order": False, "shape": (count, run._width)}
            np.lib.format.write_array_header_1_0(file, header)
        write_encoded(file, format, in_shards(f"Writing {path.name}", work, shards, key, path.parent))


def _stamp(run: "Run") -> object:
    """Changes whenever its samples may have."""
    legs = [run._settings, *(run._settings.get("restarts") or ())]
    named = [
        Path(path) for leg in legs for key in ("index_dir", "labels") if isinstance(path := leg.get(key), str | Path)
    ]
    files = sorted(
        (file, file.stat().st_ctime_ns) for path in named for file in (path, *path.rglob("*")) if file.is_file()
    )
    settings = [(name, run._settings[name]) for name in sorted(run._settings) if name != "tokenizer"]
    return [corpus._stamp() for corpus in run._corpora], settings, files


def _shards(chosen: _Chosen, size: int) -> list[_Shard]:
    """They end where batches do, so the file is the same however it is shared out."""
    most = SHARD_BATCHES * size
    pieces = [samples[start : start + most] for samples in chosen for start in range(0, len(samples), most)]
    return [
        (number == 0, [piece.tolist() if isinstance(piece, np.ndarray) else piece])
        for number, piece in enumerate(pieces)
    ]


def _encoded(
    run: "Run",
    size: int,
    format: str,
    wanted: Sequence[str],
    tokenizer: TokenizerLike | None,
    spreadsheet: bool,
    job: str,
    shard: _Shard,
) -> Iterator[Any]:
    is_first, chosen = shard
    for number, batch in enumerate(in_batches(chosen, sum(map(len, chosen)), size, job)):
        if format in ROW_FORMATS:
            yield encoded(_columns(run, batch, wanted, tokenizer), format, is_first and number == 0, spreadsheet)
        else:
            yield run.tokens(batch)


def _chosen(run: "Run", steps: Iterable[int] | None, samples: Indices | None) -> Sequence[range | NDArray[np.uint64]]:
    if steps is not None and samples is not None:
        raise InvalidInput("give steps or samples, not both")
    if steps is None:
        if isinstance(samples, range):
            run._positions([*samples[:1], *samples[-1:]])
        return [
            range(len(run)) if samples is None else samples if isinstance(samples, range) else run._positions(samples)
        ]
    if isinstance(steps, str) or not isinstance(steps, Iterable):
        raise WrongType(f"steps is {steps!r}, which could mean one step or that many; expected a list or a range")
    if isinstance(steps, range) and steps.step == 1 and steps:
        ends = [(steps[0], steps[-1])]
    else:
        numbers = [whole_number("step", step, -(2**63)) for step in steps]
        runs = [list(group) for _, group in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])]
        ends = [(group[0][1], group[-1][1]) for group in runs]
    return [range(run._clock.samples_of(first).start, run._clock.samples_of(last).stop) for first, last in ends]


def in_batches(chosen: _Chosen, count: int, size: int, job: str) -> Iterator[NDArray[np.uint64]]:
    done = 0
    for samples in chosen:
        for start in range(0, len(samples), size):
            if done:
                _progress.report(job, done / count)
            yield (batch := np.asarray(samples[start : start + size], np.uint64))
            done += len(batch)
    _progress.report(job, 1)


def _columns(
    run: "Run", samples: NDArray[np.uint64], wanted: Sequence[str], tokenizer: TokenizerLike | None
) -> Columns:
    spans, names = run._reader.locate(samples).span_table(), [corpus.name for corpus in run._corpora]
    sources = spans[np.searchsorted(spans[:, 0], np.arange(len(samples))), 1]
    numbers = samples.tolist()
    columns = {
        "step": list(map(run._clock.step_of, numbers)),
        "sample": numbers,
        "source": [names[each] for each in sources.tolist()],
    }
    return columns | {
        name: run.tokens(samples) if name == "tokens" else run.texts(samples, tokenizer) for name in wanted
    }
