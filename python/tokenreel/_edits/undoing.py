"""The edits of a run or a corpus."""

import os
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any

from tokenreel._arguments import PathLike, absolute_path, flag
from tokenreel._corpus import Corpus, listed
from tokenreel._edits import transaction
from tokenreel._edits.journal import FINISHED, journals_of, read_journal
from tokenreel._errors import InvalidInput, collected_warnings, file_errors
from tokenreel._formats import find_files
from tokenreel._pairs import Pairs
from tokenreel._run import Run
from tokenreel._run_file import load_run
from tokenreel._subjects import is_config

Edited = Run | Corpus | PathLike | Iterable[PathLike]


def undo(subject: Edited, *, all: bool = False) -> int:
    """Takes back the last edit of a run's or a corpus's files, or `all`, and gives how many that was.

    An unfinished edit is rolled back first. If the edited bytes have since changed, nothing is touched.
    """
    return transaction.undo(_files(subject), flag("all", all))


def recorded_injections(subject: Edited) -> list[dict[str, Any]]:
    """Each once, from the first edit to the last."""
    found = {}
    with file_errors():
        for path in sorted(
            (path for file in _files(subject) for path in journals_of(file)), key=lambda path: path.stem
        ):
            made = datetime.fromtimestamp(int(path.stem[:20]) // 10**9, timezone.utc).isoformat()
            for record in read_journal(path).injections:
                found[path.stem, record["sample"]] = {
                    "edit": path.stem,
                    "time": made,
                    "finished": path.suffix == FINISHED,
                    **record,
                }
    return list(found.values())


def _files(subject: Edited) -> list[str]:
    if isinstance(subject, Pairs):
        raise InvalidInput("preference pairs are never edited")
    if isinstance(subject, Run | Corpus):
        sets = [
            files
            for corpus in (subject._corpora if isinstance(subject, Run) else [subject])
            for files in corpus._file_sets
        ]
    else:
        names = [absolute_path("subject", name) for name in listed("subject", subject)]
        with collected_warnings(), file_errors():
            if all(map(is_config, names)):
                return _files(load_run(names))
            sets = find_files(names)
    return list(dict.fromkeys(os.path.realpath(part) for files in sets for part in files.parts))
