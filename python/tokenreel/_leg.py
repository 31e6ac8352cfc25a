"""What a recipe makes: the steps that a trainer takes under one set of settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tokenreel import _core
from tokenreel._arguments import Tokens
from tokenreel._clock import Clock
from tokenreel._corpus import Corpus
from tokenreel._errors import MissingFile, WrongType

if TYPE_CHECKING:
    from tokenreel._trainers.phases import Phase

_FEW_ORDERS = 8
_SMALL_ORDER = 1 << 20


class Checkpoint(NamedTuple):
    """Where the trainer resumes. The default is the start."""

    steps: int = 0
    samples: int = 0
    cursor: Any = None
    """What else this trainer saves about its place in the data."""


@dataclass(frozen=True)
class IndexFiles:
    """The files in which a trainer keeps one order."""

    order: _core.Order
    names: Sequence[str]
    home: Path | None
    """Where the trainer looks, unless that is a setting of its own."""
    sample_of: Callable[[int], int | None]
    """The run's sample that reads one of this order's, if any does."""
    is_loaded: bool = True
    """False if the trainer writes them anew each time."""

    def folder(self, chosen: Path | None) -> Path:
        if (folder := chosen or self.home) is None:
            raise WrongType("give the folder in which this trainer keeps its index files")
        return folder

    def write(self, folder: Path | None, overwrite: bool) -> list[Path]:
        paths = [self.folder(folder) / name for name in self.names]
        self.order.write(paths, overwrite)
        return paths

    def find(self, folder: Path | None) -> list[Path] | None:
        """The files that a real run left. None means that it need not have left any."""
        return existing([self.folder(folder) / name for name in self.names])


def write_all(indices: Sequence[IndexFiles], folder: Path | None, overwrite: bool) -> list[Path]:
    """Large orders take all cores, one after another. Small ones mostly wait for the file system, so they overlap."""
    from concurrent.futures import ThreadPoolExecutor

    is_many = len(indices) > _FEW_ORDERS
    pool = ThreadPoolExecutor()
    try:
        started = [
            pool.submit(files.write, folder, overwrite) if is_many and files.order.count < _SMALL_ORDER else None
            for files in indices
        ]
        large = [
            None if future else files.write(folder, overwrite) for files, future in zip(indices, started, strict=True)
        ]
        written = [future.result() if future else paths or [] for future, paths in zip(started, large, strict=True)]
    finally:
        pool.shutdown(cancel_futures=True)
    return list(dict.fromkeys(path for paths in written for path in paths))


def existing(paths: list[Path]) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise MissingFile(f"{path} is missing. The trainer leaves it under that name for these settings")
    return paths


@dataclass(frozen=True)
class Leg:
    """Steps from a checkpoint on. Its order and clock count from there."""

    order: _core.Order
    clock: Clock
    corpora: Sequence[Corpus]
    epoch_samples: Sequence[float | None]
    """For each corpus, how many samples use it up once, where that is known."""
    seq_len: int
    width: int
    index_files: Sequence[IndexFiles] = ()
    untrained_steps: Sequence[range] = ()
    """As the trainer numbers them."""
    masks: Callable[[Tokens], bool] | None = None
    zeroed_id: int | None = None
    joins_documents: bool = False
    """Whether a sample can go on with a document that is not the next in the file."""
    pads: bool = False
    shuffles_sources: bool = False
    """Whether one shuffle mixes the samples of all its corpora."""
    landmarks: Sequence[tuple[int, str]] = ()
    """The samples with which stages, and the epochs of such a shuffle, begin."""
    phases: Sequence["Phase"] = ()
    cursor_after: Callable[[int], Any] = field(default=lambda steps: None)
