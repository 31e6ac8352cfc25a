"""Checks, and preference pairs."""

import tokenreel as tr
from benches import inputs, limits
from benches.jobs.reading import our_scan
from benches.measure import Bench, Job, Side, digest, ours

PAIR = 20_500


def our_check(bench: Bench) -> str:
    limits.on_all_cores(limits.read_through(bench.inputs / "flat.npy"))
    with bench.timed():
        findings = tr.check(tr.open_corpus(bench.inputs / "flat.npy", eos=0))
    return str(findings or findings.facts["documents"])


def our_pair(bench: Bench) -> str:
    import pyarrow.parquet  # noqa: F401

    with bench.timed():
        pair = tr.open_pairs(bench.inputs)[PAIR]
        parts = pair.prompt, pair.chosen, pair.rejected
    return digest(parts)


def read_table_pair(bench: Bench) -> str:
    import pyarrow.parquet

    with bench.timed():
        table = pyarrow.parquet.read_table(bench.inputs / "data" / "train-00000-of-00001.parquet")
        rows = [table[f"llama_{part}_tokens"][PAIR].as_py() for part in ("prompt", "chosen", "reject")]
    return digest([token for token in row if token != 50_257] for row in rows)


def our_pair_check(bench: Bench) -> str:
    with bench.timed():
        findings = tr.check(tr.open_pairs(bench.inputs), inputs.GPT2)
    return str(findings)


JOBS = [
    Job(
        "check",
        "Checking 2 GB, warm",
        inputs.random_tokens,
        [*ours(our_check), Side("the delimiter scan", our_scan)],
        expected="2000000",
    ),
    Job(
        "pair",
        "Opening 30,000 pairs and reading one",
        inputs.preference_pairs,
        [*ours(our_pair), Side("pyarrow.parquet.read_table", read_table_pair, is_peer=True)],
        target=10,
    ),
    Job("check-pairs", "Checking 30,000 pairs", inputs.preference_pairs, ours(our_pair_check), expected="[]"),
    Job(
        "check-pairs-300k", "Checking 300,000 pairs", inputs.preference_pairs_300k, ours(our_pair_check), expected="[]"
    ),
]
