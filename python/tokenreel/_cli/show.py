"""`tokenreel show`: the samples of a step, for people or as JSON."""

import json
import os
from collections.abc import Iterator, Sequence
from itertools import pairwise

import click
import numpy as np

from tokenreel import _core
from tokenreel._cli.target import Target, takes_target
from tokenreel._cli.terminal import safe
from tokenreel._errors import InvalidInput
from tokenreel._run import Run
from tokenreel._sample import Sample, Span
from tokenreel._tokenizer import Decoder


@click.command()
@click.option("--step", type=int, help="The step to show, counted from 1.")
@click.option("--sample", type=int, multiple=True, help="A sample to show, counted from 0. Repeatable.")
@click.option("--limit", type=click.IntRange(1), help="Show at most this many samples.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each sample.")
@takes_target
def show(target: Target, step: int | None, sample: Sequence[int], limit: int | None, as_json: bool) -> None:
    """Print what the model saw at a step."""
    if (step is None) == (not sample):
        raise InvalidInput("give either --step N or --sample N")
    run = target.run()
    indices = run._clock.samples_of(step) if step is not None else sample
    (print_json if as_json else print_samples)(run, indices[:limit])


def print_json(run: Run, indices: Sequence[int]) -> None:
    texts = None if run._tokenizer is None else run.texts(indices)
    rows = run.tokens(indices)
    dtype = rows.dtype.name
    for row, (index, stored) in enumerate(zip(indices, rows.view(np.uint8), strict=True)):
        text = "" if texts is None else f', "text": {json.dumps(texts[row])}'
        tokens = _core.token_list_json(dtype, stored)
        print(f'{{"step": {run._clock.step_of(index)}, "sample": {index}, "tokens": {tokens}{text}}}')


def print_samples(run: Run, indices: Sequence[int]) -> None:
    decoder = None if run._tokenizer is None else run._decoder(None)
    folder = os.path.commonpath([os.path.dirname(name) for name in run.sources])
    for sample in run._samples(indices):
        lines = [click.style(f"step {sample.step}, sample {sample.index}", bold=True)]
        offset = 0
        for span in _marked_spans(run, sample, decoder):
            tokens = sample.tokens[offset : offset + span.stop - span.start]
            offset += len(tokens)
            document = "" if span.document is None else f", document {span.document}"
            where = f"{safe(os.path.relpath(span.source, folder))}{document}, tokens {span.start}:{span.stop}"
            lines.append(click.style(f"├─ {where}", fg="cyan"))
            text = safe(decoder.decode(tokens)) if decoder else " ".join(map(str, tokens.tolist()))
            # The margin keeps corpus text from passing for one of the marks.
            lines += [f"│ {line}" for line in text.split("\n")]
        if offset < len(sample.tokens):
            lines.append(click.style(f"├─ padding, {len(sample.tokens) - offset} zeros", fg="cyan"))
        click.echo("\n".join(lines) + "\n")


def _marked_spans(run: Run, sample: Sample, decoder: Decoder | None) -> Iterator[Span]:
    """The sample's spans. Those of a corpus without a document index are cut at its delimiters."""
    for span, tokens in zip(sample.spans, sample.segments, strict=True):
        if span.document is not None:
            yield span
            continue
        options = run.sources[span.source]._options
        eos, bos = options.eos, options.bos
        if eos is None and bos is None and decoder:
            eos, bos = decoder.delimiters
        cuts = {0, len(tokens)}
        if eos is not None:
            cuts.update((np.flatnonzero(tokens == eos) + 1).tolist())
        if bos is not None and bos != eos:
            cuts.update(np.flatnonzero(tokens == bos).tolist())
        for start, stop in pairwise(sorted(cuts)):
            yield span._replace(start=span.start + start, stop=span.start + stop)
