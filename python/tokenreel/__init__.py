"""Replay a language model's training data: exactly what it saw at step N."""

from tokenreel import policies
from tokenreel._checks import Finding, check
from tokenreel._cluster import on_ray
from tokenreel._core import __version__
from tokenreel._corpus import Corpus, open_corpus
from tokenreel._edits.edit import Edit, Injection
from tokenreel._edits.undoing import undo
from tokenreel._errors import TokenreelError, TokenreelWarning
from tokenreel._ingest import ingest
from tokenreel._pairs import Pair, Pairs, open_pairs
from tokenreel._run import Run
from tokenreel._run_file import load_run
from tokenreel._sample import Batch, Sample, Span
from tokenreel._search.index import SearchIndex
from tokenreel._search.results import Found, Match, Sighting
from tokenreel._table import sample_table
from tokenreel._tokensmith import DatasetManager
from tokenreel._trainers import conditions, megatron, nanotron, neox, olmo, schedule, sequential

__all__ = [
    "Batch",
    "Corpus",
    "DatasetManager",
    "Edit",
    "Finding",
    "Found",
    "Injection",
    "Match",
    "Pair",
    "Pairs",
    "Run",
    "Sample",
    "SearchIndex",
    "Sighting",
    "Span",
    "TokenreelError",
    "TokenreelWarning",
    "__version__",
    "check",
    "conditions",
    "ingest",
    "load_run",
    "megatron",
    "nanotron",
    "neox",
    "olmo",
    "on_ray",
    "open_corpus",
    "open_pairs",
    "policies",
    "sample_table",
    "schedule",
    "sequential",
    "undo",
]
