"""Where data came from, and what was left out on the way."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True)
class Provenance:
    """Travels with the data from the reader to the report.

    inputs: the files read, which no output may replace.
    left_out: how many rows were not used, by reason.
    notes: what a reader of the result should know, a sentence each.
    """

    inputs: tuple[Path, ...] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    simulated: bool = False

    def __add__(self, other: "Provenance") -> "Provenance":
        return Provenance(
            tuple(dict.fromkeys(self.inputs + other.inputs)),
            dict(Counter(self.left_out) + Counter(other.left_out)),
            tuple(dict.fromkeys(self.notes + other.notes)),
            self.simulated or other.simulated,
        )

    def leaving_out(self, reason: str, count: int) -> "Provenance":
        return self + Provenance(left_out={reason: int(count)})

    def noting(self, *notes: str) -> "Provenance":
        return replace(self, notes=tuple(dict.fromkeys(self.notes + notes)))
