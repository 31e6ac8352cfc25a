"""Prints results."""

import os
import re
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGES = ("tokenreel", "numpy", "megatron-core", "numba", "tokenizers", "ai2-olmo-core")


def describe_machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    versions = [f"{name} {found.version}" for name in _PACKAGES for found in metadata.distributions(name=name)]
    cores = len(os.sched_getaffinity(0))
    return f"{processor[1] if processor else '?'}, {cores} cores, {memory / 1e9:.0f} GB; {', '.join(versions)}"


def print_header() -> None:
    print(describe_machine())
    print(f"\n{'':46}{'seconds':>9}{'(range)':>18}{'ratio':>8}{'anon MB':>9}{'at start':>9}{'resident':>9}")


def print_result(result: dict[str, Any]) -> None:
    print(f"{result['job']}: {result['title']}" + ("" if result["equal"] else "  OUTPUTS DIFFER"))
    for side in result["sides"]:
        ratio = side["seconds"] / result["sides"][0]["seconds"]
        spread = f"({min(side['all_seconds']):.3f}-{max(side['all_seconds']):.3f})"
        memory = "".join(f"{side[key] / 1e6:9.0f}" for key in ("anonymous", "anonymous_at_start", "resident"))
        print(f"  {side['name']:44}{side['seconds']:9.3f}{spread:>18}{ratio:7.2f}x{memory}", flush=True)
