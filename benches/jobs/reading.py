"""Gathering and decoding samples, a step at a time, from a warm page cache."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

import tokenreel as tr
from benches import inputs, peers
from benches.measure import Bench, Job, Side, digest

SEQ_LEN, BATCH, SEED = 2048, 1024, 1234
GATHERED_STEPS, DECODED_STEPS = 200, 20


def _run(bench: Bench, steps: int) -> tr.Run:
    return tr.neox(bench.inputs / "corpus", split="1,0,0", seq_len=SEQ_LEN, batch_size=BATCH, steps=steps, seed=SEED)


def _batches(steps: int) -> list[range]:
    return [range(step * BATCH, (step + 1) * BATCH) for step in range(steps)]


def _twice(bench: Bench, read: Callable[[Any], Iterable[Any]], batches: list[Any]) -> str:
    """The first pass warms everything and gives the digest; the second is timed."""
    result = digest(chain.from_iterable(map(read, batches)))
    with bench.timed():
        for batch in batches:
            read(batch)
    return result


def our_gather(dtype: str | None, bench: Bench) -> str:
    return _twice(bench, partial(_run(bench, GATHERED_STEPS).tokens, dtype=dtype), _batches(GATHERED_STEPS))


def megatron_gather(bench: Bench) -> str:
    blend = [str(bench.inputs / "corpus")], None
    dataset = peers.megatron_builder(blend, SEQ_LEN, GATHERED_STEPS * BATCH, SEED, bench.output)()
    return _twice(
        bench, lambda batch: [peers.megatron_tokens(dataset, each) for each in batch], _batches(GATHERED_STEPS)
    )


def our_decode(bench: Bench) -> str:
    return _twice(bench, partial(_run(bench, DECODED_STEPS).texts, tokenizer=inputs.GPT2), _batches(DECODED_STEPS))


def library_decode(bench: Bench) -> str:
    """On all cores, and given lists of ids that were gathered beforehand."""
    from tokenizers import Tokenizer

    run, tokenizer = _run(bench, DECODED_STEPS), Tokenizer.from_pretrained(inputs.GPT2)
    batches = [run.tokens(batch, np.int64).tolist() for batch in _batches(DECODED_STEPS)]
    if hasattr(tokenizer, "decode_batch"):
        return _twice(bench, partial(tokenizer.decode_batch, skip_special_tokens=False), batches)
    decode, cores = partial(tokenizer.compile().decode, skip_special_tokens=False), len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:

        def decode_batch(rows: list[list[int]]) -> list[str]:
            size = -(-len(rows) // cores)
            shares = [rows[start : start + size] for start in range(0, len(rows), size)]
            return list(chain.from_iterable(pool.map(lambda share: list(map(decode, share)), shares)))

        return _twice(bench, decode_batch, batches)


JOBS = [
    Job(
        "gather",
        f"{GATHERED_STEPS * BATCH:,} shuffled samples of 2,049 tokens",
        inputs.random_tokens,
        [
            Side("tokenreel", partial(our_gather, None)),
            Side("tokenreel, widened to int64", partial(our_gather, "int64")),
            Side("megatron-core", megatron_gather, is_peer=True),
        ],
    ),
    Job(
        "decode",
        f"{DECODED_STEPS * BATCH:,} samples of 2,049 GPT-2 tokens",
        inputs.real_text,
        [Side("tokenreel", our_decode), Side("tokenizers", library_decode, is_peer=True)],
    ),
]
