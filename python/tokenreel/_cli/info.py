"""`tokenreel info`: what a corpus, a run or a set of pairs holds. Only of pairs are the tokens read."""

import json
from typing import Any

import click

from tokenreel._cli import terminal
from tokenreel._cli.pairs import print_facts
from tokenreel._cli.target import Target, takes_target
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput
from tokenreel._pairs import Pairs
from tokenreel._run import Run
from tokenreel._trainers.recipe import defaults_of

_SHOWN_SETTINGS = ("loader", "subset", "seed", "split", "packing", "micro_batch_size", "data_parallel")


@click.command()
@click.option("--step", type=int, help="Count only up to this step.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@takes_target
def info(target: Target, step: int | None, as_json: bool) -> None:
    """Describe a corpus, preference pairs, or a run and what it takes from each source."""
    subject = target.subject()
    if not isinstance(subject, Run) and step is not None:
        raise InvalidInput("--step needs a run, and not just token files")
    if isinstance(subject, Pairs):
        from tokenreel._pairs.facts import describe

        facts = describe(subject)
        print(json.dumps(facts)) if as_json else print_facts(facts)
        return
    facts = _run_facts(subject, step) if isinstance(subject, Run) else _corpus_facts(subject)
    if as_json:
        print(json.dumps(facts))
        return
    sources = facts.pop("sources", [])
    if "seed" in facts:
        facts["seed"] = str(facts["seed"])
    terminal.print_table((name, "unknown" if value is None else value) for name, value in facts.items())
    if sources:
        print()
        terminal.print_table([("source", "size", "tokens", "samples", "epochs", "share"), *map(_source_row, sources)])
    if isinstance(subject, Corpus) and facts["documents"] is None:
        terminal.note(
            "To count the documents, run `tokenreel index` on it, with --eos or --bos if it has no list of them."
        )


def _source_row(source: dict[str, Any]) -> tuple[object, ...]:
    epochs = "unknown" if source["epochs"] is None else f"{source['epochs']:.3f}"
    return source["name"], source["size"], source["tokens"], source["samples"], epochs, f"{source['share']:.2%}"


def _corpus_facts(corpus: Corpus) -> dict[str, Any]:
    documents, unindexed = corpus._known_documents(), sum(file.unindexed_bytes for file in corpus._files)
    return {
        "name": corpus.name,
        "format": ", ".join(sorted({file.format for file in corpus._files})),
        "files": sum(len(files.parts) for files in corpus._file_sets),
        **({"column": column} if (column := corpus._files[0].column) else {}),
        "dtype": corpus.dtype.name,
        "tokens": corpus.num_tokens,
        "documents": documents.count if documents else None,
        **({"unindexed_bytes": unindexed} if unindexed else {}),
    }


def _run_facts(run: Run, step: int | None) -> dict[str, Any]:
    counted = len(run) if step is None else run._clock.samples_of(step).stop
    samples = run._samples_by_source(0, counted)
    epoch_samples = run._epoch_samples()
    settings = defaults_of(run._trainer) | run._settings
    sizes = list(dict.fromkeys(stretch.batch_size for stretch in run._clock.stretches))
    return {
        "trainer": run._trainer,
        **{name: settings[name] for name in _SHOWN_SETTINGS if settings.get(name) is not None},
        "seq_len": run._seq_len,
        "batch_size": sizes[0] if len(sizes) == 1 else f"{sizes[0]} to {run._clock.stretches[-1].batch_size}",
        "steps": run.num_steps,
        **({} if step is None else {"up_to_step": step}),
        "samples": counted,
        "tokens": counted * run._seq_len,
        "sources": [
            {
                "name": name,
                "size": corpus.num_tokens,
                "tokens": samples[name] * run._seq_len,
                "samples": samples[name],
                "epochs": samples[name] / epoch if (epoch := epoch_samples[name]) else None,
                "share": samples[name] / counted,
            }
            for name, corpus in run.sources.items()
        ],
    }
