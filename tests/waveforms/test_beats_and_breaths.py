import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physiostat.io.signals import Signal, read_channels, signal_of
from physiostat.waveforms import simulate
from physiostat.waveforms.beats import find_beats
from physiostat.waveforms.breaths import Breaths, find_inspirations
from physiostat.waveforms.columns import ABP, BREATH_CHANNELS


def share_found(truth, found, within_s):
    return np.mean(
        np.abs(np.asarray(truth)[:, None] - np.asarray(found)).min(axis=1) <= within_s + 1e-6
    )


def test_the_authors_beats_are_found(shared):
    folder = shared / "waveforms/patient26"
    found = find_beats(read_channels(folder / "abp_cvp.csv.gz", [ABP]).signals[ABP.name]).filter(
        status="ok"
    )
    authors = pl.read_csv(folder / "beats.csv", columns=["time_s", "pp_mmHg"])
    assert share_found(authors["time_s"], found["time_s"], 0.04) >= 0.99
    assert share_found(found["time_s"], authors["time_s"], 0.04) >= 0.99
    pairs = authors.join_asof(found, on="time_s", strategy="nearest")
    assert (pairs["pp_mmHg"] - pairs["pp_mmHg_right"]).abs().quantile(0.99) < 0.2


@pytest.mark.parametrize("channel", ["paw", "flow"])
def test_the_ventilators_inspirations_are_found(shared, channel):
    folder = shared / "waveforms/patient26"
    signal = read_channels(folder / "ventilator.csv.gz", BREATH_CHANNELS).signals[channel]
    found, marked = (
        find_inspirations(signal, channel),
        pl.read_csv(folder / "insp_start.csv")["time_s"],
    )
    # The ventilator marks a breath about 0.1 s before pressure or flow moves.
    assert share_found(marked, found, 0.15) >= 0.99
    assert share_found(found, marked, 0.15) >= 0.99


@given(
    st.sampled_from([50, 100, 125, 300, 1000]),
    st.integers(40, 150),
    st.integers(0, 40),
    st.floats(0, 0.3),
    st.integers(0, 99),
)
def test_every_simulated_beat_is_found_once(rate_hz, heart_rate, ppv_pct, dicrotic, seed):
    truth = simulate(
        duration_s=20,
        rate_hz=rate_hz,
        heart_rate=heart_rate,
        ppv_pct=ppv_pct,
        dicrotic=dicrotic,
        seed=seed,
    )
    found = find_beats(signal_of(truth.data, ABP.name)).filter(status="ok")
    inner = pl.col("time_s").is_between(1.5, 19)
    assert share_found(truth.beats.filter(inner)["time_s"], found["time_s"], 0.07) == 1
    assert share_found(found.filter(inner)["time_s"], truth.beats["time_s"], 0.07) == 1


@pytest.mark.parametrize("channel", ["paw", "flow", "co2", "resp"])
def test_inspirations_come_from_each_kind_of_signal(channel):
    time_s = np.arange(1, 61, 0.02)
    since = time_s % 4
    volume = np.where(since < 1.3, since / 1.3, np.exp(-(since - 1.3) / 0.4))
    shapes = {
        "paw": 5 + 12 * volume,
        "flow": np.gradient(volume),
        "co2": np.where(
            since < 1.3, 38 * np.exp(-since / 0.08), 38 * (1 - np.exp(-(since - 1.3) / 0.2))
        ),
        "resp": volume + 0.05 * np.sin(9 * time_s),
    }
    found = find_inspirations(Signal(time_s, shapes[channel]), channel)
    assert found == pytest.approx(np.arange(4, 61, 4), abs=0.5 if channel == "resp" else 0.1)


def test_position_is_unknown_outside_a_breath():
    position, _ = Breaths(np.array([1.0, 5, 50, 52]), "").locate(np.array([0, 2, 20, 51, 53]))
    assert position == pytest.approx([np.nan, 0.25, np.nan, 0.5, np.nan], nan_ok=True)
