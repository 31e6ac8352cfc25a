"""`tokenreel show`: the samples of a step, for people or as JSON."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice

import click
import numpy as np

from tokenreel import _core
from tokenreel._cli import pairs
from tokenreel._cli.target import Target, takes_target
from tokenreel._cli.terminal import note, safe
from tokenreel._clock import step_range
from tokenreel._display import decoder_of, short_names
from tokenreel._errors import InvalidInput
from tokenreel._pairs import Pairs
from tokenreel._run import Run

_PRINTED_AT_ONCE = 4096


@click.command()
@click.option("--step", type=int, help="The step to show, counted from 1.")
@click.option("--steps", metavar="A:B", help="The steps from A to B, both included.")
@click.option("--consumed-samples", metavar="N", help="As the log prints it: finds the step, or checks --step.")
@click.option("--rank", type=int, help="Only the samples that this data-parallel rank got.")
@click.option(
    "--sample", "--pair", type=int, multiple=True, help="A sample or pair to show, counted from 0. Repeatable."
)
@click.option("--largest", metavar="COLUMN", help="The pairs with the largest values in this column.")
@click.option("--smallest", metavar="COLUMN", help="The pairs with the smallest values in this column.")
@click.option("--sort", type=click.Choice(["repetition"]), help="The most repetitive samples first.")
@click.option("--limit", type=click.IntRange(1), help="Show at most this many samples.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each sample.")
@takes_target
def show(
    target: Target,
    step: int | None,
    steps: str | None,
    consumed_samples: str | None,
    rank: int | None,
    sample: Sequence[int],
    largest: str | None,
    smallest: str | None,
    sort: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Print what the model saw at a step, or some preference pairs."""
    by_step = (step, steps, consumed_samples) != (None, None, None)
    if not by_step and isinstance(subject := target.subject() if target.names_only_data else None, Pairs):
        chosen_pairs = pairs.chosen_pairs(subject, sample, largest, smallest, limit or len(sample) or 1)
        (pairs.print_json if as_json else pairs.print_pairs)(chosen_pairs)
        return
    if largest or smallest:
        raise InvalidInput("--largest and --smallest are for preference pairs, and go without steps")
    if by_step == bool(sample) or (step is not None and steps is not None) or (sample and rank is not None):
        raise InvalidInput(
            "give one of --step N, --steps A:B, --consumed-samples N or --sample N; --rank goes with steps"
        )
    run = target.run()
    indices: Iterable[int] = sample
    if by_step:
        chosen = _chosen_steps(run, step, steps, consumed_samples)
        indices = chain.from_iterable(run.step(number, rank=rank).indices.tolist() for number in chosen)
    run._drop_unusable_tokenizer("showing ids")
    repetition: dict[int, float] = {}
    if sort:
        indices, shares = (each[:limit].tolist() for each in run._by_repetition(indices))
        repetition = dict(zip(indices, shares, strict=True))
    remaining = islice(indices, limit)
    while some := list(islice(remaining, _PRINTED_AT_ONCE)):
        (print_json if as_json else print_samples)(run, some, repetition)


def _chosen_steps(run: Run, step: int | None, steps: str | None, consumed_samples: str | None) -> range:
    chosen = step_range("--steps", steps) if steps is not None else None if step is None else range(step, step + 1)
    if consumed_samples is not None:
        found = _step_after(run, consumed_samples)
        if chosen is not None and chosen[-1] != found:
            raise InvalidInput(
                f"after step {chosen[-1]} these settings have consumed {run._clock.samples_of(chosen[-1]).stop} samples, "
                f"and reach {consumed_samples} after step {found}. Check the batch size and its schedule"
            )
        chosen = chosen or range(found, found + 1)
    assert chosen is not None
    for end in (chosen[0], chosen[-1]):
        run._clock.samples_of(end)
    interval = run._log_interval or 1
    if steps is None and interval > 1:
        first = chosen[0] - (chosen[0] - 1) % interval
        last = min(first + interval - 1, run.num_steps)
        note(
            f"note: log_interval is {interval}, so the loss that the log prints is a mean. To see all of it: --steps {first}:{last}"
        )
    return chosen


def _step_after(run: Run, consumed_samples: str) -> int:
    digits = re.sub("[,_ ]", "", consumed_samples)
    if not digits.isdecimal() or not 1 <= int(digits) <= len(run):
        raise InvalidInput(f"--consumed-samples is {consumed_samples}; expected a whole number from 1 to {len(run)}")
    step = run._clock.step_of(int(digits) - 1)
    samples = run._clock.samples_of(step)
    if samples.stop != int(digits):
        raise InvalidInput(
            f"no step ends at {digits} samples: step {step} goes from {samples.start} to {samples.stop}. "
            "Check the batch size and its schedule"
        )
    return step


def print_json(run: Run, indices: Sequence[int], repetition: Mapping[int, float]) -> None:
    texts = None if run._tokenizer is None else run.texts(indices)
    rows = run.tokens(indices)
    dtype = rows.dtype.name
    may_be_untrained = any(leg.untrained_steps or leg.masks for leg in run._legs)
    untrained = {sample.index for sample in run._samples(indices) if not sample.trained} if may_be_untrained else set()
    for row, (index, stored) in enumerate(zip(indices, rows.view(np.uint8), strict=True)):
        text = "" if texts is None else f', "text": {json.dumps(texts[row])}'
        text += ', "trained": false' * (index in untrained)
        text += f', "repetition": {repetition[index]}' if repetition else ""
        tokens = _core.token_list_json(dtype, stored)
        print(f'{{"step": {run._clock.step_of(index)}, "sample": {index}, "tokens": {tokens}{text}}}')


def print_samples(run: Run, indices: Sequence[int], repetition: Mapping[int, float]) -> None:
    decoder, names = decoder_of(run), short_names(run)
    for sample in run._samples(indices):
        lines = [
            click.style(
                f"step {sample.step}, sample {sample.index}"
                + ("" if sample.trained else " (not trained on)")
                + (f", {repetition[sample.index]:.0%} repeated" if repetition else ""),
                bold=True,
            )
        ]
        offset = 0
        for span in sample._pieces(run._tokenizer):
            tokens = sample.tokens[offset : offset + span.stop - span.start]
            offset += len(tokens)
            document = "" if span.document is None else f", document {span.document}"
            where = f"{names[span.source]}{document}, tokens {span.start}:{span.stop}"
            lines.append(click.style(f"├─ {where}", fg="cyan"))
            text = safe(decoder.decode(tokens)) if decoder else " ".join(map(str, tokens.tolist()))
            # The margin keeps corpus text from passing for one of the marks.
            lines += [f"│ {line}" for line in text.split("\n")]
        if offset < len(sample.tokens):
            lines.append(click.style(f"├─ padding, {len(sample.tokens) - offset} zeros", fg="cyan"))
        click.echo("\n".join(lines) + "\n")
