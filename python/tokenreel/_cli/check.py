"""`tokenreel check`: the faults of a corpus, a run or a set of pairs."""

import json
from typing import Any

import click

from tokenreel._checks import open_and_check
from tokenreel._checks.findings import ERROR, counted
from tokenreel._cli import terminal
from tokenreel._cli.pairs import print_facts
from tokenreel._cli.target import Target, takes_ray, takes_target

_BAR_WIDTH = 40


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@takes_ray
@takes_target
def check(target: Target, as_json: bool) -> None:
    """Look for faults in token files, a run or preference pairs. Errors make the exit status 1."""
    findings = open_and_check(target.subject, target.settings.get("tokenizer"))
    errors = sum(finding.level == ERROR for finding in findings)
    if as_json:
        print(json.dumps({"findings": [finding._asdict() for finding in findings], "facts": findings.facts}))
    else:
        if "pairs" in findings.facts:
            print_facts(findings.facts)
            print()
        elif findings.facts:
            for source in findings.facts.get("sources", [findings.facts]):
                _print_lengths(source)
        for finding in findings:
            click.echo(
                click.style(finding.level, fg="red" if finding.level == ERROR else "yellow")
                + f": {terminal.safe(finding.message)}"
            )
        print(f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}.")
    if errors:
        raise SystemExit(1)


def _print_lengths(facts: dict[str, Any]) -> None:
    documents = (
        "no known documents (give --eos or --bos)"
        if facts["documents"] is None
        else counted(facts["documents"], "document")
    )
    pad = f", with id {facts['pad']} taken for padding" if "pad" in facts else ""
    print(terminal.safe(f"{facts['name']}: {counted(facts['tokens'], 'token')}, {documents}{pad}"))
    if bins := facts.get("lengths"):
        most = max(each["documents"] for each in bins)
        rows = [
            (
                f"{each['from']:,} to {each['to']:,}" if each["to"] > 1 else each["to"],
                each["documents"],
                "█" * -(-_BAR_WIDTH * each["documents"] // most),
            )
            for each in bins
        ]
        terminal.print_table([("length", "documents", ""), *rows])
    print()
