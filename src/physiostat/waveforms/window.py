"""One window: the beats that it uses, their place in the breath, and its PPV."""

import math
from dataclasses import dataclass

import numpy as np

from physiostat.stats.cycles import Series
from physiostat.stats.estimate import Estimate
from physiostat.waveforms.beats import OK
from physiostat.waveforms.classic import classic_ppv
from physiostat.waveforms.models import PulseFit, default_with_draws, fit_published
from physiostat.waveforms.rhythm import filling_terms
from physiostat.waveforms.track import AF, SINUS, Settings, Track

FEWEST_BEATS = {SINUS: 12, AF: 20}
_NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Window:
    """`used` indexes the track's beats, and `position` is theirs in the breath."""

    track: Track
    start_s: float
    end_s: float
    used: np.ndarray
    status: str = OK
    model: str = SINUS
    position: np.ndarray | None = None
    breath_s: float = math.nan
    first_breath_s: float = math.nan
    breaths_from: str | None = None
    n_outliers: int = 0
    ppv_pct: Estimate = _NO_ESTIMATE

    def column(self, name: str) -> np.ndarray:
        return self.track.numbers[name][self.used]

    def series(self) -> Series:
        covariates = np.empty((len(self.used), 0))
        if self.model == AF:
            covariates = filling_terms(self.column("rr0_s"), self.column("rr1_s"))
        position = np.empty(0) if self.position is None else self.position
        return Series(self.column("time_s"), position, self.column("pp_mmHg"), covariates)

    def classic_ppv_pct(self, settings: Settings) -> float:
        """The study searched one first breath's length; the default, one usual breath's."""
        by_first = settings.published and not math.isnan(self.first_breath_s)
        all_beats_s = self.track.numbers["time_s"]
        return classic_ppv(
            self.column("time_s"),
            self.column("pp_mmHg"),
            self.first_breath_s if by_first else self.breath_s,
            all_beats_s[all_beats_s.searchsorted(self.end_s) - 1],
        )

    def fit_in_full(self, settings: Settings) -> PulseFit:
        """The fit with draws of its curve, which the table of windows does not keep."""
        if not settings.published:
            return default_with_draws(self.series(), settings.seed)
        intervals_s = np.column_stack([self.column("rr0_s"), self.column("rr1_s")])
        return fit_published(
            self.series(), intervals_s if self.model == AF else None, settings.seed
        )
