"""`physiostat cvp`: from a recording to its parts."""

import math
from collections.abc import Mapping
from typing import Literal

from physiostat.errors import InputError, check_range, is_published
from physiostat.io.tables import Source
from physiostat.waveforms.venous.inputs import read_inputs
from physiostat.waveforms.venous.model import SectionFit, Settings, screened
from physiostat.waveforms.venous.pacing import RATES_PER_MIN
from physiostat.waveforms.venous.result import CvpResult
from physiostat.waveforms.venous.samples import place_samples
from physiostat.work import tracked


def cvp(
    source: Source,
    *,
    qrs: Source | None = None,
    resp: Source | None = None,
    rr_per_min: float | None = None,
    start_s: float | None = None,
    end_s: float | None = None,
    compare_s: tuple[float, float] | None = None,
    columns: Mapping[str, str] | None = None,
    preset: str = "default",
    adaptive: bool | None = None,
    ar1: float | Literal["estimate"] | None = None,
    gamma: float | None = None,
    seed: int = 0,
) -> CvpResult:
    """Split a pressure waveform into cardiac, respiratory, interaction and trend parts.

    qrs: QRS times, an ECG or an arterial pressure; by default a channel of `source`.
    resp: inspiration times or a respiratory signal; by default a channel of `source`, or else
        a steady rate read from the pressure, near `rr_per_min` if that is given.
    compare_s: the start and end of a second section, to compare with the first.
    adaptive, ar1, gamma: override the preset's respiratory smooth, residuals and smoothing.
    """
    published = is_published(preset)
    settings = Settings(
        published,
        not published if adaptive is None else adaptive,
        (0.0 if published else "estimate") if ar1 is None else ar1,
        (5.0 if published else 1.0) if gamma is None else gamma,
    )
    if rr_per_min is not None:
        check_range("rr_per_min", rr_per_min, *RATES_PER_MIN)
        if resp is not None:
            raise InputError("Give --resp or --rr, not both.")
    spans = _spans(start_s, end_s, compare_s)
    inputs = read_inputs(source, qrs, resp, columns or {}, spans, rr_per_min is None)

    sections, provenance, outside = [], inputs.provenance, len(inputs.pressure.time_s)
    for span in tracked(spans, "Fitting", len(spans)):
        outside -= len(inputs.pressure.between(*span).time_s)
        samples = place_samples(inputs, span, rr_per_min)
        samples = samples if published else screened(samples)
        sections.append(SectionFit.of(samples, settings, seed))
        provenance += samples.provenance
    return CvpResult(
        sections=tuple(sections),
        settings=settings,
        heartbeat_source=inputs.heartbeats.source,
        provenance=provenance.leaving_out("outside the times asked for", max(outside, 0)),
    )


def _spans(
    start_s: float | None, end_s: float | None, compare_s: tuple[float, float] | None
) -> list[tuple[float, float]]:
    spans = [(-math.inf if start_s is None else start_s, math.inf if end_s is None else end_s)]
    if compare_s is not None:
        spans.append((compare_s[0], compare_s[1]))
    for start, end in spans:
        if not start < end:
            raise InputError(f"A section runs from {start:g} to {end:g} s; it must end later.")
    if len(spans) > 1 and max(spans)[0] < min(spans)[1]:
        raise InputError("The two sections overlap. Set the first one with --start and --end.")
    return spans
