"""Lengths, padding and rewards of a whole set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenreel._pairs.layout import PARTS, as_scores, reward_columns
from tokenreel._pairs.pairs import Pairs
from tokenreel._pairs.source import Parts, Source
from tokenreel._tables.reading import Piece

Measures = dict[str, NDArray[Any]]


def measure(source: Source, parts: Parts) -> Measures:
    """For each pair, the length of each part, and how many tokens are stored and kept."""
    stored = sum(np.diff(parts[part].offsets) for part in source.layout.tokens)
    return {
        **{part: parts[part].lengths for part in PARTS},
        "stored": np.asarray(stored),
        "kept": np.sum([rows.lengths for rows in parts.values()], axis=0),
    }


def joined(pieces: list[Measures]) -> Measures:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]} if pieces else {}


def describe(pairs: Pairs) -> dict[str, Any]:
    def work(_: Piece, parts: Parts) -> Measures:
        return measure(pairs._source, parts)

    return facts_of(pairs, joined(list(pairs._source.map("Measuring pairs", [], work))))


def facts_of(pairs: Pairs, measures: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    source = pairs._source
    facts = {"name": pairs.name, "family": source.layout.family, "pairs": len(pairs), "pad": source.pad()}
    if not len(pairs):
        return facts
    spreads = {f"{part} tokens": _spread(measures[part]) for part in PARTS}
    for name in reward_columns(source.table):
        scores = as_scores(source.table.column(name))
        spreads |= {name + f"[{at}]" * (scores.shape[1] > 1): _spread(each) for at, each in enumerate(scores.T)}
    wins, decided = longer_wins(measures)
    return facts | {
        "padding_share": float(1 - measures["kept"].sum() / measures["stored"].sum())
        if measures["stored"].any()
        else 0.0,
        "longer_wins": wins / decided if decided else None,
        "spreads": {name: spread for name, spread in spreads.items() if spread},
    }


def longer_wins(measures: Mapping[str, NDArray[Any]]) -> tuple[int, int]:
    """The pairs whose chosen response is the longer, and those in which either is."""
    return int((measures["chosen"] > measures["rejected"]).sum()), int(
        (measures["chosen"] != measures["rejected"]).sum()
    )


def _spread(values: NDArray[Any]) -> dict[str, float]:
    if not len(values := values[np.isfinite(values)]):
        return {}
    low, fifth, median, high, most = np.percentile(values, [0, 5, 50, 95, 100]).tolist()
    return {"min": low, "5%": fifth, "median": median, "95%": high, "max": most, "mean": float(values.mean())}
