import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physiostat.io.signals import Signal, read_channels
from physiostat.waveforms.columns import ABP, ECG
from physiostat.waveforms.simulation import simulate
from physiostat.waveforms.venous.qrs import find_qrs


def matched(times, others, tolerance_s=0.04):
    return np.abs(np.asarray(times)[:, None] - others).min(axis=1) < tolerance_s


def qrs_in(path):
    return find_qrs(read_channels(path, [ECG]).signals["ecg"])


def listed(path):
    return pl.read_csv(path, columns=["time_s"], infer_schema_length=None)["time_s"].to_numpy()


def test_the_authors_times_on_a_clean_lead(shared):
    found = qrs_in(shared / "waveforms/cvp_sample/ecg.csv.gz")
    expected = listed(shared / "waveforms/cvp_sample/qrs.csv")
    assert len(found) == len(expected)
    assert matched(expected, found).all()


def test_a_lead_with_movement_artefacts(shared):
    """No pulse follows 55 of the author's 1,595 times, so the arterial beats arbitrate."""
    folder = shared / "waveforms/patient26"
    found, authors = qrs_in(folder / "ecg.csv.gz"), listed(folder / "qrs.csv")
    before_pulses = listed(folder / "beats.csv") - 0.13
    assert matched(authors[matched(authors, before_pulses)], found).mean() > 0.99
    assert matched(before_pulses, found).mean() > 0.99
    assert matched(found, before_pulses).mean() > 0.99


@pytest.mark.parametrize("record", ["v585l", "v579l", "03700181", "3975656_0015"])
def test_paced_irregular_and_coarse_leads_agree_with_the_pulse(shared, record):
    from physiostat.waveforms.beats import find_beats

    signals = read_channels(shared / f"waveforms/wfdb/{record}.hea", [ECG, ABP]).signals
    found = find_qrs(signals["ecg"].between(0, 122))
    feet = find_beats(signals["abp_mmHg"].between(20, 120))["time_s"].to_numpy()
    delay_s = feet - found[np.searchsorted(found, feet) - 1]
    assert np.mean((delay_s > 0.03) & (delay_s < 0.3)) > 0.95


@settings(max_examples=15)
@given(
    st.sampled_from([125, 250, 360, 1000]),
    st.integers(40, 150),
    st.sampled_from([1, -1000]),
    st.sampled_from([50, 60]),
)
def test_any_rate_polarity_and_unit_through_hum_wander_and_a_gap(rate_hz, heart_rate, gain, hum_hz):
    recording = simulate(duration_s=30, rate_hz=rate_hz, heart_rate=heart_rate)
    time_s = recording.data["time_s"].to_numpy()
    ecg = recording.data["ecg_mV"].to_numpy() + np.sin(2 * time_s)
    ecg += 0.1 * np.sin(2 * np.pi * hum_hz * time_s)
    ecg[(time_s > 12) & (time_s < 15)] = np.nan
    found, truth = find_qrs(Signal(time_s, gain * ecg)), recording.beats["qrs_s"].to_numpy()

    def inside(times):
        return times[(abs(times - 13.5) > 1.8) & (abs(times - 15) < 14)]

    assert matched(inside(truth), found, 0.012).all()
    assert matched(inside(found), truth, 0.012).all()


@pytest.mark.parametrize("sd", [0, 1])
def test_a_lead_that_is_off_has_no_beats(sd):
    values = np.random.default_rng(0).normal(3, sd, 30_000)
    assert len(find_qrs(Signal(np.arange(30_000) / 500, values))) == 0
