"""Copies the files of some corpora to a new folder, laid out as they were."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tokenreel import _progress
from tokenreel._corpus import Corpus
from tokenreel._edits.journal import FOLDER_SUFFIX, journals_of, unfinished_edits
from tokenreel._errors import FileInTheWay, FileProblem, InvalidInput
from tokenreel._formats.discovery import sidecars_of


@contextmanager
def mirrored(corpora: Sequence[Corpus], folder: Path) -> Iterator[tuple[dict[str, str], dict[Path, Path]]]:
    """Gives the hidden copy of each file by its real path, and where each will be once the folder has appeared."""
    for corpus in corpora:
        if corpus._is_remote:
            raise InvalidInput(f"{corpus.name} is remote, and cannot be copied here by an edit")
    sets = [files for corpus in corpora for files in corpus._file_sets]
    paths = list(dict.fromkeys(path for files in sets for path in (*files.parts, *sidecars_of(files))))
    # The copy of a file that was edited before can then be taken all the way back.
    journals = {
        journal: Path(f"{path}{FOLDER_SUFFIX}", journal.name)
        for path in paths
        for journal in journals_of(os.path.realpath(path))
    }
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileInTheWay(f"{folder} exists, and is not an empty folder. Choose another for the copy")
    for message in unfinished_edits(paths):
        raise InvalidInput(message)
    root = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
    places = {path: os.path.relpath(path, root) for path in paths}
    places |= {journal: os.path.relpath(beside, root) for journal, beside in journals.items()}
    folder.parent.mkdir(parents=True, exist_ok=True)
    total, free = sum(path.stat().st_size for path in paths), shutil.disk_usage(folder.parent).free
    if total > free:
        raise FileProblem(f"the copy needs {total:,} bytes in {folder.parent}, and {free:,} are free")
    hidden = folder.parent.resolve() / f".{folder.name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        staged: dict[str, str] = {}
        done = 0
        for path, place in places.items():
            _progress.report("Copying", done / (total + 1))
            (copy := hidden / place).parent.mkdir(parents=True, exist_ok=True)
            # Two names of one file stay that, so that both show the edit.
            if (first := staged.setdefault(os.path.realpath(path), str(copy))) != str(copy):
                if not copy.exists():
                    copy.symlink_to(os.path.relpath(first, copy.parent))
                continue
            shutil.copyfile(path, copy)
            with copy.open("rb") as file:
                os.fsync(file.fileno())
            done += path.stat().st_size
        _progress.report("Copying", 1)
        yield staged, {path: folder / place for path, place in places.items()}
        hidden.rename(folder)
    finally:
        shutil.rmtree(hidden, ignore_errors=True)
