"""Minutes whose SvO2 the default estimate cannot trust. The paper's rules let them through."""

import polars as pl

# Marks on the rows of `Records.minutes`, by the reason under which they are counted.
Artefacts = dict[str, pl.Series]

_SPIKE_WINDOW_MIN, _SPIKE_PCT, _SPIKE_LOGIT, _SPIKE_LOG_VO2I = 5, 5.0, 0.6, 0.3
_NOISE_WINDOW_MIN, _LEAST_SIGNAL_TO_NOISE = 9, 7


def spikes(minutes: pl.DataFrame) -> Artefacts:
    """SvO2 that leaves its running median for a minute or two, and takes VO2i with it.

    A spike corrects itself at once, so a few of them pass for fast adaptation in all. A real
    dip in flow raises extraction but not consumption, and is kept.
    """
    medians = pl.col("oer", "vo2i").rolling_median(_SPIKE_WINDOW_MIN, min_samples=3, center=True)
    oer, usual = pl.col("oer"), pl.col("usual_oer")
    odds_ratio, vo2i_ratio = (
        oer / (1 - oer) * (1 - usual) / usual,
        pl.col("vo2i") / pl.col("usual_vo2i"),
    )
    spike = (
        ((oer - usual).abs() * pl.col("sao2_pct") > _SPIKE_PCT)
        & (odds_ratio.log().abs() > _SPIKE_LOGIT)
        & (vo2i_ratio.log() * (oer - usual).sign() > _SPIKE_LOG_VO2I)
    )
    beside = minutes.with_columns(medians.over("operation").name.prefix("usual_"))
    marks = beside.select(spike.fill_null(False))
    return {"minutes with a spike in SvO2": marks.to_series()}


def lost_in_noise(minutes: pl.DataFrame, sensor_sd_pct: float) -> Artefacts:
    """Where SaO2 − SvO2 is so small that noise is far from linear in logit OER.

    The mean is centred, as a trailing one would end segments on a low value and bias Q10.
    """
    difference_pct = (pl.col("sao2_pct") - pl.col("svo2_pct")).rolling_mean(
        _NOISE_WINDOW_MIN, min_samples=1, center=True
    )
    small = difference_pct.over("operation") < _LEAST_SIGNAL_TO_NOISE * sensor_sd_pct
    marks = minutes.select(small.fill_null(False))
    return {"minutes with SvO2 too near SaO2 for its noise": marks.to_series()}
