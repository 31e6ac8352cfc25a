"""`tokenreel index`: builds ahead of time what a first read would."""

from typing import Annotated

import typer

from tokenreel._cli import terminal
from tokenreel._cli.target import Target, takes_target
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput


@takes_target
def index(
    target: Target,
    out: Annotated[str | None, typer.Option(help="Write the trainer's own index files to this folder.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let --out replace files that differ.")] = False,
) -> None:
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
