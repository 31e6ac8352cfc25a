"""Preference pairs in Parquet or Arrow files."""

from tokenreel._pairs.pairs import Pair, Pairs, open_pairs

__all__ = ["Pair", "Pairs", "open_pairs"]
