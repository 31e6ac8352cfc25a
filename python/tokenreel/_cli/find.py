"""`tokenreel find`: where text is stored, and at which steps a run showed it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tokenreel._arguments import absolute_path
from tokenreel._cli import terminal
from tokenreel._cli.target import Target, takes_ray, takes_target
from tokenreel._errors import InvalidInput
from tokenreel._run import Run
from tokenreel._search.queries import Query
from tokenreel._search.results import Found, Match, Sighting

_REASONS = {
    "cut": "cut by the end of a sample or document",
    "untrained": "in a sample that was not trained on",
    "unreached": "never reached",
}
_SHOWN_QUERY_CHARACTERS = 60


class _FindCommand(click.Command):
    def invoke(self, context: click.Context) -> object:
        """Unless a flag gives the query, it is the last argument."""
        arguments = context.params
        if (
            all(arguments[name] is None for name in ("ids", "queries", "document"))
            and len(arguments["paths"]) + bool(arguments["data"]) > 1
        ):
            *arguments["paths"], arguments["text"] = arguments["paths"]
        return super().invoke(context)


@click.command(cls=_FindCommand)
@click.option("--ids", metavar="N,N,...", help="Token ids, in place of text.")
@click.option("--queries", metavar="FILE", help="Many queries, in one pass: a line or a row for each.")
@click.option("--field", help="The column of --queries in JSONL, CSV or Parquet; by default text.")
@click.option("--document", type=int, help="List the steps that saw this document.")
@click.option("--source", help="The source of --document, in a run that has several.")
@click.option(
    "--limit", type=click.IntRange(0), help="List at most this many for a query: by default 20, or 3 with --queries."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each query.")
@takes_ray
@takes_target
def find(
    target: Target,
    ids: str | None,
    queries: str | None,
    field: str | None,
    document: int | None,
    source: str | None,
    limit: int | None,
    as_json: bool,
    text: str | None = None,
) -> None:
    """Find TEXT, given after RUN in quotes, and the steps at which the model saw it."""
    if [text, ids, queries, document].count(None) != 3:
        raise InvalidInput('give RUN and then one of "TEXT", --ids, --queries or --document')
    subject = target.run_or_corpus()
    if document is not None:
        if not isinstance(subject, Run):
            raise InvalidInput("--document needs a run, and not just token files")
        steps = subject.steps_of(document, source)
        listed = "steps " + ", ".join(map(str, steps)) if steps else "no step"
        print(
            json.dumps({"document": document, "steps": steps})
            if as_json
            else f"Document {document} was seen in {listed}."
        )
        return
    if isinstance(subject, Run):
        subject._drop_unusable_tokenizer("searching ids only")
    wanted: Sequence[Query] = (
        _read(absolute_path("--queries", queries), field)
        if queries
        else [text if text is not None else parse_ids(str(ids))]
    )
    results: Sequence[Found[Any]] = subject.find_many(wanted, limit=(3 if queries else 20) if limit is None else limit)
    for number, (query, found) in enumerate(zip(wanted, results, strict=True)):
        if as_json:
            print(json.dumps({"query": query, **found._described(isinstance(subject, Run))}))
        elif queries:
            _print_line(number, query, found, isinstance(subject, Run))
        else:
            _print_found(found, isinstance(subject, Run))
    if queries and not as_json:
        terminal.note(f"{sum(found.total > 0 for found in results):,} of {len(results):,} queries were found.")


def parse_ids(text: str) -> list[int]:
    words = text.strip("[] ").replace(",", " ").split()
    if not all(re.fullmatch(r"-?[0-9]{1,30}", word) for word in words):
        raise InvalidInput(f"--ids is {text!r}; expected whole numbers, such as 464,2068")
    return list(map(int, words))


def _read(path: Path, field: str | None) -> Sequence[Query]:
    from tokenreel._ingest.readers import Rows, kind_of

    kind = kind_of(path) or "text"
    try:
        rows = list(Rows(field or "text").read([path], kind))
    except InvalidInput as error:
        raise InvalidInput(
            str(error).partition(". To leave such rows out")[0].replace("Give column", "Give --field")
        ) from None
    if kind == "text" and (field or any(str(row).startswith('{"') for row in rows[:1])):
        raise InvalidInput(
            f"{path} is read as a query on each line. If it has columns, name it .jsonl, .csv or .parquet"
        )
    queries = [row.rstrip() if isinstance(row, str) else row for row in rows]
    if not queries or not all(queries):
        raise InvalidInput(
            f"{path}: row {list(map(bool, queries)).index(False) + 1} is empty"
            if queries
            else f"{path} holds no queries"
        )
    return queries


def _print_line(number: int, query: Query, found: Found[Any], is_run: bool) -> None:
    unseen = "?" if found.unseen_total is None else found.unseen_total
    counts = f"{found.total} seen\t{unseen} unseen" if is_run else f"{found.total} found"
    first = ("steps " if is_run else "at ") + ",".join(str(each.step if is_run else each.position) for each in found)
    print(f"{number}\t{counts}\t{first if found else '-'}\t{terminal.safe(repr(query)[:_SHOWN_QUERY_CHARACTERS])}")


def _print_found(found: Found[Any], is_run: bool) -> None:
    spellings = ", the text with and without a leading space" * (len(found.searched) > 1)
    print(f"Searched the ids {' and '.join(map(str, found.searched))}{spellings}.")
    print(
        f"{found.total:,} {'seen' if is_run else 'found'}"
        + f", of which the first {len(found)}:" * (0 < len(found) < found.total)
    )
    for each in found:
        _print_place(each)
    if found.unseen_total is None:
        print("There are too many matches to tell which were not seen.")
    elif found.unseen_total:
        print(
            f"{found.unseen_total:,} stored but not seen"
            + f", of which the first {len(found.unseen)}:" * (0 < len(found.unseen) < found.unseen_total)
        )
    for match in found.unseen:
        _print_place(match)


def _print_place(place: Match | Sighting) -> None:
    where = (
        [f"step {place.step}", f"sample {place.sample}", f"offset {place.offset}"]
        if isinstance(place, Sighting)
        else []
    )
    where += [
        Path(place.source).name,
        *[f"document {place.document}"] * (place.document is not None),
        f"stored at {place.position}",
    ]
    reason = f": {_REASONS[place.reason]}" if isinstance(place, Match) and place.reason else ""
    before, match, after = (terminal.safe(text).replace("\n", "\\n") for text in place._three_texts())
    click.echo(click.style(f"├─ {terminal.safe(', '.join(where))}{reason}", fg="cyan"))
    click.echo(f"│ {before}{click.style(f'«{match}»', bold=True)}{after}")
