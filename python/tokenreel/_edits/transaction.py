"""Applies and undoes edits, so that a crash at any point costs nothing.

Tokens are written only while every file of the edit has an unfinished journal on the disk. So a file
that may be torn says so, and rolling back is always right.
"""

import os
import shutil
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenreel._edits.guards import check_editable
from tokenreel._edits.journal import FINISHED, PARTIAL, UNFINISHED, Journal, Write, folder_of, journals_of, read_journal
from tokenreel._edits.locks import locked
from tokenreel._errors import FileProblem, InvalidInput, MissingFile, file_errors

Descriptors = Mapping[str, int]
# By the path of each journal.
Journals = dict[Path, Journal]

_BLOCK = 256


def apply(injections: Iterable[tuple[dict[str, Any], Sequence[Write]]]) -> None:
    """Each injection is its record, and its writes. No two writes overlap."""
    shares: dict[str, tuple[list[dict[str, Any]], list[Write]]] = {}
    for record, writes in injections:
        for write in writes:
            records, own = shares.get(write.path) or shares.setdefault(write.path, ([], []))
            own.append(write)
            if not records or records[-1] is not record:
                records.append(record)
    with file_errors(), locked(shares) as descriptors:
        name = _next_name(shares)
        journals = {
            folder_of(file) / f"{name}{UNFINISHED}": Journal(
                file, os.fstat(descriptors[file]).st_size, sorted(shares), *share
            )
            for file, share in shares.items()
        }
        for write in (write for journal in journals.values() for write in journal.writes):
            if os.pread(descriptors[write.path], len(write.old), write.offset) != write.old:
                raise InvalidInput(
                    f"{write.path} has changed at byte {write.offset} since this edit was planned, or has it already. Plan it again"
                )
        try:
            for path, journal in journals.items():
                _save(path, journal)
            for journal in journals.values():
                _put(descriptors[journal.file], ((write.offset, write.new) for write in journal.writes))
            _settle(descriptors)
            _mark(journals, FINISHED)
        except BaseException as error:
            outcome = "Nothing was changed"
            try:
                _roll_back({found: each for path, each in journals.items() if (found := _either(path))}, descriptors)
                for path in journals:
                    _tidy(path.parent)
            except OSError:
                outcome = "It is unfinished: mend the cause, and run `tokenreel undo`"
            if isinstance(error, OSError):
                raise FileProblem(
                    f"the edit of {error.filename or next(iter(shares))} failed: {error.strerror}. {outcome}"
                ) from error
            raise


def undo(files: Sequence[str], is_all: bool) -> int:
    """Takes back the last edit of any of `files`, or all, and gives their number."""
    with file_errors():
        edits = _edits_to_undo(files, is_all)
        with locked(journal.file for edit in edits for journal in edit.values()) as descriptors:
            # Two that both set out to roll back an unfinished edit must not take a second one with it.
            if _edits_to_undo(files, is_all) != edits:
                raise InvalidInput(
                    "another process has changed these edits meanwhile, so nothing was undone. Look again"
                )
            finished = (journal.file for edit in edits for path, journal in edit.items() if path.suffix == FINISHED)
            check_editable(map(Path, set(finished)), "Make it a writable file of its own, with its journals beside it")
            _check_undoable(edits, descriptors)
            for edit in edits:
                _roll_back(edit, descriptors, may_be_unsynced=True)
            return len(edits)


def _next_name(files: Iterable[str]) -> str:
    """Later than every edit of these files, whatever the clock says."""
    number = time.time_ns()
    for file in files:
        if last := journals_of(file)[-1:]:
            number = max(number, int(last[0].stem[:20]) + 1)
            if any(path.suffix == UNFINISHED for path in _journals_of_edit(last[0], may_lack=True)):
                raise InvalidInput(f"{file} has an unfinished edit. Run `tokenreel undo` on it first")
    return f"{number:020}-{uuid.uuid4().hex[:8]}"


def _either(path: Path) -> Path | None:
    return next(filter(Path.exists, (path.with_suffix(UNFINISHED), path.with_suffix(FINISHED))), None)


def _journals_of_edit(path: Path, *, may_lack: bool = False) -> Journals:
    """An unfinished edit may lack some: those were not yet written, or are already rolled back."""
    own = read_journal(path)
    found = (_either(folder_of(file) / path.name) for file in own.files if file != own.file and os.path.exists(file))
    # Seen from a copy of one folder, the other files belong to the original's edit.
    journals = {path: own} | {
        each: journal for each in found if each and own.file in (journal := read_journal(each)).files
    }
    if not may_lack and len(journals) < len(own.files) and all(each.suffix == FINISHED for each in journals):
        absent = min(set(own.files) - {journal.file for journal in journals.values()})
        raise MissingFile(
            f"the edit in {path} also changed {absent}, which is missing with its journal, or has moved. "
            f"Put it back, or to undo only the rest, give this journal the ending {UNFINISHED}"
        )
    return journals


