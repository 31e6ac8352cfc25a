"""From the names that users give, to the bytes that hold tokens."""

from tokenreel._formats.datatrove import open_ds
from tokenreel._formats.discovery import FileSet, find_files
from tokenreel._formats.flat import open_flat
from tokenreel._formats.megatron import open_indexed
from tokenreel._formats.token_file import Options, TokenFile

__all__ = ["FileSet", "Options", "TokenFile", "find_files", "open_file"]


def open_file(files: FileSet, options: Options) -> TokenFile:
    if files.index is not None:
        return open_indexed(files, files.index, options)
    if files.name.suffix == ".ds":
        return open_ds(files.name, options)
    return open_flat(files, options)
