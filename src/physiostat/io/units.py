"""Units, their spellings, and conversion between them."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

# value in the declared unit = value * factor, or value * factor + offset
Conversion = float | tuple[float, float]

_MMHG = {"mmHg": 1.0, "torr": 1.0, "kPa": 7.500617, "cmH2O": 0.735559}
_MMHG |= {"mbar": 0.7500617, "hPa": 0.7500617}
_SECONDS = {"s": 1.0, "ms": 1e-3, "min": 60.0, "h": 3600.0, "d": 86400.0}
_FAMILIES: list[Mapping[str, float]] = [
    _MMHG,
    _SECONDS,
    {"L": 1.0, "mL": 1e-3, "dL": 0.1},
    {"L/min": 1.0, "mL/min": 1e-3, "L/s": 60.0, "mL/s": 0.06},
    {"L/min/m2": 1.0, "mL/min/m2": 1e-3},
    {"kg": 1.0, "g": 1e-3, "lb": 0.45359237},
    {"cm": 1.0, "m": 100.0, "mm": 0.1, "in": 2.54},
    {"y": 1.0, "months": 1 / 12, "weeks": 7 / 365.25, "d": 1 / 365.25},
    {"g/dL": 1.0, "g/L": 0.1},
    {"%": 1.0, "fraction": 100.0},
    {"mV": 1.0, "uV": 1e-3, "V": 1e3},
]
_OTHERS: dict[str, dict[str, Conversion]] = {
    "degC": {"degF": (5 / 9, -160 / 9), "K": (1.0, -273.15)},
    "1/min": {"Hz": 60.0, "bpm": 1.0, "b/min": 1.0, "br/min": 1.0, "breaths/min": 1.0, "/min": 1.0},
}
_SPELLINGS = {
    spelling: key
    for key, spellings in {
        "s": "sec secs second seconds",
        "ms": "msec milliseconds",
        "min": "mins minute minutes",
        "h": "hr hrs hour hours",
        "d": "day days",
        "y": "yr yrs year years",
        "months": "month mo",
        "l": "litre litres liter liters",
        "lmin": "lpm",
        "lb": "lbs",
        "in": "inch inches",
        "pct": "percent",
        "degc": "c celsius",
        "degf": "f fahrenheit",
    }.items()
    for spelling in spellings.split()
}


@lru_cache(4096)
def text_key(text: str) -> str:
    """A header or unit without its letter case, spacing and punctuation."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("%", "pct").replace("μ", "u")
    return "".join(word for word in re.split(r"[\W_]+", text) if word != "per")


def unit_key(text: str) -> str:
    """As `text_key`, with one spelling for each unit and no gas conditions (BTPS, STPD)."""
    key = re.sub("btps|stpd", "", text_key(re.sub(r"(?i)/hr\b", "/h", text))).replace("mcg", "ug")
    return _SPELLINGS.get(key, key)


def is_unit(text: str) -> bool:
    """Whether `text` spells a unit that a signal may have."""
    names = [*_MMHG, "L/min", "mL/min", "L/s", "mL/s", "%", "mV", "uV", "ohm", "au", "nu"]
    return unit_key(text) in map(unit_key, names)


def accepted_units(unit: str) -> dict[str, Conversion]:
    """Every unit that converts to `unit` whatever is measured, `unit` itself first."""
    family = next((family for family in _FAMILIES if unit in family), {unit: 1.0})
    scaled = {name: size / family[unit] for name, size in family.items()}
    return {unit: 1.0, **scaled, **_OTHERS.get(unit, {})}


def factor_and_offset(conversion: Conversion) -> tuple[float, float]:
    return conversion if isinstance(conversion, tuple) else (conversion, 0.0)
