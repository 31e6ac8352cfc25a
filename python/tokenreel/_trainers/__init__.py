"""A recipe for each trainer: its settings and quirks, as a composition of the core's orders."""

from tokenreel._trainers.gpt_neox import neox
from tokenreel._trainers.in_order import sequential
from tokenreel._trainers.megatron_core import megatron
from tokenreel._trainers.nanoset import nanotron
from tokenreel._trainers.olmo_loaders import olmo

__all__ = ["megatron", "nanotron", "neox", "olmo", "sequential"]
