"""A recipe for each trainer: its settings and quirks, as a composition of the core's orders."""

from tokenreel._trainers.gpt_neox import neox
from tokenreel._trainers.in_order import sequential
from tokenreel._trainers.megatron_core import megatron
from tokenreel._trainers.nanoset import nanotron
from tokenreel._trainers.olmo_loaders import olmo
from tokenreel._trainers.schedules import conditions, schedule

__all__ = ["conditions", "megatron", "nanotron", "neox", "olmo", "schedule", "sequential"]
