"""What a check gives."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tokenreel._remote.addresses import shown

ERROR, WARNING = "error", "warning"
KEPT_PLACES = 10
NAMED_PLACES = 3


class Finding(NamedTuple):
    level: str
    """`error` or `warning`."""
    message: str
    kind: str
    """A short name for this sort of fault, which stays the same from release to release."""
    total: int = 1
    """How many tokens, stretches, documents or pairs have it."""
    places: tuple[int, ...] = ()
    """The first few: token positions in a corpus, or pair numbers."""


class Findings(list[Finding]):
    """The findings, errors first. `facts` holds what was measured on the way, such as the documents' lengths."""

    def __init__(self, findings: Iterable[Finding] = (), facts: dict[str, Any] | None = None) -> None:
        super().__init__(
            sorted(
                dict.fromkeys(each._replace(message=shown(each.message)) for each in findings),
                key=lambda finding: finding.level != ERROR,
            )
        )
        self.facts = facts or {}


def counted(total: int, noun: str) -> str:
    return f"{total:,} {noun}" + ("" if total == 1 else "es" if noun.endswith("ch") else "s")


def first_few(places: Iterable[object], total: int) -> str:
    named = [str(place) for place, _ in zip(places, range(NAMED_PLACES), strict=False)]
    return "; ".join(named) + (f"; and {total - len(named):,} more" if total > len(named) else "")
