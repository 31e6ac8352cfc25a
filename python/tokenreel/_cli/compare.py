"""`tokenreel compare`: several runs' mixes over time, and a table of their first sequences."""

import json
from collections import Counter
from collections.abc import Mapping
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np

from tokenreel._arguments import absolute_path
from tokenreel._cli import terminal
from tokenreel._cli.target import Target, takes_target
from tokenreel._core import __version__
from tokenreel._corpus import Corpus
from tokenreel._output import staged
from tokenreel._run import Run
from tokenreel._table import COLUMNS, sample_table

_BARS = "·▁▂▃▄▅▆▇█"
_BINS = 50
_COMPARED_AT_ONCE = 1 << 17
_PARAMETERS = ("trainer", "seq_len", "batch_size", "steps", "seed", "phases")


@click.command()
@click.option("-n", "--n", "count", type=click.IntRange(1), default=10, help="Sequences of each run in the table.")
@click.option("--out", metavar="DIR", help="Write the table as a Hugging Face dataset folder.")
@click.option("--overwrite", is_flag=True, help="Let --out replace a table.")
@takes_target
def compare(target: Target, count: int, out: str | None, overwrite: bool) -> None:
    """Compare run files, or the four conditions of a set."""
    runs = target.named_runs()
    count = min(count, max(map(len, runs.values())))
    if out is not None:
        _write_dataset(runs, count, absolute_path("--out", out), overwrite)
    terminal.print_table(row for name, run in runs.items() for row in _mix_rows(name, run))
    print()
    for (name, run), (other_name, other) in combinations(runs.items(), 2):
        if shared := _shared_samples(run, other):
            rows = ", so their rows in the table are the same" if shared >= count else ""
            print(
                terminal.safe(
                    f"{name} and {other_name} do not differ in their first {shared:,} samples (to step {run._clock.step_of(shared - 1):,}){rows}."
                )
            )
    if out is not None:
        print(terminal.safe(f"Wrote the first {count} sequences of each to {out}."))


def _mix_rows(name: str, run: Run) -> list[tuple[str, ...]]:
    bins = list(pairwise(len(run) * number // min(_BINS, len(run)) for number in range(min(_BINS, len(run)) + 1)))
    counts: list[Counter[str]] = [run._samples_by_source(start, stop) for start, stop in bins]
    rows: list[tuple[str, ...]] = []
    for source in run.sources:
        shares = [counted[source] / counted.total() for counted in counts]
        bars = "".join(_BARS[max(round(8 * share), share > 0)] for share in shares)
        rows.append(
            (
                "" if rows else name,
                Path(source).name,
                bars,
                f"{sum(counted[source] for counted in counts) / len(run):.1%}",
            )
        )
    return rows


def _shared_samples(run: Run, other: Run) -> int:
    """How many samples from the start are the same tokens of the same files."""
    numbers: dict[object, int] = {}

    def identities(corpora: list[Corpus]) -> Any:
        return np.array([numbers.setdefault(tuple(corpus._file_sets), len(numbers)) for corpus in corpora])

    sides, count, start = [(each, identities(each._corpora)) for each in (run, other)], min(len(run), len(other)), 0
    while start < count:
        # Most pairs differ at once, so the first look is a small one.
        samples = np.arange(start, min(count, start + (_COMPARED_AT_ONCE if start else 64)), dtype=np.uint64)
        tables = []
        for each, identity in sides:
            table = each._reader.locate(samples).span_table()
            tables.append(np.column_stack([table[:, 0], identity[table[:, 1]], table[:, 3:]]))
        ours, theirs = (table[: min(map(len, tables))] for table in tables)
        if len(differing := np.flatnonzero((ours != theirs).any(axis=1))):
            return start + int(min(ours[differing[0], 0], theirs[differing[0], 0]))
        start += len(samples)
    return count


def _write_dataset(runs: Mapping[str, Run], count: int, folder: Path, overwrite: bool) -> None:
    import pyarrow.parquet

    data = "data/train-00000-of-00001.parquet"
    with staged([folder / data, folder / "README.md"], overwrite) as (table_file, card_file):
        pyarrow.parquet.write_table(sample_table(runs, n=count), table_file)
        parameters = {name: _parameters(run) for name, run in runs.items()}
        card = [
            *(
                "---",
                "configs:",
                "- config_name: default",
                "  data_files:",
                "  - split: train",
                f"    path: {data}",
                "---",
                "",
            ),
            "# The first sequences of each training condition\n",
            f"The first {count} sequences that each of {len(runs)} runs feeds the model, made with tokenreel {__version__}.\n",
            "## Columns\n\n| Column | Type | Meaning |\n|---|---|---|",
            *(f"| `{name}` | {kind} | {meaning} |" for name, (kind, meaning) in COLUMNS.items()),
            "\n## Generation parameters\n",
            # As indented JSON, names are shown as they are and cannot end the block.
            *(f"    {line}" for line in json.dumps(parameters, indent=2, default=str).splitlines()),
        ]
        card_file.write_text("\n".join(card) + "\n", "utf-8")


def _parameters(run: Run) -> dict[str, Any]:
    """Files by their names alone, since the card may be published."""
    tokenizer = str(run._tokenizer)
    return {
        **{name: value for name in _PARAMETERS if (value := run._settings.get(name)) is not None},
        "tokenizer": Path(tokenizer).name if Path(tokenizer).is_absolute() else tokenizer,
        "sources": {
            Path(name).name: {"files": [file.name.name for file in corpus._files[:10]], "tokens": corpus.num_tokens}
            for name, corpus in run.sources.items()
        },
        "share": {Path(name).name: count / len(run) for name, count in run._samples_by_source(0, len(run)).items()},
    }
