"""From the names that users give, to the bytes that hold tokens."""

from tokenreel._errors import InvalidInput
from tokenreel._formats.datatrove import open_ds
from tokenreel._formats.discovery import FileSet, data_paths, find_files
from tokenreel._formats.flat import open_flat
from tokenreel._formats.megatron import open_indexed
from tokenreel._formats.token_file import Options, TokenFile
from tokenreel._tables.splits import is_table

__all__ = ["FileSet", "Options", "TokenFile", "data_paths", "find_files", "open_file"]


def open_file(files: FileSet, options: Options) -> TokenFile:
    if is_table(files.parts[0]):
        from tokenreel._formats.columns import open_column

        return open_column(files, options)
    if options.column is not None or options.pad is not None:
        raise InvalidInput(f"column and pad are for Parquet and Arrow files, and {files.name} is neither")
    if files.index is not None:
        return open_indexed(files, files.index, options)
    if files.name.suffix == ".ds":
        return open_ds(files, options)
    return open_flat(files, options)
