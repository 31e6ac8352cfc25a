"""The files that must not be edited in place."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from tokenreel._errors import NotWritable

_OFFER = "Edit a copy instead: apply(copy=FOLDER), or --copy FOLDER"
# The Hugging Face hub's cache, git-annex and Git LFS, and DVC.
_DOWNLOAD_CACHE = re.compile(r"/(datasets|models|spaces)--[^/]+/blobs/|/\.git/(annex|lfs)/objects/|/\.dvc/cache/")
_ANY_CACHE = re.compile(r"/(\.?cache|blobs)/")


def check_editable(paths: Iterable[Path], advice: str = _OFFER) -> None:
    for path in paths:
        real, found = os.path.realpath(path), path.stat()
        if _DOWNLOAD_CACHE.search(real) or (path.is_symlink() and _ANY_CACHE.search(real)):
            where = f"is a link to {real}," if path.is_symlink() else "lies"
            raise NotWritable(f"{path} {where} in a download cache that others rely on. {advice}")
        if found.st_nlink > 1:
            raise NotWritable(
                f"{path} has {found.st_nlink} hard links, as files of a shared cache do, and all would change. {advice}"
            )
        # The superuser may write to anything, but the owner's wish counts.
        for each in (real, os.path.dirname(real)):
            if not os.access(each, os.W_OK) or not os.stat(each).st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
                raise NotWritable(f"{each} is read-only. {advice}")
