"""Prints preference pairs, and what is known of a set."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from tokenreel._cli import terminal
from tokenreel._errors import InvalidInput
from tokenreel._pairs import Pair, Pairs

_PREVIEW_CHARACTERS = 200


def chosen_pairs(
    pairs: Pairs, numbers: Sequence[int], largest: str | None, smallest: str | None, limit: int
) -> list[Pair]:
    if sum(map(bool, (numbers, largest, smallest))) > 1:
        raise InvalidInput("give only one of --pair, --largest and --smallest")
    if largest or smallest:
        return pairs.where(largest, largest=limit) if largest else pairs.where(str(smallest), smallest=limit)
    return pairs[numbers[:limit]] if numbers else pairs[:limit]


def print_facts(facts: dict[str, Any]) -> None:
    shares = {name: f"{facts[name]:.1%}" for name in ("padding_share", "longer_wins") if facts.get(name) is not None}
    plain = {name: "none" if value is None else value for name, value in facts.items() if name != "spreads"}
    compared = {"text_compared": ", ".join(facts["text_compared"]) or "none"} if "text_compared" in facts else {}
    terminal.print_table((plain | shares | {"pad": str(plain["pad"])} | compared).items())
    if spreads := facts.get("spreads"):
        print()
        rows = [(name, *(f"{value:.6g}" for value in spread.values())) for name, spread in spreads.items()]
        terminal.print_table([("", *next(iter(spreads.values()))), *rows])


def print_json(chosen: Iterable[Pair]) -> None:
    for pair in chosen:
        print(json.dumps(pair._described(), default=str))


def print_pairs(chosen: Iterable[Pair]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def plain(value: object) -> Text:
        return Text(terminal.safe(str(value)))

    console = Console()
    for pair in chosen:
        row = pair._described()
        texts = {
            part: row.get(part, " ".join(map(str, row[f"{part}_ids"]))) for part in ("prompt", "chosen", "rejected")
        }
        prompt, sides = Table(box=box.SQUARE, expand=True), Table(box=box.SQUARE, expand=True, show_lines=True)
        gap = f", gap {_number(row['gap'])}" if "gap" in row else ""
        prompt.add_column(plain(f"pair {pair.index}{gap}: prompt, {len(pair.prompt):,} tokens"), overflow="fold")
        prompt.add_row(plain(texts["prompt"]))
        for part in ("chosen", "rejected"):
            sides.add_column(f"{part}, {len(row[f'{part}_ids']):,} tokens", ratio=1, overflow="fold")
        if scores := row["scores"]:
            sides.add_row(
                *(
                    plain("\n".join(f"{name} {_number(value)}" for name, value in each.items()))
                    for each in scores.values()
                )
            )
        sides.add_row(plain(texts["chosen"]), plain(texts["rejected"]))
        console.print(prompt, sides)
        if row["candidates"]:
            candidates = Table("candidate", "reward", "text", box=box.SQUARE, expand=True)
            for each in row["candidates"]:
                text = " ".join(str(each["text"]).split())
                preview = text[:_PREVIEW_CHARACTERS] + "…" * (len(text) > _PREVIEW_CHARACTERS)
                candidates.add_row(
                    plain(f"{each['name']} {each['role'] or ''}"), plain(_number(each["reward"])), plain(preview)
                )
            console.print(candidates)
        console.print()


def _number(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_number, value))
    return f"{value:.5g}" if isinstance(value, float) else "" if value is None else str(value)
