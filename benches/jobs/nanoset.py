"""The Nanoset order of 305B tokens."""

from functools import partial

import numpy as np

import tokenreel as tr
from benches import inputs, peers
from benches.measure import Bench, Job, Side, digest

SEQ_LEN, BATCH, STEPS, SEED = 4096, 1024, 72_000, 42
BASELINE = "Nanoset stand-in (NumPy, numba)"
ONE = {"all": 1.0}


def _run(bench: Bench, mix: dict[str, float]) -> tr.Run:
    data, weights = [bench.inputs / f"{name}.npy" for name in mix], list(mix.values())
    return tr.nanotron(data, weights=weights, dtype="int32", seq_len=SEQ_LEN, batch_size=BATCH, steps=STEPS, seed=SEED)


def _sizes(bench: Bench, mix: dict[str, float]) -> list[int]:
    return [((bench.inputs / f"{name}.npy").stat().st_size // 4 - 1) // SEQ_LEN for name in mix]


def _blocks(count: int) -> list[slice]:
    return [slice(start, min(count, start + 2**20)) for start in range(0, count, 2**20)]


def our_order(mix: dict[str, float], bench: Bench) -> str:
    with bench.timed():
        run = _run(bench, mix)
        run._order.build()
    located = (run._reader.locate(np.arange(block.start, block.stop, dtype=np.uint64)) for block in _blocks(len(run)))
    return digest(rows.span_table()[:, [1, 3]] for rows in located)


def baseline_order(mix: dict[str, float], bench: Bench) -> str:
    build = peers.nanoset_builder()
    with bench.timed():
        datasets, numbers = build(_sizes(bench, mix), list(mix.values()), STEPS * BATCH, SEED)
    return digest(np.stack([datasets[block], numbers[block] * SEQ_LEN], axis=1) for block in _blocks(len(numbers)))


JOBS = [
    Job(
        "nanoset",
        "whole order of a 305B-token nanoset",
        inputs.nanosets,
        [Side("tokenreel", partial(our_order, ONE)), Side(BASELINE, partial(baseline_order, ONE), is_peer=True)],
    ),
]
