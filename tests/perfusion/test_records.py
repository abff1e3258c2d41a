import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physiostat import InputError
from physiostat.perfusion.design import Terms
from physiostat.perfusion.records import MEASURED, read_records
from physiostat.perfusion.segments import find_segments


def read(source, **options):
    return read_records(source, MEASURED, hufner_ml_g=1.34, **options)


def test_device_export_across_midnight(tmp_path):
    header = "Time\tFlow (mL/min)\tHct\tSaO2\tSvO2\tTemp"
    lines = ["Height\t100 cm", "Weight\t36 kg", ""]
    for sample in range(120):
        second = (23 * 3600 + 55 * 60 + 6 * sample) % 86400
        clock = f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
        svo2 = "---" if sample == 7 else 75
        lines += [header] * (sample % 50 == 0)
        lines.append(f"{clock}\t{2000 + 100 * (sample // 10)}\t30\t100\t{svo2}\t30")
    (tmp_path / "case 7.txt").write_bytes("\r".join(lines).encode())
    records = read(tmp_path / "case 7.txt")
    minutes = records.minutes
    assert minutes["operation"].unique().to_list() == ["case 7"]
    assert minutes["time_min"].diff().drop_nulls().to_list() == [1] * 11
    np.testing.assert_allclose(minutes["do2i"], 134 * (2 + np.arange(12) / 10))
    np.testing.assert_allclose(minutes["oer"], 0.25)
    assert records.provenance.left_out == {"a repeated header": 2}


def test_a_file_an_operation_equals_one_table(small, tmp_path):
    data = small.filter(pl.col("operation") < "sim0004")
    bsa = (pl.col("height_cm") * pl.col("weight_kg") / 3600).sqrt()
    paths = []
    for (name,), rows in data.partition_by("operation", as_dict=True).items():
        paths.append(tmp_path / f"{name}.csv")
        own = rows.select("time_min", *MEASURED[1:], flow_l_min=pl.col("ci_l_min_m2") * bsa)
        own.write_csv(paths[-1])
    sizes = data.select("operation", "height_cm", "weight_kg").unique()
    apart, together = read(paths, patients=sizes).minutes, read(data).minutes
    assert apart["operation"].equals(together["operation"])
    np.testing.assert_allclose(apart["vo2i"], together["vo2i"])
    with pytest.raises(InputError, match="flow_l_min with height_cm and weight_kg"):
        read(paths)


def test_unlabelled_haemoglobin(case):
    bare = case([2] * 5).drop("hb_g_dl")
    with pytest.raises(InputError, match="g/dL or mmol/L"):
        read(bare.with_columns(Hb=7.0))
    chosen = read(bare.with_columns(Hb=7.0), columns={"hb_g_dl": "Hb:mmol/L"})
    assert chosen.minutes["hb_g_dl"][0] == pytest.approx(11.28, abs=0.01)
    assert read(bare.with_columns(Hb=105.0)).minutes["hb_g_dl"][0] == pytest.approx(10.5)


def test_unlabelled_seconds_are_not_taken_for_minutes(case):
    data = case([2] * 600).with_columns(time=pl.col("time_min") * 6).drop("time_min")
    with pytest.raises(InputError, match="names no unit"):
        read(data)
    assert read(data, columns={"time_min": "time:s"}).minutes.height == 60


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (45_000 + np.arange(90) / 1440, "last 0.062 minutes"),
        (np.arange(90) / 60, "last 1.5 minutes"),
        (np.r_[930:960, 1000:1060], "no colon"),
        (np.r_[2330:2360, 0:60] / 100, "no colon"),
    ],
)
def test_unlabelled_days_hours_and_bare_clocks_are_refused(case, time, message):
    with pytest.raises(InputError, match=message):
        read(case([2] * 90, time=time).drop("time_min"))


def test_a_jittering_clock_skips_no_minute(case):
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, 60)
    minutes = read(case([2] * 60, time_min=np.arange(60) + jitter)).minutes
    assert minutes["time_min"].diff().drop_nulls().to_list() == [1] * 59


def test_copies_are_dropped_and_two_operations_are_not_averaged(case):
    first, second = case([2] * 20), case([3] * 20)
    assert read(pl.concat([first, first])).provenance.left_out == {"rows that repeat another": 20}
    with pytest.raises(InputError, match="several operations"):
        read(pl.concat([first, second]))


def test_operations_days_apart_are_not_one_case(case):
    twice = case([2] * 40, time_min=np.r_[0:20, 9000:9020], patient=pl.lit("a"))
    with pytest.raises(InputError, match="'a' has no record for 150 hours"):
        read(twice)
    assert read(twice, columns={"operation": "patient"}).operations.height == 1


def test_blood_gases_do_not_displace_a_monitor(case):
    gases = pl.when(pl.col("time_min") % 10 == 0).then(10.0)
    data = pl.concat(
        [
            case([2] * 20, operation=pl.lit("case 10"), hct_pct=27.0, hb_g_dl=gases),
            case([2] * 20, operation=pl.lit("case 9"), hct_pct=27.0),
        ]
    )
    np.testing.assert_allclose(read(data).minutes["hb_g_dl"], [10] * 20 + [9] * 20)


def test_a_brief_stop_breaks_the_segment_but_not_the_mean_flow(case):
    flows = np.full(300, 2.0)
    flows[152:154] = 0
    records = read(case(flows, time_min=np.arange(300) / 10))
    segments, account = find_segments(records, 10)
    assert segments.length[segments.starts].tolist() == [15, 14]
    assert account.left_out == {"minutes with no flow (circulatory arrest)": 1}
    np.testing.assert_allclose(records.minutes["ci_l_min_m2"], 2)


@given(st.lists(st.tuples(st.integers(1, 16), st.sampled_from("gasr")), min_size=1, max_size=6))
def test_no_lag_reaches_across_a_break(runs):
    rows, minute = [], 0
    for number, (length, fault) in enumerate(runs):
        rows += [(minute + i, 1 + number / 2, 80 - number) for i in range(length)]
        minute += length + 1
        broken = {"g": [], "a": [(0, 70)], "s": [(2, None)], "r": [(2, 100)]}[fault]
        rows += [(minute - 1, *values) for values in broken]
    schema = dict.fromkeys(["time_min", "ci_l_min_m2", "svo2_pct"], pl.Float64)
    data = pl.DataFrame(rows, schema, orient="row")
    records = read(data.with_columns(hb_g_dl=10.0, sao2_pct=100.0, temp_c=30.0))
    segments, account = find_segments(records, 10)
    matrix = Terms(7).matrix(segments)
    assert len(matrix) == sum(length - 8 for length, _ in runs if length >= 10)
    assert not matrix[:, 3:].any()
    assert len(segments.oer) + sum(account.left_out.values()) == rows[-1][0] + 1
