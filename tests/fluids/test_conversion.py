import json
from pathlib import Path

import numpy as np
import pytest

from physiostat import InputError, fluids

MODEL = Path(__file__).parent / "fixtures" / "ventilator_model"
READING = {"ppv_pct": 7, "vt": 6, "rr": 24, "method": "gam"}


def test_a_model_of_format_1_opens_and_predicts_the_same():
    found = fluids.convert(MODEL, **READING)
    assert list(vars(found.expected_ppv_pct).values()) == pytest.approx(
        [12.258505, 11.845142, 12.670542]
    )
    assert found.provenance.simulated


def test_a_fit_its_model_and_its_folder_convert_alike(fit, tmp_path):
    opened = fluids.open_model(fit.save(tmp_path, report=False))
    assert isinstance(opened, fluids.VentilatorModel) and opened.settings == fit.model.settings
    found = {fluids.convert(model, **READING).new_reading_pct for model in (fit, opened, tmp_path)}
    assert len(found) == 1


def test_format_1_is_written_as_it_was_released():
    written = fluids.open_model(MODEL).saved().files()["model.json"]
    released = (MODEL / "model.json").read_bytes()
    assert json.loads(written)["fields"] == json.loads(released)["fields"]


def test_the_ratio_is_the_inverse_of_the_effects(fit):
    effect = fit.effects["gam", "vt6"].estimate * fit.effects["gam", "rr24"].estimate
    assert fluids.convert(fit, **READING).ratio.estimate == pytest.approx(1 / effect, rel=0.005)


def test_between_levels_the_log_ratio_is_interpolated_and_noted():
    six, seven, eight = (fluids.convert(MODEL, **READING | {"vt": vt}) for vt in (6, 7, 8))
    middle = np.sqrt(six.ratio.estimate * eight.ratio.estimate)
    assert seven.ratio.estimate == pytest.approx(middle, rel=0.003)
    assert seven.provenance.notes and not six.provenance.notes


def test_the_interval_covers_new_patients_readings():
    new = fluids.simulate_ventilator(patients=200, seed=9).wide
    before = new.filter(vt_ml_per_kg=6, rr_per_min=31)["ppv_classic"]
    after = new.filter(vt_ml_per_kg=10)["ppv_gam"]
    settings = {"vt": 6, "rr": 31, "method": "classic", "to_method": "gam"}
    hits = [
        fluids.convert(MODEL, ppv_pct=one, **settings).new_reading_pct.covers(other)
        for one, other in zip(before, after, strict=True)
    ]
    assert np.mean(hits) == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"vt": 12}, "vt is 12; it must be from 4 to 10"), ({"method": None}, "gam, classic")],
)
def test_what_the_model_cannot_know_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        fluids.convert(MODEL, **READING | change)
