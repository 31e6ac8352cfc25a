"""`tokenreel info`: what a corpus or a run holds. It reads no tokens."""

import json
from typing import Any

import click

from tokenreel._cli import terminal
from tokenreel._cli.target import Target, takes_target
from tokenreel._corpus import Corpus
from tokenreel._run import Run


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@takes_target
def info(target: Target, as_json: bool) -> None:
    """Describe a corpus or a run."""
    subject = target.run_or_corpus()
    facts = _run_facts(subject) if isinstance(subject, Run) else _corpus_facts(subject)
    if as_json:
        print(json.dumps(facts))
        return
    sources = facts.pop("sources", [])
    terminal.print_table((name, "unknown" if value is None else value) for name, value in facts.items())
    if sources:
        print()
        rows = [["unknown" if value is None else value for value in source.values()] for source in sources]
        terminal.print_table([list(sources[0]), *rows])
    if isinstance(subject, Corpus) and facts["documents"] is None:
        terminal.note("To count the documents, run `tokenreel index` on it with --eos or --bos.")


def _corpus_facts(corpus: Corpus) -> dict[str, Any]:
    documents = corpus._known_documents()
    return {
        "name": corpus.name,
        "format": ", ".join(sorted({file.format for file in corpus._files})),
        "files": sum(len(file.parts) for file in corpus._files),
        "dtype": corpus.dtype.name,
        "tokens": corpus.num_tokens,
        "documents": documents.count if documents else None,
    }


def _run_facts(run: Run) -> dict[str, Any]:
    return {
        "trainer": run._trainer,
        "steps": run.num_steps,
        "batch_size": run._clock.batch_size,
        "samples": len(run),
        "tokens_per_sample": run._width,
        "sources": [_corpus_facts(corpus) for corpus in run.sources.values()],
    }
