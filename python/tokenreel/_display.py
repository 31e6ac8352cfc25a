"""Samples as pieces of text to show, in the viewer or a notebook. All text has been through `safe`."""

import html
import os
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenreel._arguments import Tokens
from tokenreel._remote.addresses import is_url
from tokenreel._safe_text import safe
from tokenreel._tokenizer import Decoder

if TYPE_CHECKING:
    from tokenreel._run import Run
    from tokenreel._sample import Batch, Sample

SHOWN_TOKENS = 8192
_MOST_MARKS = 100
_NOTEBOOK_SAMPLES = 8
_BOX = "border:1px solid #8886;border-radius:6px;padding:6px 10px;margin:6px 0"
_TEXT = "white-space:pre-wrap;overflow-wrap:anywhere;margin:0;background:none;unicode-bidi:plaintext"


def short_names(run: "Run") -> dict[str, str]:
    """Each source without the folder that all share."""
    folders = [name.split("/")[:-1] for name in run.sources if os.path.isabs(name) or is_url(name)]
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
    folder = "/".join(names[0] for names in levels)
    return {name: safe(name.removeprefix(folder).lstrip("/")) for name in run.sources}


def decoder_of(run: "Run") -> Decoder | None:
    return None if run._tokenizer is None else run._decoder(None)


def matched(tokens: Tokens, sequences: Sequence[Sequence[int]]) -> np.ndarray[Any, np.dtype[np.bool_]]:
    """Which tokens lie in a match."""
    is_matched = np.zeros(len(tokens), bool)
    for ids in sequences:
        starts = np.arange(max(0, len(tokens) - len(ids) + 1))
        for offset, id in enumerate(ids):
            starts = starts[tokens[starts + offset] == id]
        for offset in range(len(ids) if len(starts) else 0):
            is_matched[starts + offset] = True
    return is_matched


def cells(tokens: Tokens, is_matched: Any, decoder: Decoder | None, by_token: bool) -> list[list[Any]]:
    """Stretches of text as [text, is matched], or `by_token` each token as [text, is matched, id]."""
    if by_token:
        texts = {id: safe(decoder.decode(np.array([id]))) if decoder else "" for id in set(tokens.tolist())}
        return [[texts[id], mark, id] for id, mark in zip(tokens.tolist(), is_matched.tolist(), strict=True)]
    cuts = (np.flatnonzero(np.diff(is_matched)) + 1).tolist()[: 2 * _MOST_MARKS - int(is_matched[:1].sum())]
    if decoder:
        pieces = decoder.decode_cut(tokens, cuts)
    else:
        pieces = [
            "".join(f"{id} " for id in tokens[start:stop].tolist()) for start, stop in pairwise([0, *cuts, len(tokens)])
        ]
    return [
        [safe(text), bool(is_matched[start : start + 1].any())] for text, start in zip(pieces, [0, *cuts], strict=True)
    ]


def described(
    sample: "Sample", start: int = 0, sequences: Sequence[Sequence[int]] = (), by_token: bool = False
) -> dict[str, Any]:
    """Up to `SHOWN_TOKENS` from `start` on, as a piece for each document."""
    run, tokens = sample._run, sample.tokens
    decoder, names, stop = decoder_of(run), short_names(run), min(len(tokens), start + SHOWN_TOKENS)
    is_matched, pieces, offset, numbers = matched(tokens, sequences), [], 0, {name: at for at, name in enumerate(names)}
    for span in sample._pieces(run._tokenizer):
        first, last = max(start, offset), min(stop, offset + span.stop - span.start)
        if first < last:
            where = {"source": numbers[span.source], "name": names[span.source], "document": span.document}
            where |= {"start": span.start + first - offset, "stop": span.start + last - offset}
            pieces.append(where | {"cells": cells(tokens[first:last], is_matched[first:last], decoder, by_token)})
        offset += span.stop - span.start
    facts = {"sample": sample.index, "step": sample.step, "trained": sample.trained, "width": len(tokens)}
    repetition = float(run._reader.repetition(sample._rows)[0])
    return facts | {
        "repetition": repetition,
        "from": start,
        "to": stop,
        "padding": len(tokens) - offset,
        "pieces": pieces,
    }


def sample_html(sample: "Sample") -> str:
    shown = described(sample)
    lines = [f"<b>Step {sample.step}, sample {sample.index}</b>" + " (not trained on)" * (not shown["trained"])]
    for piece in shown["pieces"]:
        document = "" if piece["document"] is None else f", document {piece['document']}"
        where = html.escape(f"{piece['name']}{document}, tokens {piece['start']}:{piece['stop']}")
        lines.append(f'<div style="opacity:.65;font-size:85%;border-top:1px solid #8886;margin-top:4px">{where}</div>')
        lines.append(f'<pre style="{_TEXT}">&#8203;{html.escape(piece["cells"][0][0])}</pre>')
    if left := shown["width"] - shown["padding"] - shown["to"]:
        lines += [f"<i>and {left:,} more tokens</i>"] * (left > 0)
    # The classes keep a notebook from typesetting what stands between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_BOX}">{"".join(lines)}</div>'


def batch_html(batch: "Batch") -> str:
    rest = f", of which the first {_NOTEBOOK_SAMPLES}" * (len(batch) > _NOTEBOOK_SAMPLES)
    samples = "".join(map(sample_html, batch[:_NOTEBOOK_SAMPLES]))
    return f'<div><b>Step {batch.step}: {len(batch):,} samples{rest}</b><div style="max-height:40em;overflow:auto">{samples}</div></div>'
