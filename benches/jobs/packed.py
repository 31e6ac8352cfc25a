"""The document, sample and shuffle indices."""

import subprocess
import sys
from pathlib import Path

import tokenreel as tr
from benches import inputs, peers
from benches.measure import Bench, Job, Side, digest, md5_of_files

SEQ_LEN, BATCH, SEED = 2048, 1024, 1234
# Just under one epoch, where GPT-NeoX's and Megatron's indices are the same files.
STEPS = 47_000
# A third party's, of Pythia's published document and shuffle indices.
PYTHIA_MD5 = "a189f64c8d671d334a454606845957cf 6020c7fc0b9ef694ea44ac4d192dba84"
_STARTS = 10


def _run(bench: Bench) -> tr.Run:
    return tr.neox(bench.inputs / "corpus", split="1,0,0", seq_len=SEQ_LEN, batch_size=BATCH, steps=STEPS, seed=SEED)


def our_indices(bench: Bench) -> str:
    with bench.timed():
        paths = _run(bench).write_cache(bench.output)
    return md5_of_files(paths)


def megatron_indices(bench: Bench) -> str:
    build = peers.megatron_builder(([str(bench.inputs / "corpus")], None), SEQ_LEN, STEPS * BATCH, SEED, bench.output)
    with bench.timed():
        build()
    return md5_of_files(sorted(bench.output.glob("*.npy")))


def pythia(bench: Bench) -> str:
    with bench.timed():
        run = tr.neox([bench.inputs / "corpus"], seq_len=2048, batch_size=1024, steps=143_000, seed=1234)
        documents, _, shuffle = run.write_cache(bench.output)
    return md5_of_files([documents, shuffle])


def _start_repeatedly(bench: Bench, *arguments: object) -> bytes:
    command = [sys.executable, *map(str, arguments)]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    with bench.timed():
        for _ in range(_STARTS):
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return printed


def warm_show(bench: Bench) -> str:
    settings = ["--seq-len", SEQ_LEN, "--batch-size", BATCH, "--train-steps", STEPS, "--step", 30_000, "--json"]
    command = Path(sys.executable).with_name("tokenreel"), "show", bench.inputs / "corpus", "--trainer", "neox"
    return digest([_start_repeatedly(bench, *command, *settings).decode()])


def import_numpy(bench: Bench) -> None:
    _start_repeatedly(bench, "-c", "import numpy")


JOBS = [
    Job(
        "indices",
        "three indices of 200M documents, 100B tokens, saved",
        inputs.corpus_100b,
        [Side("tokenreel", our_indices), Side("megatron-core", megatron_indices, is_peer=True)],
    ),
    Job(
        "show",
        f"{_STARTS} starts of `show --json` on that run, warm cache",
        inputs.corpus_100b,
        [Side("tokenreel", warm_show), Side('python -c "import numpy"', import_numpy)],
    ),
    Job(
        "pythia",
        "Pythia's indices, against the published checksums",
        inputs.corpus_pythia,
        [Side("tokenreel", pythia)],
        PYTHIA_MD5,
    ),
]
