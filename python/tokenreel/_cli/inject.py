"""`tokenreel inject`: plans an edit, and applies it when asked."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from tokenreel._arguments import Tokens, absolute_path, suggestion, whole_number
from tokenreel._cli import terminal
from tokenreel._cli.find import parse_ids
from tokenreel._cli.target import Target, takes_target
from tokenreel._clock import step_range
from tokenreel._edits.edit import Injection
from tokenreel._edits.placing import MODES
from tokenreel._edits.planning import Request, plan
from tokenreel._errors import InvalidInput
from tokenreel._run import Run

_SHOWN_INJECTIONS = 10
_SHOWN_READERS = 5
_CONTEXT_TOKENS = 12
_CONTENT_KEYS = ("text", "ids", "tokens")
# Others are the user's own notes, unless they look like one of these.
_KEYS = {*_CONTENT_KEYS, "sample", "step", "copies", "mode"}


@click.command()
@click.option("--text", "texts", multiple=True, help="What to plant.")
@click.option("--ids", metavar="N,N,...", help="Token ids, in place of text.")
@click.option("--sample", type=int, multiple=True, help="A sample to plant it in. Repeatable.")
@click.option(
    "--steps", "--step", multiple=True, metavar="A:B", help="A step, or steps A to B, for a seeded place. Repeatable."
)
@click.option("--copies", type=click.IntRange(1), help="How many to plant in each --steps.")
@click.option("--from", "file", metavar="FILE", help="JSONL with text or ids, and sample or step, on each line.")
@click.option(
    "--mode",
    type=click.Choice(MODES),
    default="seq_start",
    help="Over the sample's start, or before one of its documents.",
)
@click.option("--placement-seed", type=int, default=0, help="For the seeded places. --seed is the run's.")
@click.option("--apply", "applies", is_flag=True, help="Write the edit. Without this it is only shown.")
@click.option("--copy", metavar="FOLDER", help="With --apply: copy the token files there, and edit the copy.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each injection.")
@takes_target
def inject(
    target: Target,
    texts: Sequence[str],
    ids: str | None,
    sample: Sequence[int],
    steps: Sequence[str],
    copies: int | None,
    file: str | None,
    mode: str,
    placement_seed: int,
    applies: bool,
    copy: str | None,
    as_json: bool,
) -> None:
    """Plant text at chosen steps by editing the token files. `tokenreel undo` takes it back."""
    if len(texts) > 1:
        raise InvalidInput("give --text once. For several texts, give --from")
    text = texts[0] if texts else None
    if [text, ids, file].count(None) != 2 or (file is None) != bool(sample or steps) or (copies and not steps):
        raise InvalidInput("give --text or --ids with --sample or --steps, or else --from. --copies goes with --steps")
    if file is None:
        content = parse_ids(str(ids)) if text is None else text
        requests = [Request(content, mode, number) for number in sample]
        requests += [Request(content, mode, None, step_range("--steps", each), copies or 1) for each in steps]
    else:
        requests = list(_read(absolute_path("--from", file), mode))
    run = target.run()
    run._drop_unusable_tokenizer("planting ids only")
    edit = plan(run, requests, None, placement_seed)
    # All is worked out before the edit, and printed after it, so that a closed pipe cannot come between.
    lines = [
        _as_json(each) if as_json else _as_text(run, each)
        for each in edit.injections[: None if as_json else _SHOWN_INJECTIONS]
    ]
    others = {sample for each in edit.injections for sample in each.also_reaches}
    summary = f"Injections: {len(edit.injections):,}. Other samples that they change: {len(others):,}."
    changed = edit.apply(copy=copy) if applies else None
    click.echo("\n".join(lines))
    terminal.note(summary)
    terminal.note(
        "Nothing was written. Add --apply to write it."
        if changed is None
        else f"Edited {', '.join(map(str, changed))}."
    )


def _read(path: Path, mode: str) -> Iterator[Request]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield _request(json.loads(line), mode)
            except (ValueError, RecursionError) as error:
                cause = "it is not one JSON object in UTF-8" if isinstance(error, json.JSONDecodeError) else error
                raise InvalidInput(f"{path}, line {number}: {cause}") from None


def _request(row: object, mode: str) -> Request:
    fields = (
        {key.strip().lower(): value for key, value in row.items() if value is not None} if isinstance(row, dict) else {}
    )
    for key in fields.keys() - _KEYS:
        if key != "id" and (hint := suggestion(key, _KEYS)):
            raise InvalidInput(f"there is no key {key!r}{hint}")
    if not isinstance(fields.get("text", ""), str):
        raise InvalidInput("text must be a string; give token ids as ids")
    contents = [
        parse_ids(value) if key != "text" and isinstance(value, str) else value
        for key, value in fields.items()
        if key in _CONTENT_KEYS
    ]
    if len(contents) != 1 or ("sample" in fields) == ("step" in fields) or ("copies" in fields and "sample" in fields):
        raise InvalidInput(
            f"expected one of text and ids, and one of sample and step; found {', '.join(fields) or 'none'}"
        )
    if "sample" in fields:
        return Request(contents[0], fields.get("mode", mode), whole_number("sample", fields["sample"]))
    return Request(
        contents[0],
        fields.get("mode", mode),
        None,
        step_range("step", fields["step"]),
        whole_number("copies", fields.get("copies", 1), 1),
    )


def _as_json(injection: Injection) -> str:
    arrays = {name: getattr(injection, name).tolist() for name in ("tokens", "before", "after")}
    return json.dumps(injection._record() | arrays | {"also_reaches": injection.also_reaches})


def _as_text(run: Run, injection: Injection) -> str:
    def excerpt(tokens: Tokens) -> str:
        shown = tokens[
            max(0, injection.offset - _CONTEXT_TOKENS) : injection.offset + len(injection.tokens) + _CONTEXT_TOKENS
        ]
        text = " ".join(map(str, shown.tolist())) if run._tokenizer is None else run._decoder(None).decode(shown)
        return terminal.safe(text).replace("\n", "\\n")

    others = [
        f"sample {sample} (step {run._clock.step_of(sample)})" for sample in injection.also_reaches[:_SHOWN_READERS]
    ]
    more = len(injection.also_reaches) - len(others)
    return "\n".join(
        [
            click.style(f"step {injection.step}, sample {injection.sample}, offset {injection.offset}", bold=True),
            f"before │ {excerpt(injection.before)}",
            f"after  │ {excerpt(injection.after)}",
            *[f"also changes {', '.join(others)}" + f" and {more:,} more" * bool(more)] * bool(others),
            "",
        ]
    )
