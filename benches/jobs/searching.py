"""Search indices beside tokengrams, and searches without one."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tokenreel as tr
from benches import inputs, limits
from benches.jobs.reading import our_scan
from benches.measure import Bench, Job, Side, digest, ours

QUERIES = 20_000


def _queries(path: Path, count: int, shortest: int = 1) -> list[list[int]]:
    """Stretches of the corpus of up to 16 tokens. Every other one is changed at its end."""
    tokens, generator = np.memmap(path, "<u2", "r"), np.random.default_rng(0)
    starts, sizes = generator.integers(0, len(tokens) - 16, count), generator.integers(shortest, 17, count)
    queries = [tokens[start : start + size].tolist() for start, size in zip(starts, sizes, strict=True)]
    return [[*query[:-1], query[-1] ^ number % 2] for number, query in enumerate(queries)]


def _ours(bench: Bench) -> Any:
    return tr.open_corpus(bench.inputs / "corpus").search_index()


def _theirs(bench: Bench) -> Any:
    from tokengrams import MemmapIndex

    paths = str(bench.inputs / "corpus.bin"), str(bench.output / "table")
    return MemmapIndex(*paths) if (bench.output / "table").exists() else MemmapIndex.build(*paths)


def index(open_index: Callable[[Bench], Any], timed: str, bench: Bench) -> str:
    """Builds, opens again and counts. `timed` is the stage that counts."""
    import tokengrams  # noqa: F401

    # tokengrams copies every position in order to count them, which would make common queries no contest.
    drawn = _queries(bench.inputs / "corpus.bin", 4 * QUERIES, shortest=4)
    queries = [query for query in drawn if len(set(query)) >= 4][:QUERIES]

    def stage(name: str, work: Callable[[], Any]) -> Any:
        with bench.timed() if name == timed else nullcontext():
            return work()

    stage("build", partial(open_index, bench))
    size = sum(path.stat().st_size for path in bench.output.rglob("*") if path.is_file())
    if timed == "build":
        print(f"  ({2 * size / (bench.inputs / 'corpus.bin').stat().st_size:.2f} bytes a token)")
    count = stage("open", partial(open_index, bench)).count
    list(map(count, queries))
    return digest([stage("count", lambda: list(map(count, queries)))])


def our_find(count: int, bench: Bench) -> None:
    queries = _queries(bench.inputs / "flat.npy", count, shortest=8)
    limits.on_all_cores(limits.read_through(bench.inputs / "flat.npy"))
    with bench.timed():
        found = tr.open_corpus(bench.inputs / "flat.npy").find_many(queries)
    assert [each.total for each in found] == [1 - number % 2 for number in range(count)]


def our_run_find(bench: Bench) -> str:
    run = tr.neox(bench.inputs / "corpus", seq_len=2048, batch_size=1024, steps=400)
    query = run[123_456].tokens[100:110]
    limits.on_all_cores(limits.read_through(bench.inputs / "flat.npy"))
    with bench.timed():
        found = run.find(query)
    return str([(each.sample, each.offset) for each in found])


def _index_job(stage: str, title: str, target: float | None = None) -> Job:
    sides = [*ours(partial(index, _ours, stage)), Side("tokengrams", partial(index, _theirs, stage), is_peer=True)]
    return Job(f"search-{stage}", title, inputs.much_real_text, sides, target=target)


JOBS = [
    Job(
        "find",
        "One query in 2 GB, without an index",
        inputs.random_tokens,
        [
            *ours(partial(our_find, 1)),
            Side("5,000 queries", partial(our_find, 5000)),
            Side("the delimiter scan", our_scan),
        ],
    ),
    Job(
        "find-steps",
        "The steps of one query, 1B tokens",
        inputs.random_tokens,
        ours(our_run_find),
        expected="[(123456, 100)]",
    ),
    _index_job("build", "Suffix array of 100M tokens", 5),
    _index_job("open", "Opening it"),
    _index_job("count", "20,000 counts, one call each"),
]
