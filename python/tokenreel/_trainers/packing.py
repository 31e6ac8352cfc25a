"""What the trainers that pack documents have in common."""

import math
import re
import reprlib
from collections.abc import Sequence

from tokenreel import _core
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput

MOST_SEED = 2**32 - 1
MOST_INT32 = 2**31 - 1


def split_shares(split: str | float | Sequence[float]) -> list[float]:
    """The three numbers of a `split` such as "969,30,1", not yet normalised."""
    fields = split if isinstance(split, list | tuple) else re.split("[,/]", str(split))
    try:
        shares = [float(field) for field in fields]
    except (TypeError, ValueError):
        shares = []
    if not 1 <= len(shares) <= 3 or min(shares) < 0 or not 0 < sum(shares) < math.inf:
        raise InvalidInput(f'split is {reprlib.repr(split)}; expected up to three shares, such as "969,30,1"')
    return shares + [0.0] * (3 - len(shares))


def documents_of(corpus: Corpus) -> _core.Documents:
    if corpus._documents is None and corpus._options.eos is None and corpus._options.bos is None:
        index = corpus._files[0].name.with_suffix(".idx")
        raise InvalidInput(f"{corpus.name} has no document index, and this trainer packs documents; expected {index}")
    return corpus._require_documents()


def tokens_in(corpus: Corpus, subset: tuple[int, int], failure: str) -> int:
    """The tokens of the documents in `subset`. `failure` is what the trainer does if there are none."""
    start, stop = documents_of(corpus).span(*subset) if 0 <= subset[0] < subset[1] else (0, 0)
    if start == stop:
        count = max(0, subset[1] - subset[0])
        raise InvalidInput(
            f"the split leaves {corpus.name} no tokens ({count} of its {corpus.num_documents} documents); {failure}"
        )
    return stop - start


def epochs_for(samples: int, tokens: int, seq_len: int) -> int:
    """The fewest epochs of `tokens` that hold `samples` windows."""
    epochs = -(-(samples * seq_len + 1) // tokens)
    if epochs * tokens >= 2**63:
        raise InvalidInput(f"{samples} samples of seq_len {seq_len} are more than 2^63 tokens. Check the settings")
    return epochs
