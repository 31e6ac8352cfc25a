"""Checks a set of preference pairs."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenreel._checks.findings import ERROR, KEPT_PLACES, WARNING, Finding, Findings, counted, first_few
from tokenreel._errors import TokenreelError
from tokenreel._pairs.facts import Measures, facts_of, joined, longer_wins, measure
from tokenreel._pairs.layout import PARTS, REBEL, as_scores, has_numbers, score_columns
from tokenreel._pairs.pairs import Pairs
from tokenreel._pairs.source import MASKED, PAD_TEXT, Parts, Source
from tokenreel._tables.padding import Rows, shared_lengths
from tokenreel._tables.reading import Piece
from tokenreel._tokenizer import Decoder

_RESPONSES = PARTS[1:]
# Human preferences favour the longer response in up to two of three pairs.
_BIASED_SHARE = 0.75
# Scores are often computed in float32.
_GAP_TOLERANCE = 1e-5
_TEMPLATE_SHARE = 0.95
# A chat template may put a newline and EOS after its end-of-turn token.
_LAST_TOKENS = np.arange(1, 4)


def check_pairs(pairs: Pairs, decoder: Decoder | None) -> Findings:
    source = pairs._source
    if not len(pairs):
        return Findings([Finding(ERROR, f"{pairs.name} has no pairs", "empty")], facts_of(pairs, {}))
    inspector = _Inspector(source, decoder)
    seen = joined(list(source.map("Checking pairs", list(inspector.texts.values()), inspector.inspect)))

    def report(level: str, kind: str, is_faulty: NDArray[Any], fault: str) -> Iterator[Finding]:
        if total := len(rows := np.flatnonzero(is_faulty)):
            places = tuple(rows[:KEPT_PLACES].tolist())
            where = first_few((f"pair {row}" for row in places), total)
            yield Finding(level, f"{pairs.name} has {counted(total, 'pair')} {fault}: {where}", kind, total, places)

    findings = [
        *report(ERROR, "identical", seen["identical"] & (seen["chosen"] > 0), "with identical responses"),
        *report(ERROR, "labels", seen["labels differ"], "with labels that are neither masked nor their ids"),
        *report(ERROR, "prompts_differ", seen["prompts differ"], "whose responses follow different prompts"),
    ]
    ending, end_ids = _end_of_turn(source, decoder, seen)
    for part in PARTS:
        findings += report(
            ERROR, "padding_inside", seen[f"{part} pads"], f"with padding (id {source.pad()}) inside {part}"
        )
        findings += report(ERROR, "unknown_ids", seen[f"{part} unknown"], f"with ids outside the vocabulary in {part}")
        if column := inspector.texts.get(part):
            findings += report(
                ERROR,
                "text",
                seen[f"{part} differs"],
                f"whose {source.layout.tokens.get(part, part)} do not decode to {column}",
            )
    for part in _RESPONSES:
        ending_lengths = (np.isin(seen[f"{part} ends"], end_ids) * _LAST_TOKENS).max(axis=1)
        is_ended = ending_lengths > 0
        findings += report(ERROR, "empty", seen[part] <= ending_lengths, f"whose {part} response is empty")
        findings += report(WARNING, "unended", ~is_ended & (seen[part] > 0), f"whose {part} response lacks {ending}")
    for level, kind, is_faulty, fault in _score_faults(source):
        findings += report(level, kind, is_faulty, fault)
    for split, paths in pairs._other_splits.items() if seen["prompt"].any() else ():
        try:
            other = Pairs(paths, {}, *pairs._arguments[2:])._source
            known = np.concatenate(
                [[0], *other.map(f"Reading {split}", [], lambda _, parts: _digests(parts["prompt"]))]
            )
        except TokenreelError as error:
            findings.append(Finding(WARNING, f"the prompts of split {split} were not compared: {error}", "files"))
        else:
            findings += report(
                WARNING, "shared_prompts", np.isin(seen["digest"], known[1:]), f"whose prompt is also in split {split}"
            )

    wins, decided = longer_wins(seen)
    if wins >= _BIASED_SHARE * decided and wins - decided / 2 > 2 * math.sqrt(decided):
        fault = f"in which the longer response wins, {wins / decided:.0%} of those that differ in length"
        findings += report(WARNING, "longer_wins", seen["chosen"] > seen["rejected"], fault)
    return Findings(findings, facts_of(pairs, seen) | {"text_compared": list(inspector.texts)})


class _Inspector:
    """Reduces a piece to a few numbers for each pair."""

    def __init__(self, source: Source, decoder: Decoder | None) -> None:
        self._source, self._decoder = source, decoder
        self.texts = source.texts if decoder and not source.layout.shares_prompt else {}
        if decoder:
            self._vocabulary = len(decoder.vocabulary)
            pad = source.pad()
            self._pad_texts = [PAD_TEXT, *([] if pad is None else [decoder.decode(np.array([pad]))])]
            self._special_texts = [decoder.decode(np.array([id])) for id in decoder.added_ids]

    def inspect(self, piece: Piece, parts: Parts) -> Measures:
        seen = measure(self._source, parts)
        seen["digest"] = _digests(parts["prompt"])
        seen["identical"] = _are_equal(parts["chosen"], parts["rejected"])
        seen["prompts differ"] = (
            ~_are_equal(parts["prompt"], parts["rejected prompt"])
            if "rejected prompt" in parts
            else np.zeros_like(seen["identical"])
        )
        seen["labels differ"] = np.zeros_like(seen["identical"])
        for part, column in self._source.layout.labels.items():
            labels, offsets = self._source.table.lists(piece, column)
            places = np.flatnonzero((labels != MASKED) & (labels != parts[part].values))
            seen["labels differ"][np.searchsorted(offsets, places, "right") - 1] = True
        for part in PARTS:
            rows = parts[part]
            seen[f"{part} pads"] = rows.pads_inside > 0
            seen[f"{part} unknown"] = self._has_unknown_ids(rows)
            if part in self.texts:
                texts = piece.columns[self.texts[part]].to_pylist()
                seen[f"{part} differs"] = np.array(
                    [self._differs(rows, at, text or "") for at, text in enumerate(texts)]
                )
        for part in _RESPONSES:
            lasts = np.subtract.outer(parts[part].stops, _LAST_TOKENS)
            is_inside = lasts >= parts[part].starts[:, None]
            seen[f"{part} ends"] = np.full(lasts.shape, -1)
            seen[f"{part} ends"][is_inside] = parts[part].values[lasts[is_inside]]
        return seen

    def _has_unknown_ids(self, rows: Rows) -> NDArray[np.bool_]:
        is_unknown = rows.values.view(np.uint64) >= (self._vocabulary if self._decoder else 2**63)
        if (pad := self._source.pad()) is not None:
            is_unknown &= rows.values != pad
        places = np.flatnonzero(is_unknown)
        return np.searchsorted(places, rows.stops) > np.searchsorted(places, rows.starts)

    def _differs(self, rows: Rows, at: int, text: str) -> bool:
        assert self._decoder is not None
        decoded = self._decoder.decode(rows.row(at))
        before, after = int(rows.starts[at] - rows.offsets[at]), int(rows.offsets[at + 1] - rows.stops[at])
        if text == decoded or text == PAD_TEXT * before + decoded + PAD_TEXT * after:
            return False
        is_exact = self._source.layout.family == REBEL
        for ignored in self._pad_texts if is_exact else self._pad_texts + self._special_texts:
            text, decoded = text.replace(ignored, ""), decoded.replace(ignored, "")
        # transformers tidies the spaces of what it decodes. Trainers add a template to their text, and cut it short.
        text, decoded = "".join(text.split()), "".join(decoded.split())
        return text != decoded if is_exact else text not in decoded and decoded not in text


def _digests(rows: Rows) -> NDArray[np.int64]:
    return np.array([hash(rows.row(at).tobytes()) for at in range(len(rows.starts))], np.int64)


def _are_equal(ours: Rows, theirs: Rows) -> NDArray[np.bool_]:
    are_equal: NDArray[np.bool_] = shared_lengths(ours, theirs) == np.maximum(ours.lengths, theirs.lengths)
    return are_equal


def _end_of_turn(source: Source, decoder: Decoder | None, seen: Measures) -> tuple[str, list[int]]:
    """What it is called, and the ids that count as one."""
    hint = "" if source.pad() is None else f" (if it is the pad, give eos={source.pad()})"
    if source.eos is not None:
        return f"the end-of-turn token {source.eos}", [source.eos]
    if decoder and (special := [id for id in decoder.added_ids if id != source.pad()]):
        return "an end-of-turn token" + hint * (source.pad() in decoder.added_ids), special
    ends = np.concatenate([seen[f"{part} ends"] for part in _RESPONSES])
    (last, count), (before, before_count) = (
        Counter(column[column >= 0].tolist() or [0]).most_common(1)[0] for column in ends.T[:2]
    )
    if 2 * count <= len(ends):
        return f"an end-of-turn token that others share{hint}", []
    # No full stop is that regular.
    id = before if before_count >= _TEMPLATE_SHARE * len(ends) else last
    return f"the end-of-turn token {id}, which ends most others", [id]


def _score_faults(source: Source) -> Iterator[tuple[str, str, Any, str]]:
    for names in score_columns(source.table):
        chosen, rejected = (as_scores(source.table.column(name)) for name in names)
        if chosen.shape != rejected.shape:
            yield ERROR, "scores", np.ones(len(chosen), bool), f"whose {' and '.join(names)} differ in length"
            continue
        yield (
            WARNING,
            "scores",
            ~np.isfinite(chosen + rejected).all(axis=1),
            f"whose {' or '.join(names)} is missing or not finite",
        )
        # Rewards of several dimensions may disagree; the fault is that all do.
        yield (
            WARNING,
            "rejected_above",
            (rejected > chosen).all(axis=1),
            f"whose rejected response is scored above the chosen ({names[1]} > {names[0]})",
        )
        if names[0] == "g_chosen" and has_numbers(source.table, "gap"):
            gap = as_scores(source.table.column("gap"))
            if gap.shape == chosen.shape:
                slack = _GAP_TOLERANCE * np.maximum(abs(chosen), abs(rejected))
                yield (
                    ERROR,
                    "gap",
                    ~(abs(gap - (chosen - rejected)) <= slack).all(axis=1),
                    "whose gap is not g_chosen - g_reject",
                )
