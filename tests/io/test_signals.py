import edfio
import numpy as np
import pytest

from physiostat.errors import InputError
from physiostat.io.signals import read_beside, read_channels
from physiostat.waveforms.columns import ABP, BREATH_CHANNELS, ECG

WAVE = 90 + 20 * np.sin(np.arange(1250) / 20)


def write_edf(path, labels, unit="mmHg", scale=1):
    signals = [
        edfio.EdfSignal(WAVE * scale, 125, label=label, physical_dimension=unit) for label in labels
    ]
    edfio.Edf(signals).write(path)
    return path


def test_edf_channels_are_found_by_name_and_converted(tmp_path):
    signal = read_channels(
        write_edf(tmp_path / "a.edf", ["Pleth", "ART"], "kPa", 1 / 7.500617), [ABP]
    ).signals[ABP.name]
    assert signal.rate_hz == pytest.approx(125)
    assert signal.values == pytest.approx(WAVE, abs=0.01)


@pytest.mark.parametrize(
    "labels, cause", [(["ART", "IBP1"], "several"), (["X", "Y"], "no channel")]
)
def test_when_none_or_several_fit_the_channels_are_listed(tmp_path, labels, cause):
    path = write_edf(tmp_path / "a.edf", labels)
    with pytest.raises(InputError, match=f"{cause}.*'{labels[0]}', '{labels[1]}'"):
        read_channels(path, [ABP])
    assert ABP.name in read_channels(path, [ABP], {ABP.name: labels[1]}).signals


@pytest.mark.parametrize("suffix", [".edf", ".hea", ".vital"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(b"nothing that a monitor wrote")
    with pytest.raises(InputError, match="damaged"):
        read_channels(tmp_path / f"a{suffix}", [ABP])


@pytest.mark.parametrize(
    "name, samples, rates",
    [
        ("wfdb/041s.hea", 2000, {"abp_mmHg": 125, "resp": 125}),
        ("wfdb/03700181", 75_000, {"abp_mmHg": 125, "resp": 125, "ecg": 500}),
        ("wfdb/mixedsignals.hea", 28_800, {"abp_mmHg": 124.945, "resp": 62.4725, "ecg": 249.89}),
        ("vital/test_data_demo.vital", 4660, {"abp_mmHg": 125, "resp": 62.5, "ecg": 500}),
    ],
)
def test_real_records_keep_each_channels_rate(shared, name, samples, rates):
    signals = read_channels(shared / "waveforms" / name, [ABP, ECG, *BREATH_CHANNELS]).signals
    assert {name: signal.rate_hz for name, signal in signals.items()} == pytest.approx(rates)
    assert len(signals[ABP.name].values) == samples


def test_rows_are_sorted_and_repeats_dropped_but_clashes_refused():
    recording = read_channels({"time_s": [2, 0, 1, 1], "abp_mmHg": [82, 80, 81, 81]}, [ABP])
    assert recording.signals[ABP.name].values.tolist() == [80, 81, 82]
    assert recording.provenance.left_out == {"a repeated row": 1}
    with pytest.raises(InputError, match="time 1 s has rows with different values"):
        read_channels({"time_s": [0, 1, 1], "abp_mmHg": [80, 81, 82]}, [ABP])


@pytest.mark.parametrize(
    ("main_day", "other_day"),
    [("2024-03-04", "03/04/2024"), ("2024-04-03", "03/04/2024"), ("03/04/2024", "2024-03-04")],
)
def test_two_dated_files_settle_each_others_day_and_month(main_day, other_day):
    main = read_channels({"time": [f"{main_day} 10:00:{s:02}" for s in range(30)]}, [])
    events = {"Zeit": [f"{other_day} 10:00:{s}" for s in (10, 14)]}
    beside = read_beside(main, events, [], {"time_s": "zeit"})
    assert beside.table["time_s"].to_list() == [10, 14]


def test_a_second_file_on_another_clock_is_refused():
    main = read_channels({"time_s": np.arange(30.0)}, [])
    with pytest.raises(InputError, match="36,000 to 36,004 s .* 0 to 29 s, so they do not overlap"):
        read_beside(main, {"time": ["10:00:00", "10:00:04"]}, [], {})
