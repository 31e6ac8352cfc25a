"""`tokenreel cache`: lists and clears the indices that have been built."""

import click

from tokenreel import _cache
from tokenreel._cli import terminal
from tokenreel._safe_text import size_text


@click.command()
@click.option("--clear", is_flag=True, help="Delete the entries. They are rebuilt when needed.")
@click.option("--cache-dir", metavar="DIR", help="Where indices are kept.")
def cache(clear: bool, cache_dir: str | None) -> None:
    """List the cached indices, or clear them."""
    found: list[_cache.Entry | _cache.SideEntry] = [*_cache.entries(cache_dir), *_cache.side_entries(cache_dir)]
    sizes = {entry: entry.size for entry in found}
    if clear:
        sizes = {entry: size for entry, size in sizes.items() if entry.remove()}
    else:
        terminal.print_table((entry.path.name, size_text(size), entry.subject) for entry, size in sizes.items())
    count = f"{len(sizes)} {'entry' if len(sizes) == 1 else 'entries'}"
    summary = f"{count}, {size_text(sum(sizes.values()))}, in {_cache.cache_root(cache_dir)}"
    print(terminal.safe(f"Cleared {summary}" if clear else summary))
