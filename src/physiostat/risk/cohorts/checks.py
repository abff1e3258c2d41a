"""Whether the event tables fit together, and which of their rows can be used."""

from collections.abc import Mapping

import polars as pl

from physiostat.errors import InputError
from physiostat.io.provenance import Provenance

_KEYS = ("stay", "admission", "patient")
_TIMED = {"ventilation": "start", "infusions": "start", "labs": "time"}


def _check_keys(name: str, own: pl.Series, known: pl.Series) -> None:
    """A key that is spelled another way would pass for a patient with no events."""
    own, known = own.unique().sort(), known.drop_nulls().unique().sort()
    unmatched = [
        keys.filter(~keys.is_in(others.implode()))
        .to_frame(side)
        .with_columns(loose=pl.col(side).str.to_lowercase().str.replace_all(r"^0+|\.0$", ""))
        for side, keys, others in (("own", own, known), ("known", known, own))
    ]
    if (twins := unmatched[0].join(unmatched[1], on="loose").sort("own")).height:
        raise InputError(
            f"{name} has the {own.name} {twins['own'][0]!r} but stays has {twins['known'][0]!r}. "
            "Write identifiers alike in every table."
        )
    if unmatched[0].height == len(own):
        raise InputError(f"{name}: none of its values of {own.name} is in stays.")


def _check_times(name: str, times: pl.Series) -> None:
    if len(times) >= 10 and (times == times.dt.truncate("1d")).all():
        raise InputError(
            f"{name}: {times.name} holds dates with no time of day, so what came before "
            "propofol or before hour 24 cannot be told."
        )


def usable_events(given: Mapping[str, pl.DataFrame]) -> tuple[dict[str, pl.DataFrame], Provenance]:
    """The tables without rows that belong to no stay, run backwards or repeat an interval."""
    stays, provenance = given["stays"], Provenance()
    tables = {"stays": stays}
    for name, rows in given.items():
        if name == "stays":
            continue
        key = next(key for key in _KEYS if key in rows)
        if key not in stays:
            raise InputError(f"stays needs the column {key}, to which {name} refers.")
        _check_keys(name, rows[key], stays[key])
        if name in _TIMED:
            _check_times(name, rows[_TIMED[name]])
        rules = {f"{key} not in stays": pl.col(key).is_in(stays[key].implode())}
        if "end" in rows:
            rules["ends before it starts"] = pl.col("end") >= pl.col("start")
            rules["repeated row"] = pl.struct(pl.all()).is_first_distinct()
        for reason, rule in rules.items():
            before, rows = rows.height, rows.filter(rule)
            provenance = provenance.leaving_out(f"{name}: {reason}", before - rows.height)
        tables[name] = rows
    return tables, provenance
