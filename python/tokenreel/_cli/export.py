"""`tokenreel export`: samples of a run, to a file."""

from collections.abc import Sequence

import click

from tokenreel._cli import terminal
from tokenreel._cli.target import Target, takes_ray, takes_target
from tokenreel._clock import step_range
from tokenreel._export import FORMATS
from tokenreel._pairs import Pairs


@click.command()
@click.option("--out", "-o", required=True, metavar="FILE", help="Its ending gives the format.")
@click.option(
    "--steps", "--step", multiple=True, metavar="A:B", help="A step, or steps A to B. By default, the whole run."
)
@click.option("--sample", "--pair", type=int, multiple=True, help="A sample or pair, counted from 0. Repeatable.")
@click.option("--format", "format_name", type=click.Choice(FORMATS), help="In place of the file's ending.")
@click.option("--columns", help="tokens, text or tokens,text; for pairs, the fields to add.")
@click.option("--spreadsheet", is_flag=True, help="Keep text that looks like a formula as text, in CSV.")
@click.option("--overwrite", is_flag=True, help="Replace the file.")
@takes_ray
@takes_target
def export(
    target: Target,
    out: str,
    steps: Sequence[str],
    sample: Sequence[int],
    format_name: str | None,
    columns: str | None,
    spreadsheet: bool,
    overwrite: bool,
) -> None:
    """Write samples or pairs as JSONL, CSV, Parquet or flat tokens."""
    if not steps and isinstance(pairs := target.subject() if target.names_only_data else None, Pairs):
        fields = None if columns is None else columns.split(",")
        pairs.export(
            out, sample or None, fields=fields, format=format_name, spreadsheet=spreadsheet, overwrite=overwrite
        )
        print(terminal.safe(f"Wrote {out}."))
        return
    run, ranges = target.run(), [step_range("--steps", each) for each in steps]
    for each in ranges:
        run._clock.samples_of(each[-1])
    run.export(
        out,
        steps=[step for each in ranges for step in each] or None,
        samples=sample or None,
        format=format_name,
        columns=None if columns is None else columns.split(","),
        spreadsheet=spreadsheet,
        overwrite=overwrite,
    )
    print(terminal.safe(f"Wrote {out}."))
