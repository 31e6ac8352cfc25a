"""`tokenreel cache`: lists and clears the indices that have been built."""

import click

from tokenreel import _cache
from tokenreel._cli import terminal
from tokenreel._safe_text import size_text


@click.command()
@click.option(
    "--clear",
    is_flag=True,
    help="Delete the entries, and the copies of remote index files. They are rebuilt when needed.",
)
@click.option("--cache-dir", metavar="DIR", help="Where indices are kept.")
def cache(clear: bool, cache_dir: str | None) -> None:
    """List the cached indices, or clear them."""
    sizes = {entry: entry.size for entry in _cache.entries(cache_dir)}
    if clear:
        _cache.clear_side_folders(cache_dir)
        sizes = {entry: size for entry, size in sizes.items() if entry.remove()}
    else:
        terminal.print_table((entry.path.name, size_text(size), entry.subject) for entry, size in sizes.items())
    summary = f"{len(sizes)} entries, {size_text(sum(sizes.values()))}, in {_cache.index_folder(cache_dir)}"
    print(terminal.safe(f"Cleared {summary}" if clear else summary))
