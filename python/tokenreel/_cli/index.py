"""`tokenreel index`: builds ahead of time what a first read would, or checks a trainer's files."""

from dataclasses import replace

import click

from tokenreel._arguments import absolute_path
from tokenreel._cli import terminal
from tokenreel._cli.target import Target, takes_ray, takes_target
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput
from tokenreel._run import Run
from tokenreel._search.index import DEFAULT_MEMORY


@click.command()
@click.option("--out", metavar="DIR", help="Write the trainer's own index files to this folder.")
@click.option("--overwrite", is_flag=True, help="Let --out replace files that differ.")
@click.option("--verify", is_flag=True, help="Compare the files that a real run left (see --index-dir) with a rebuild.")
@click.option("--search", is_flag=True, help="Build the suffix array of each source, which `find` then uses.")
@click.option("--memory", metavar="SIZE", help=f"What --search may use; by default {DEFAULT_MEMORY}.")
@takes_ray
@takes_target
def index(target: Target, out: str | None, overwrite: bool, verify: bool, search: bool, memory: str | None) -> None:
    """Build a run's order, find the documents of a corpus, or build a search index."""
    if (search and (verify or out is not None)) or (memory and not search):
        raise InvalidInput("--search goes without --verify and --out, and --memory only with it")
    if search:
        subject = target.run_or_corpus()
        for corpus in [subject] if isinstance(subject, Corpus) else subject._distinct_corpora()[0]:
            corpus.search_index(memory=memory or DEFAULT_MEMORY)
            print(terminal.safe(f"{corpus.name}: {corpus.num_tokens:,} tokens are indexed"))
        return
    if verify:
        if out is not None:
            raise InvalidInput("give either --verify or --out")
        # The files are to be compared, so they must not be refused or followed first.
        _verify(replace(target, settings=target.settings | {"index_dir": None}).run(), target.setting("index_dir"))
        return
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


def _verify(run: Run, index_dir: str | None) -> None:
    leg, *later_legs = run._legs
    if later_legs or not leg.index_files:
        reason = "verify each part of a restarted run by itself" if later_legs else "this trainer keeps no index files"
        raise InvalidInput(f"there is nothing to verify: {reason}")
    if index_dir is None and run._is_remote:
        raise InvalidInput("this run's data is remote. Copy its index files here, and give their folder as --index-dir")
    folder, compared, differences = None if index_dir is None else absolute_path("index_dir", index_dir), 0, []
    for files in leg.index_files:
        paths = files.find(folder) or []
        compared += len(paths)
        if paths and (first := files.order.first_difference(paths)) is not None:
            sample = files.sample_of(first)
            differences.append((len(run) if sample is None else min(sample, len(run)), paths[0]))
    if not differences:
        print(f"All {compared} index files equal a rebuild.")
        return
    sample, path = min(differences)
    where = (
        "in nothing that this run reads"
        if sample == len(run)
        else f"first in step {run._clock.step_of(sample)} (sample {sample})"
    )
    print(terminal.safe(f"{path} or a file of its set differs from a rebuild, {where}."))
    raise SystemExit(1)
