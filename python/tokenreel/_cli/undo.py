"""`tokenreel undo`: takes edits back, or lists them."""

import json

import click

from tokenreel._cli.target import Target, takes_target
from tokenreel._edits import undoing
from tokenreel._errors import InvalidInput, collected_warnings


@click.command()
@click.option("--all", "is_all", is_flag=True, help="Undo every edit, and not only the last.")
@click.option("--list", "lists", is_flag=True, help="Undo nothing, and print what was planted, as JSON lines.")
@takes_target
def undo(target: Target, is_all: bool, lists: bool) -> None:
    """Restore the token files of a run or a corpus to what they were before an edit."""
    if is_all and lists:
        raise InvalidInput("give either --all or --list")
    with collected_warnings():
        subject = target.settings["data"] if target.names_only_data else target.run()
    if lists:
        for record in undoing.recorded_injections(subject):
            print(json.dumps(record))
    else:
        count = undoing.undo(subject, all=is_all)
        print(f"Undid {count} edit{'s' * (count > 1)}." if count else "There is no edit to undo.")
