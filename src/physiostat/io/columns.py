"""What an area declares about a column, and how a header is matched to it."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from physiostat.errors import InputError
from physiostat.io.units import Conversion, accepted_units, is_unit, text_key, unit_key

CLOCK_UNITS = ("hh:mm:ss", "h:mm:ss", "h:mm:ss,ms", "hh:mm", "mm:ss", "clock")
DATE_ORDERS = ("dmy", "mdy")
_BRACKETED = re.compile(r"(.*?\S)\s*[(\[（](.*)[)\]）]\W*", re.DOTALL)


@dataclass(frozen=True)
class Column:
    """One column of an input table.

    name: ours, with its unit as a suffix (`vt_l`). Without the suffix it is an alias too.
    aliases: other headers, without units. Case, spacing and punctuation do not count.
    plausible: values outside this range, in `unit`, become missing and are counted.
    kind: `time` takes numbers, clock times or dates and gives numbers in `unit`; `datetime`
        gives dates; `flag` gives 0 or 1; `auto` gives numbers if the column holds numbers.
    other_units: conversions that depend on the substance, such as mmol/L of haemoglobin.
    unlabelled: the units that a column with none named may be in. The one that puts its
        median within `typical` is taken; if several do, the file is refused.
    in_preamble: may instead be one labelled value among the file's title cells.
    takes_bounds: a cell such as `> 89` is read as its bound, rather than as missing.
    above_bound: what is added to the bound of `> 400`, so that it passes a cut-off at 400.
    any_unit: the scale does not matter, so a header may end in any unit.
    flag_words: more words for 1 or 0 in a `flag`, in lower case.
    """

    name: str
    unit: str = ""
    aliases: tuple[str, ...] = ()
    plausible: tuple[float, float] = (-math.inf, math.inf)
    kind: Literal["number", "text", "time", "datetime", "flag", "auto"] = "number"
    required: bool = True
    other_units: Mapping[str, Conversion] = field(default_factory=dict, hash=False)
    unlabelled: tuple[str, ...] = ()
    typical: tuple[float, float] | None = None
    in_preamble: bool = False
    takes_bounds: bool = False
    above_bound: float = 0.0
    any_unit: bool = False
    flag_words: Mapping[str, float] = field(default_factory=dict, hash=False)

    @cached_property
    def units(self) -> dict[str, Conversion]:
        """Accepted units by their display names."""
        units = {**accepted_units(self.unit), **self.other_units} if self.unit else {}
        if self.kind in ("time", "datetime"):
            units |= dict.fromkeys(CLOCK_UNITS + DATE_ORDERS, 1.0)
        return units

    @cached_property
    def _unit_names(self) -> dict[str, str]:
        return {unit_key(name): name for name in reversed(self.units)}

    @cached_property
    def _stems(self) -> frozenset[str]:
        words = self.name.split("_")
        stems = [
            "_".join(words[:cut])
            for cut in range(1, len(words))
            if self.unit and self.known_unit("_".join(words[cut:])) == self.unit
        ]
        per_minute = [self.name.removesuffix("_per_min")]
        return frozenset(map(text_key, [self.name, *stems[:1], *per_minute, *self.aliases])) - {""}

    def known_unit(self, text: str) -> str | None:
        """The display name of the accepted unit that `text` spells."""
        return self._unit_names.get(unit_key(text))

    def is_own_name(self, header: str) -> bool:
        return header == self.name or text_key(header) == text_key(self.name) != ""

    def unit_named_by(self, header: str) -> str | None:
        """The unit in a header of this column: empty if it names none, None if not ours."""
        if self.is_own_name(header):
            return self.unit if text_key(header) not in self._stems_without_unit else ""
        key = text_key(header)
        if key in self._stems:
            return ""
        if (parts := _BRACKETED.fullmatch(header)) and text_key(parts[1]) in self._stems:
            return parts[2].strip() if self.units or self.any_unit else None
        # A slash makes another quantity (VO2/kg, VT/Ti), unless the rest is a whole unit.
        for stem in filter(key.startswith, self._stems):
            rest = key[len(stem) :]
            if unit := (rest if self.any_unit and is_unit(rest) else self.known_unit(rest)):
                words = re.split(r"[\s_,.:/-]+", header)
                if any(text_key(" ".join(words[:cut])) == stem for cut in range(len(words))):
                    return unit
        return None

    @cached_property
    def _stems_without_unit(self) -> frozenset[str]:
        own = text_key(self.name)
        carries_unit = self.name.endswith("_per_min") or any(
            self.known_unit(self.name[cut:]) for cut, c in enumerate(self.name) if c == "_"
        )
        return frozenset() if carries_unit else frozenset([own])

    def unit_in_any_header(self, header: str) -> str:
        """The accepted unit that ends a header which the user chose; empty if there is none."""
        if (named := self.unit_named_by(header)) is not None:
            return named
        if parts := _BRACKETED.fullmatch(header):
            return self.known_unit(parts[2]) or ""
        tails = (header[gap.end() :] for gap in re.finditer(r"[\s_]+", header))
        return next(filter(None, map(self.known_unit, tails)), "")


def parse_column_options(options: Iterable[str]) -> dict[str, str]:
    """`--column NAME=HEADER[:UNIT]` options as the mapping that Python calls take."""
    mapping = {}
    for option in options:
        name, _, header = option.partition("=")
        if not name.strip() or not header.strip():
            raise InputError(f"--column is {option!r}; it must be NAME=HEADER or NAME=HEADER:UNIT.")
        mapping[name.strip()] = header.strip()
    return mapping
