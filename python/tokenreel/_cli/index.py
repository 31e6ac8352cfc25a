"""`tokenreel index`: builds ahead of time what a first read would."""

import click

from tokenreel._cli import terminal
from tokenreel._cli.target import Target, takes_target
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput


@click.command()
@click.option("--out", metavar="DIR", help="Write the trainer's own index files to this folder.")
@click.option("--overwrite", is_flag=True, help="Let --out replace files that differ.")
@takes_target
def index(target: Target, out: str | None, overwrite: bool) -> None:
    """Build a run's order, or find the documents of a corpus."""
    subject = target.run_or_corpus()
    if isinstance(subject, Corpus):
        if out is not None:
            raise InvalidInput("--out writes a trainer's index files, so it needs a run and not just token files")
        print(terminal.safe(f"{subject.name}: {subject.num_documents:,} documents"))
    elif out is not None:
        for path in subject.write_cache(out, overwrite=overwrite):
            print(terminal.safe(str(path)))
    else:
        subject._order.build()
        print(f"The order of {len(subject):,} samples in {subject.num_steps:,} steps is built and cached.")
