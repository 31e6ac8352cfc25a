"""Makes the benchmarks' inputs. Token files that are never read are sparse."""

import json
import struct
import sysconfig
from pathlib import Path
from typing import Any

import numpy as np

GPT2 = "openai-community/gpt2"
BLENDED_DATASETS = 2500
NANOSET_TOKENS = 305_000_000_000
BLEND_TOKENS = {"web": 200_000_000_000, "code": 70_000_000_000, "books": 35_000_000_000}


def sparse_file(path: Path, size: int) -> None:
    with path.open("wb") as file:
        file.truncate(size)


def write_index(prefix: Path, sizes: np.ndarray) -> None:
    """For uint16 tokens."""
    with open(f"{prefix}.idx", "wb") as file:
        file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, len(sizes), len(sizes) + 1))
        sizes.astype("<i4").tofile(file)
        (2 * (np.cumsum(sizes, dtype="<i8") - sizes)).tofile(file)
        np.arange(len(sizes) + 1, dtype="<i8").tofile(file)


def document_sizes(documents: int, tokens: int, seed: int = 0) -> np.ndarray:
    """Exponentially spread, with exactly the given total."""
    sizes = np.random.default_rng(seed).standard_exponential(documents, np.float32)
    sizes = (sizes * np.float32((tokens / documents - 1) / sizes.mean(dtype=np.float64))).astype(np.int32) + 1
    each, rest = divmod(tokens - int(sizes.sum(dtype=np.int64)), documents)
    sizes += each
    sizes[:rest] += 1
    return sizes


def sparse_corpus(prefix: Path, documents: int, tokens: int, seed: int = 0) -> None:
    write_index(prefix, document_sizes(documents, tokens, seed))
    sparse_file(Path(f"{prefix}.bin"), 2 * tokens)


def corpus_100b(folder: Path) -> None:
    sparse_corpus(folder / "corpus", 200_000_000, 100_000_000_000)


def corpus_10b(folder: Path) -> None:
    sparse_corpus(folder / "corpus", 20_000_000, 10_000_000_000)


def corpus_pythia(folder: Path) -> None:
    sparse_corpus(folder / "corpus", 210_604_984, 332_115_325_534)


def blend_weights() -> list[float]:
    return np.random.default_rng(0).lognormal(0, 1, BLENDED_DATASETS).tolist()


def many_corpora(folder: Path) -> None:
    """Documents of 2,000 tokens, in proportion to the weights: 25B tokens in all."""
    weights = blend_weights()
    for number, weight in enumerate(weights):
        documents = int(12_500_000 * weight / sum(weights))
        sparse_corpus(folder / f"{number:04}", documents, 2000 * documents, number)


def olmo_files(folder: Path) -> None:
    """300M samples of 4,096 tokens."""
    for number in range(300):
        sparse_file(folder / f"part-{number:03}.npy", 4 * 4096 * 1_000_000)


def nanoset_15t(folder: Path) -> None:
    """In parts, since ext4 has no file this large."""
    for number, size in enumerate([7 * 10**12] * 8 + [4 * 10**12]):
        sparse_file(folder / f"all.npy.a{'abcdefghi'[number]}", size)


def nanosets(folder: Path) -> None:
    for name, tokens in {"all": NANOSET_TOKENS, **BLEND_TOKENS}.items():
        sparse_file(folder / f"{name}.npy", 4 * tokens)


def random_tokens(folder: Path) -> None:
    """A billion real tokens in 2M documents, each of which ends with id 0."""
    sizes = document_sizes(2_000_000, 1_000_000_000)
    write_index(folder / "corpus", sizes)
    tokens = np.random.default_rng(0).integers(1, 50_000, 1_000_000_000, np.uint16)
    tokens[np.cumsum(sizes) - 1] = 0
    tokens.tofile(folder / "corpus.bin")
    (folder / "flat.npy").hardlink_to(folder / "corpus.bin")


