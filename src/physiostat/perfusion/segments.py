"""Valid minutes, in unbroken segments. No lag reaches outside a segment."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import polars as pl

from physiostat.io.provenance import Provenance
from physiostat.perfusion.artefacts import Artefacts
from physiostat.perfusion.columns import SETTINGS
from physiostat.perfusion.physiology import HB_G_DL_PER_HCT_PCT, logit
from physiostat.perfusion.records import MEASURED, Records


def shortest_segment(lags: int) -> int:
    """The paper's 10 minutes for GARIX+(7) and 25 for GARIX+(20)."""
    return 10 if lags <= 7 else lags + 5


def as_state(settings: np.ndarray) -> np.ndarray:
    """(…, 4) settings on the model's scales: log CI, log Hb, log SaO2, T."""
    return np.concatenate([np.log(settings[..., :3]), settings[..., 3:]], axis=-1)


@dataclass(frozen=True)
class Segments:
    """Arrays with an entry a minute, in order of operation and time.

    operation: the row of `Records.operations`.
    position, length: the minute's place in its segment, and the segment's size.
    settings: (minutes, 4), as in `SETTINGS`. body: (minutes, 2), age and weight.
    """

    operation: np.ndarray
    position: np.ndarray
    length: np.ndarray
    settings: np.ndarray
    oer: np.ndarray
    vo2i: np.ndarray
    body: np.ndarray

    def take(self, minutes: np.ndarray | slice) -> "Segments":
        """A selection, which must keep segments whole."""
        return Segments(*(getattr(self, field.name)[minutes] for field in fields(self)))

    def split(self, block_of_operation: np.ndarray) -> list["Segments"]:
        """The minutes of each block of operations."""
        block = block_of_operation[self.operation]
        order = np.argsort(block, kind="stable")
        return [self.take(p) for p in np.split(order, np.flatnonzero(np.diff(block[order])) + 1)]

    def bundles(self, most: int, rng: np.random.Generator) -> list["Segments"]:
        """Whole operations, dealt at random into at most `most` even bundles."""
        block = np.zeros(self.operations[-1] + 1, dtype=np.int16)
        block[self.operations] = rng.permutation(len(self.operations)) % most
        return self.split(block)

    def rows(self, lags: int) -> np.ndarray:
        """The minutes t that have `lags` minutes before them and one after."""
        return np.flatnonzero((self.position >= lags) & (self.position < self.length - 1))

    @cached_property
    def operations(self) -> np.ndarray:
        return np.unique(self.operation[self.starts])

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(self.position == 0)

    @property
    def temp_c(self) -> np.ndarray:
        return self.settings[:, 3]

    @cached_property
    def changes(self) -> np.ndarray:
        """(5, minutes): the change since the minute before in logit OER and in the state."""
        levels = np.vstack([logit(self.oer), as_state(self.settings).T])
        changes = np.diff(levels, prepend=levels[:, :1])
        # Averaging a constant can leave rounding error, which is no change.
        changes[np.abs(changes) < 1e-13] = 0
        return changes


def find_segments(
    records: Records, shortest: int, by_body: bool = False, artefacts: Artefacts | None = None
) -> tuple[Segments, Provenance]:
    """Apply the validity rules, and count each minute that they leave out under one reason."""
    rules = {
        "minutes with no flow (circulatory arrest)": pl.col("stopped"),
        **{f"minutes with no {name}": pl.col(name).is_null() for name in MEASURED},
        "minutes with a haematocrit of 60% or more": pl.col("hb_g_dl") >= 60 * HB_G_DL_PER_HCT_PCT,
        "minutes with SvO2 not below SaO2": pl.col("oer").is_null(),
        **{reason: pl.lit(marks) for reason, marks in (artefacts or {}).items()},
    }
    if by_body:
        unknown = pl.col("age_y").is_null() | pl.col("weight_kg").is_null()
        rules["minutes of operations with no age or weight"] = unknown
    number = records.minutes["operation"].rle_id()
    frame = records.minutes.hstack(records.operations.select("age_y", "weight_kg")[number])
    owner, time_min = number.to_numpy().astype(np.intp), frame["time_min"].to_numpy()
    unrecorded = (np.diff(time_min) - 1)[np.diff(owner) == 0].sum()
    account = Provenance().leaving_out("minutes with no record", unrecorded)
    valid = np.ones(frame.height, dtype=bool)
    for marks in frame.select(**rules):
        faulty = valid & marks.fill_null(False).to_numpy()
        account, valid = account.leaving_out(marks.name, faulty.sum()), valid & ~faulty
    kept = np.flatnonzero(valid)
    starts = np.flatnonzero(
        (np.diff(owner[kept], prepend=-1) != 0) | (np.diff(time_min[kept], prepend=0) != 1)
    )
    sizes = np.diff(starts, append=len(kept))
    length, position = np.repeat(sizes, sizes), np.arange(len(kept)) - np.repeat(starts, sizes)
    long = length >= shortest
    kept = kept[long]

    def values(*names: str) -> np.ndarray:
        return np.column_stack([frame[name].to_numpy()[kept] for name in names])

    segments = Segments(
        owner[kept],
        position[long],
        length[long],
        values(*SETTINGS),
        values("oer").ravel(),
        values("vo2i").ravel(),
        values("age_y", "weight_kg"),
    )
    reason = f"minutes in segments of under {shortest} minutes"
    return segments, account.leaving_out(reason, (~long).sum())
