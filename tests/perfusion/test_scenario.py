from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

from physiostat import InputError, perfusion
from physiostat.perfusion.design import TERM_GROUPS, Terms
from physiostat.perfusion.dynamics import slow_half_life_min
from physiostat.perfusion.experiments import FOX_FLOWS, fit_hyperbola
from physiostat.perfusion.physiology import kirklin_hyperbola, logit
from physiostat.perfusion.records import MEASURED, read_records
from physiostat.perfusion.segments import find_segments

MODEL = perfusion.example_model()


@pytest.fixture(scope="module")
def step():
    return perfusion.whatif(MODEL, minutes=400)


def test_a_fast_response_and_then_a_slow_one(step):
    oer, gap = step.response["oer"].to_numpy(), step.response["gap_pct"].to_numpy()
    assert 0.6 < (oer[10] - oer[0]) / (oer[-1] - oer[0]) < 0.9
    half_life = 60 * np.log(2) / np.log(gap[60] / gap[120])
    assert slow_half_life_min(perfusion.example_model(k=0.024)) == pytest.approx(54, abs=2)
    assert half_life == pytest.approx(slow_half_life_min(MODEL), rel=0.06)
    settled = 1 + int(step.adaptation_min)
    assert gap[settled] < step.peak_gap_pct / 10 <= gap[settled - 1]


def test_term_groups_add_up_and_bands_hold_the_course(step):
    table = step.response
    moved = logit(table["oer"].to_numpy()) - logit(table["oer"][0])
    np.testing.assert_allclose(table.select(TERM_GROUPS).sum_horizontal(), moved, atol=1e-12)
    assert table[1:].select(pl.col("oer").is_between("oer_low", "oer_high").all()).item()
    first = logit(table["oer_high"][1]) - logit(table["oer_low"][1])
    assert first == pytest.approx(2 * 1.96 * MODEL.sigma, rel=0.15)


def test_the_course_obeys_the_regression():
    rng = np.random.default_rng(0)
    plan = dict(zip(MEASURED, (MODEL.baseline * rng.uniform(0.9, 1, (60, 4))).T, strict=False))
    course = perfusion.respond(MODEL, plan | {"time_min": np.arange(60)})
    segments, _ = find_segments(read_records(course, MEASURED, hufner_ml_g=1.34), 10)
    np.testing.assert_allclose(MODEL.residuals(segments)[0], 0, atol=1e-10)


def test_a_simulated_perfusionist_leaves_the_model_true():
    steered, plain = (
        perfusion.simulate(30, feedback=gain, sensor_sd_pct=0, seed=1).data for gain in (0.05, 0)
    )
    assert steered["ci_l_min_m2"].sum() > 1.01 * plain["ci_l_min_m2"].sum()
    residuals = [
        MODEL.residuals(find_segments(read_records(d, MEASURED, hufner_ml_g=1.34), 10)[0])[0]
        for d in (steered, plain)
    ]
    np.testing.assert_allclose(*residuals, atol=2e-3)


def test_hyperbola_at_short_waits_and_an_elbow_in_the_limit(step):
    fox = step.fox
    curves = {wait: rows["vo2i"].to_numpy() for (wait,), rows in fox.curves.group_by("wait_min")}
    assert fit_hyperbola(FOX_FLOWS, curves[10][None])[2] > 0.99
    assert fox.a.covers(31) and fox.b.covers(0.38)
    distances = [np.abs(curves[wait] - curves[None]).max() for wait in (10, 30, 120, 600)]
    assert distances == sorted(distances, reverse=True) and distances[-1] < 0.3
    end = step.surface.filter(pl.col("time_min") == 360, pl.col("do2i_step_pct").is_in([-90, 50]))
    short = 100 * (0.1 / step.response["oer"][0] - 1)
    np.testing.assert_allclose(end["gap_pct"], [short, 0], atol=1)


def test_kirklin_gives_foxs_constants():
    a, b = kirklin_hyperbola(20)
    assert (round(a), round(b, 2)) == (35, 0.42)
    assert perfusion.kirklin_vo2i(20, b) == pytest.approx(a / 2)


def test_hyperbola_fit_on_foxs_published_means(shared):
    table = pl.read_csv(shared / "perfusion" / "fox1982_summary.csv")
    flows, vo2i = table[:, :2].to_numpy().T
    expected = curve_fit(lambda q, a, b: a * q / (b + q), flows, vo2i, p0=(30, 0.3))[0]
    np.testing.assert_allclose(fit_hyperbola(flows, vo2i[None])[:2, 0], expected, rtol=2e-3)


@given(st.floats(6, 14), st.floats(18, 37), st.floats(0.2, 0.6))
def test_the_flow_for_demand_settles_at_its_extraction(hb, temp_c, oer):
    flow = perfusion.flow_for_demand(MODEL, hb_g_dl=hb, temp_c=temp_c, oer=oer).estimate
    end = perfusion.respond(MODEL, ci_l_min_m2=flow, hb_g_dl=hb, temp_c=temp_c, minutes=900)[-1]
    assert end["oer"].item() == pytest.approx(oer, abs=2e-3)


def test_plan_rows_hold_until_the_next():
    plan = {"time_min": [10, 0, 5], "ci_l_min_m2": [None, 2.0, 0.2], "temp_c": [25, 30, None]}
    result = perfusion.whatif(MODEL, plan, minutes=12, runs=0)
    assert result.response["ci_l_min_m2"].to_list() == [2] * 5 + [0.2] * 8
    assert result.response["temp_c"].to_list() == [30] * 10 + [25] * 3
    assert result.adaptation_text == "not within a day"
    assert "no OER can meet it" in result.report()


def test_a_plan_of_the_longest_length_and_a_column_that_is_not_used():
    plan = {"time_min": [0, 2880], "temp_c": [30, 28], "pump": [2, 1]}
    result = perfusion.whatif(MODEL, plan, runs=0)
    assert result.response.height == 2881 and "'pump' were not used" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ci_l_min_m2": 0}, "ci_l_min_m2 is 0"),
        ({"temp_c": float("nan")}, "temp_c is nan"),
        ({"plan": {"time_min": [0, 5, 9], "ci_l_min_m2": [2, 0, 2]}}, "cannot be used"),
        ({"plan": {"time_min": [0, 5]}}, "none of the columns"),
        ({"plan": {"time_min": [0]}, "temp_c": 30}, "not both"),
        ({"plan": {"time": [0, 5], "Flow": [2, 1], "temp_c": [30, 28]}}, "needs ci_l_min_m2"),
        ({"plan": {"time_min": [0, 5, 5.2], "temp_c": [30, 28, 25]}}, "two values at minute 5"),
        ({"plan": {"time_min": [0, None], "temp_c": [30, 28]}}, "needs a time"),
        ({"plan": {"time_min": [0, 2881], "temp_c": [30, 28]}}, "minutes in the plan: 2,881"),
        ({"minutes": 10**7}, "minutes is"),
        ({"age_y": 3, "weight_kg": 14}, "takes no age or weight"),
    ],
)
def test_impossible_plans_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        perfusion.whatif(MODEL, **options)


def test_a_model_saved_in_format_1_predicts_the_same():
    model = perfusion.open_model(Path(__file__).with_name("fixtures") / "model")
    assert model.terms == Terms(7) and model.provenance.simulated
    course = perfusion.respond(model, ci_l_min_m2=1.8, temp_c=28)
    np.testing.assert_allclose(
        course["oer"].gather([0, 5, 120]), [0.1861359755, 0.1830765739, 0.1749852305], rtol=1e-7
    )