def preference_pairs(folder: Path, rows: int = 30_000) -> None:
    """The schema, widths and row groups of a published best-of-N set, with stretches of real text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    tokenizer, generator = load_tokenizer(), np.random.default_rng(0)
    source = (Path(sysconfig.get_path("stdlib")) / "pydoc_data" / "topics.py").read_text().encode("ascii", "ignore")
    ids, pad, end, group, candidates = tokenizer.encode(source.decode()).ids, 50_257, 50_256, 1000, 16

    def stretches(longest: int) -> list[list[int]]:
        starts, sizes = generator.integers(0, len(ids) - longest, group), generator.integers(20, longest, group)
        return [[*ids[start : start + size], end] for start, size in zip(starts, sizes, strict=True)]

    def text(tokens: list[int]) -> str:
        return tokenizer.decode(tokens, skip_special_tokens=False)

    def padded(name: str, rows: list[list[int]], width: int, *, left: bool = False) -> dict[str, list[Any]]:
        return {
            name: [("[PAD]" * (width - len(row)), text(row))[:: 1 if left else -1] for row in rows],
            f"{name}_tokens": [([pad] * (width - len(row)), row)[:: 1 if left else -1] for row in rows],
        }

    def table() -> Any:
        prompts, responses = stretches(300), [stretches(800) for _ in range(candidates)]
        rewards = np.sort(generator.random((candidates, group, 2)), axis=0)[::-1]
        sides = padded("llama_prompt", prompts, 1024, left=True)
        sides |= padded("llama_chosen", responses[0], 2048) | padded("llama_reject", responses[-1], 2048)
        texts = [list(map(text, each)) for each in responses]
        g_chosen, g_reject = rewards[0].mean(axis=1), rewards[-1].mean(axis=1)
        return pa.table(
            {"prompt_id": [generator.bytes(32).hex() for _ in prompts], "prompt": list(map(text, prompts))}
            | {f"response_{number}": each for number, each in enumerate(texts)}
            | {f"response_{number}_reward": each.tolist() for number, each in enumerate(rewards)}
            | {"chosen": texts[0], "reject": texts[-1], "g_chosen": g_chosen, "g_reject": g_reject}
            | {"chosen_reward": rewards[0].tolist(), "reject_reward": rewards[-1].tolist(), "gap": g_chosen - g_reject}
            | {name: [first + second for first, second in cells] for name, cells in sides.items()}
        )

    (folder / "data").mkdir()
    train, shards = table(), rows // 30_000
    pq.write_table(table(), folder / "data" / "test-00000-of-00001.parquet")
    paths = [folder / "data" / f"train-{shard:05}-of-{shards:05}.parquet" for shard in range(shards)]
    with pq.ParquetWriter(paths[0], train.schema) as writer:
        for _ in range(30_000 // group):
            writer.write_table(train)
    for path in paths[1:]:
        path.hardlink_to(paths[0])


def preference_pairs_300k(folder: Path) -> None:
    preference_pairs(folder, 300_000)


def load_tokenizer() -> Any:
    """In the form that encodes and decodes, in any version of the library."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(GPT2)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def much_real_text(folder: Path) -> None:
    """The first 100M GPT-2 tokens of the installed Python sources, without copies of a file."""
    tokenizer, wanted = load_tokenizer(), 100_000_000
    roots = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib"))
    paths = sorted({path for root in roots for path in root.rglob("*.py") if path.is_file()})
    texts = list(dict.fromkeys(path.read_text(errors="replace") + "<|endoftext|>" for path in paths))
    documents: list[np.ndarray] = []
    while sum(map(len, documents)) < wanted:
        if not (batch := texts[len(documents) : len(documents) + 200]):
            raise SystemExit("There is too little source text here. Install the bench extra.")
        documents += [np.array(encoding.ids, "<u2") for encoding in tokenizer.encode_batch(batch)]
    write_index(folder / "corpus", np.array([len(document) for document in documents]))
    np.concatenate(documents).tofile(folder / "corpus.bin")


def real_text(folder: Path) -> None:
    """Python's standard library, in GPT-2's tokens, and as JSONL in pieces of 4,000 characters."""
    tokenizer = load_tokenizer()
    library = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in sorted(library.rglob("*.py")) if not {"site-packages", "test"} & set(path.parts)]
    texts = [path.read_text(errors="replace") + "<|endoftext|>" for path in paths]
    documents = [np.array(encoding.ids, "<u2") for encoding in tokenizer.encode_batch(texts)]
    write_index(folder / "corpus", np.array([len(document) for document in documents]))
    np.concatenate(documents).tofile(folder / "corpus.bin")
    rows = [
        json.dumps({"text": text[start : start + 4000]}) + "\n" for text in texts for start in range(0, len(text), 4000)
    ]
    (folder / "texts.jsonl").write_text("".join(rows))
    (folder / "first.jsonl").write_text(rows[0])
