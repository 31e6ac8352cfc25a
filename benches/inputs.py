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


def load_tokenizer() -> Any:
    """In the form that encodes and decodes, in any version of the library."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(GPT2)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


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
