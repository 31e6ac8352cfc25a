"""Which columns hold the parts of a pair, their text and their scores."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenreel._errors import InvalidInput
from tokenreel._tables.reading import Table, holds_numbers, holds_text, is_list

PARTS = ("prompt", "chosen", "rejected")
REBEL, NAMED = "REBEL", "named columns"
# For the chosen and the rejected response. The first that a set has is its main score.
_SCORES = (
    ("g_chosen", "g_reject"),
    ("chosen_reward", "reject_reward"),
    *((f"chosen_{word}", f"rejected_{word}") for word in ("reward", "score", "rating")),
    ("score_chosen", "score_rejected"),
)


@dataclass(frozen=True)
class Layout:
    family: str
    tokens: Mapping[str, str]
    """By part. There may be no prompt."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """By response, where that begins with the prompt and the labels mask it."""
    shares_prompt: bool = False
    """Whether the prompt is just what the two responses begin with."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.tokens.values(), *self.labels.values()]))

    def text_columns(self, table: Table) -> dict[str, str]:
        """By part: the decoded tokens in REBEL's family, and elsewhere the text that was tokenized."""
        names = {part: self.tokens[part].removesuffix("_tokens") if self.family == REBEL else part for part in PARTS}
        return {
            part: name
            for part, name in names.items()
            if _has(table, name) and holds_text(table.schema.field(name).type)
        }


def known_layouts(table: Table) -> list[Layout]:
    masked = {part: f"{part}_input_ids" for part in PARTS[1:]}
    prefixes = [name.removesuffix("chosen_tokens") for name in table.names if name.endswith("chosen_tokens")]
    unique = [
        Layout("open-instruct", masked, {part: f"{part}_labels" for part in masked}),
        *(Layout("TRL", {part: f"{part}_{ending}" for part in PARTS}) for ending in ("ids", "input_ids")),
    ]
    rebel = [
        Layout(
            REBEL,
            {part: f"{prefix}{word}_tokens" for part, word in zip(PARTS, ("prompt", "chosen", reject), strict=True)},
        )
        for prefix in prefixes
        for reject in ("reject", "rejected")
    ]
    patterns = ("{}_ids", "{}_input_ids", "input_ids_{}")
    whole = [
        Layout("TRL reward", {part: each.format(part) for part in masked}, shares_prompt=True) for each in patterns
    ]
    unique, rebel, whole = (
        [each for each in some if set(each.columns) <= set(table.names)] for some in (unique, rebel, whole)
    )
    # Beside a prompt of another name, they may well be the responses alone.
    has_prompt = not {"prompt_ids", "prompt_input_ids"}.isdisjoint(table.names)
    return unique[:1] or rebel or whole[: not has_prompt]


def choose_layout(table: Table, named: Mapping[str, str]) -> Layout:
    """`named` columns replace those of the family."""
    known = known_layouts(table)
    fitting = [each for each in known if named.items() <= each.tokens.items()]
    if len(fitting) == 1:
        layout = fitting[0]
    elif {"chosen", "rejected"} <= named.keys():
        layout = Layout(NAMED, {**({"prompt": known[0].tokens["prompt"]} if _has_one_prompt(known) else {}), **named})
    elif len(known) == 1 and "prompt" in known[0].tokens:
        layout = Layout(known[0].family, {**known[0].tokens, **named})
    else:
        for column in named.values():
            table.require(column)
        found = (
            "the tokens of several models"
            if known
            else "no known set of token columns, such as prompt_ids, chosen_ids and rejected_ids"
        )
        raise InvalidInput(
            f"{table.paths[0]} has {found}. Give prompt, chosen and rejected. The columns are: {', '.join(table.names)}"
        )
    for column in layout.columns:
        table.require_tokens(column)
    return layout


def _has_one_prompt(known: list[Layout]) -> bool:
    return len(known) == 1 and "prompt" in known[0].tokens


def _has(table: Table, name: str) -> bool:
    return table.names.count(name) == 1


def has_numbers(table: Table, *names: str) -> bool:
    return all(_has(table, name) and holds_numbers(table.schema.field(name).type) for name in names)


def score_columns(table: Table) -> list[tuple[str, str]]:
    return [pair for pair in _SCORES if has_numbers(table, *pair)]


def reward_columns(table: Table) -> list[str]:
    return [name for pair in score_columns(table) for name in pair] + ["gap"] * has_numbers(table, "gap")


def candidate_columns(table: Table) -> list[tuple[str, str | None]]:
    """The best-of-N responses, each with its reward."""
    names = sorted(
        (name for name in table.names if re.fullmatch(r"response_\d+", name)), key=lambda name: int(name[9:])
    )
    return [(name, f"{name}_reward" if _has(table, f"{name}_reward") else None) for name in names]


def as_scores(column: Any) -> NDArray[np.float64]:
    """A row for each pair and a column for each dimension of the reward, with NaN for what is missing."""
    if not is_list(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False), np.float64).reshape(-1, 1)
    lengths = column.value_lengths().fill_null(0).to_numpy()
    scores = np.full((len(column), lengths.max(initial=1)), np.nan)
    scores[np.arange(scores.shape[1]) < lengths[:, None]] = column.flatten().to_numpy(zero_copy_only=False)
    return scores