def _edits_to_undo(files: Sequence[str], is_all: bool) -> list[Journals]:
    """The last comes first, but an unfinished one comes before it."""
    paths = {path.stem: path for file in files for path in journals_of(file)}
    unfinished = {path.stem for file in files for path in journals_of(file) if path.suffix == UNFINISHED}
    names = sorted(paths, key=lambda name: (name in unfinished, name), reverse=True)
    return [_journals_of_edit(paths[name]) for name in (names if is_all else names[: max(1, len(unfinished))])]


class _Preview:
    """A file as it would be after some writes."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._blocks = descriptor, dict[int, bytes]()

    def swap(self, offset: int, contents: bytes) -> bytes:
        numbers = range(offset // _BLOCK, (offset + len(contents) - 1) // _BLOCK + 1)
        whole = b"".join(self._blocks.get(at) or os.pread(self._descriptor, _BLOCK, at * _BLOCK) for at in numbers)
        start, stop = offset % _BLOCK, offset % _BLOCK + len(contents)
        changed = whole[:start] + contents + whole[stop:]
        self._blocks.update((at, changed[place * _BLOCK : (place + 1) * _BLOCK]) for place, at in enumerate(numbers))
        return whole[start:stop]


def _check_undoable(edits: Sequence[Journals], descriptors: Descriptors) -> None:
    previews = {file: _Preview(descriptor) for file, descriptor in descriptors.items()}
    remaining = {file: journals_of(file) for file in descriptors}
    for edit in edits:
        may_be_torn = all(path.suffix == UNFINISHED for path in edit)
        for path, journal in edit.items():
            if remaining[journal.file].pop() != path:
                raise InvalidInput(
                    f"the edit in {path} lies beneath a later edit of {journal.file}. Undo that one first"
                )
            forget = f"so nothing was undone. To forget that edit, remove {path}"
            if (size := os.fstat(descriptors[journal.file]).st_size) != journal.size:
                raise InvalidInput(
                    f"{journal.file} has changed from {journal.size} to {size} bytes since it was edited, {forget}"
                )
            for write in journal.writes:
                now = previews[journal.file].swap(write.offset, write.old)
                if now != write.new and not (
                    may_be_torn and all(byte in ends for byte, *ends in zip(now, write.old, write.new, strict=True))
                ):
                    raise InvalidInput(
                        f"{journal.file} has changed at byte {write.offset} since it was edited, {forget}"
                    )


def _roll_back(journals: Journals, descriptors: Descriptors, *, may_be_unsynced: bool = False) -> None:
    """It takes no room on the disk, since it writes into no holes."""
    _mark(journals, UNFINISHED)
    for journal in journals.values():
        descriptor = descriptors[journal.file]
        _put(descriptor, ((write.offset, _to_restore(descriptor, write, may_be_unsynced)) for write in journal.writes))
    _settle({journal.file: descriptors[journal.file] for journal in journals.values()})
    for path in journals:
        os.unlink(path.with_suffix(UNFINISHED))
        _sync(path.parent)
        _tidy(path.parent)


def _to_restore(descriptor: int, write: Write, may_be_unsynced: bool) -> bytes:
    """After a sync that failed, bytes can read as old and yet be new on the disk."""
    now = os.pread(descriptor, len(write.old), write.offset)
    differing = len(write.old) - len(os.path.commonprefix([now[::-1], write.old[::-1]]))  # noqa: RUF071
    return write.old[: max(differing, len(write.old.rstrip(b"\0")) * may_be_unsynced)]


def _save(path: Path, journal: Journal) -> None:
    # Whoever may read or edit the tokens may do so with their journal, whatever this user's umask.
    if not path.parent.exists():
        path.parent.mkdir()
        shutil.copymode(path.parent.parent, path.parent)
    descriptor = os.open(path.with_suffix(PARTIAL), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        shutil.copymode(journal.file, path.with_suffix(PARTIAL))
        _put(descriptor, [(0, journal.as_bytes())])
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    os.rename(path.with_suffix(PARTIAL), path)
    _sync(path.parent)
    _sync(path.parent.parent)


def _put(descriptor: int, pieces: Iterable[tuple[int, bytes]]) -> None:
    for offset, contents in pieces:
        while contents:
            written = os.pwrite(descriptor, contents, offset)
            offset, contents = offset + written, contents[written:]


def _settle(descriptors: Descriptors) -> None:
    """Syncs, and moves each file's time past that of its writes, since caches are keyed on it."""
    written = {descriptor: os.fstat(descriptor).st_mtime_ns for descriptor in descriptors.values()}
    for descriptor in written:
        os.fsync(descriptor)
    for descriptor, modified in written.items():
        os.utime(descriptor)
        while os.fstat(descriptor).st_mtime_ns == modified:
            time.sleep(0.001)
            os.utime(descriptor)


def _mark(journals: Iterable[Path], state: str) -> None:
    for path in journals:
        if path.suffix != state:
            os.rename(path, path.with_suffix(state))
            _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _tidy(folder: Path) -> None:
    """Removes what a killed writer left, and the folder if that was all."""
    with suppress(OSError):
        for path in folder.glob(f"*{PARTIAL}"):
            path.unlink()
        folder.rmdir()
