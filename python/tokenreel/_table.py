"""The first sequences of several runs, side by side."""

from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenreel._arguments import optional_number, whole_number
from tokenreel._errors import WrongType
from tokenreel._run import Run
from tokenreel._sample import Sample
from tokenreel._tokenizer import Decoder, TokenizerLike

if TYPE_CHECKING:
    import pyarrow

# Each column's type and meaning.
COLUMNS = {
    "condition": ("string", "The run's name"),
    "condition_description": ("string", "What its first phase feeds the model"),
    "sequence_index": ("int64", "The sequence's place in the run, from 0"),
    "text": ("string", "The sequence, decoded, with special tokens"),
    "n_tokens": ("int64", "Its length in tokens"),
    "n_chars": ("int64", "Its length in characters"),
    "n_documents": ("int64", "Its non-empty pieces between EOS tokens"),
    "source_files": ("string", "The first three files that its phase draws on"),
}


def sample_table(
    runs: Mapping[str, Run], tokenizer: TokenizerLike | None = None, n: int = 10, *, eos: int | None = None
) -> "pyarrow.Table":
    """The first `n` sequences of each of `runs`, decoded. See docs/schedules.md for the columns."""
    import pyarrow

    if not isinstance(runs, Mapping) or not all(isinstance(run, Run) for run in runs.values()):
        raise WrongType("runs must map names to runs, as `conditions` gives")
    n, eos, rows = whole_number("n", n, 1), optional_number("eos", eos), []
    for name, run in runs.items():
        decoder, phases = run._decoder(tokenizer), run._legs[0].phases
        description = phases[0].description if phases else f"the order of {run._trainer}"
        for sample in run[:n]:
            tokens = sample.tokens[: run._seq_len]
            text, is_content = decoder.decode(tokens), tokens != _eos(run, sample, decoder, eos)
            documents = int(np.count_nonzero(np.diff(is_content.astype(int), prepend=0) == 1))
            row = (str(name), description, sample.index, text, len(tokens), len(text), documents, _files(run, sample))
            rows.append(dict(zip(COLUMNS, row, strict=True)))
    table: Any = pyarrow.Table.from_pylist(rows, pyarrow.schema((name, kind) for name, (kind, _) in COLUMNS.items()))
    return table


def _eos(run: Run, sample: Sample, decoder: Decoder, given: int | None) -> int:
    eos = run.sources[sample.spans[0].source]._options.eos if given is None else given
    if eos is None and (eos := decoder.delimiters[0]) is None:
        raise WrongType("neither the corpus nor the tokenizer says which id is EOS. Give eos=")
    return eos


def _files(run: Run, sample: Sample) -> str:
    names = next((phase.shares for phase in run._legs[0].phases if sample.index in phase.samples), run.sources)
    return ", ".join(islice((file.name.name for name in names for file in run.sources[name]._files), 3))
