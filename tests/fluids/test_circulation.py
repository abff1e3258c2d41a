import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physiostat import InputError, fluids


@given(
    st.floats(1000, 3000),
    st.floats(2, 40),
    st.floats(0.3, 1.5),
    st.sampled_from([None, 3.0]),
    st.floats(-300, 1000),
)
def test_volume_is_conserved_and_flow_settles_at_the_closed_form(
    volume, compliance, resistance, output, bolus
):
    result = fluids.venous_return(
        volume_ml=volume,
        atrial_compliance_ml_mmHg=compliance,
        resistance_mmHg_min_l=resistance,
        output_l_min=output,
        bolus_ml=bolus,
        bolus_start_s=100,
        duration_s=260,
    )
    course = result.course
    given_ml = bolus * np.clip((course["time_s"].to_numpy() - 100) / 60, 0, 1)
    total = course["venous_volume_ml"] + course["atrial_volume_ml"]
    assert np.abs(total.to_numpy() - volume - given_ml).max() < 1e-6
    for time_s, state in [(100, result.before), (260, result.after)]:
        reached = course.filter(time_s=time_s).row(0, named=True)
        for name in ("cardiac_output_l_min", "atrial_pressure_mmHg", "venous_pressure_mmHg"):
            assert reached[name] == pytest.approx(getattr(state, name), abs=1e-6)
        assert reached["venous_return_l_min"] == pytest.approx(state.cardiac_output_l_min, abs=1e-6)


def test_constant_output_decays_with_the_time_constant_of_the_series_compliance():
    course = fluids.venous_return(output_l_min=5, bolus_ml=0).course
    tau_s = 1.2 * 60 / 1000 * (110 * 20 / 130)
    expected = 5 * (1 - np.exp(-course["time_s"].to_numpy() / tau_s))
    assert np.allclose(course["venous_return_l_min"], expected, atol=1e-6)


def test_a_fuller_circulation_responds_less():
    dry, full = (fluids.venous_return(volume_ml=volume).response_pct for volume in (700, 2500))
    assert dry > 15 > 10 > full > 0


def test_an_output_that_the_veins_cannot_return_is_refused():
    with pytest.raises(InputError, match="at most 7.95 L/min"):
        fluids.venous_return(output_l_min=9)
