import re

import numpy as np
import polars as pl
import pytest

from physiostat import risk
from physiostat.app.calculator import respond

PATIENT = {
    "age_y": "47",
    "sex": "M",
    "bmi_kg_m2": "38.5",
    "hypertension": "1",
    "diabetes": "0",
    "charlson": "2",
    "sofa_respiratory": "3",
    "sofa_cns": "4",
    "sofa_cardiovascular": "1",
    "sofa_hepatic": "0",
    "sofa_coagulation": "0",
    "sofa_renal": "2",
    "covid19": "1",
    "wbc_1e9_l": "",
    "glucose_mmol_l": "9.1",
    "lactate_mmol_l": "",
    "propofol_mg_kg_h": "3.6",
    "days_to_ventilation": "1",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("developed")
    cohort = risk.simulate(2500, 2).data
    options = {"algorithms": ["logistic", "lightgbm"], "trials": 1, "folds": 2, "jobs": 1}
    risk.develop(cohort, config="propofol", **options).save(folder, report=False)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return risk.open_model(folder)


@pytest.fixture(scope="module")
def server(start_server, folder):
    return start_server("risk", "serve", folder)


def predicted(model, patient):
    table = {name: [value] for name, value in patient.items()}
    return risk.predict(model, table).predictions["risk"][0]


def fill(page, model, patient):
    for feature in model.features:
        field, value = page.get_by_label(feature.label, exact=True), patient[feature.name]
        if feature.levels:
            field.select_option(index=feature.levels.index(value) + 1 if value else 0)
        else:
            field.fill(value)


def shown_risk(page):
    page.locator("#risk").wait_for()
    return float(page.locator("#risk").get_attribute("value"))


def calculate(page):
    page.get_by_role("button", name="Calculate").click()


def test_the_page_gives_the_risk_that_risk_predict_gives(
    server, visit, folder, model, cli, tmp_path
):
    pl.DataFrame([PATIENT]).write_csv(tmp_path / "patient.csv")
    done = cli("risk", "predict", folder, tmp_path / "patient.csv", "--out", tmp_path / "out")
    assert done.code == 0
    expected = pl.read_csv(tmp_path / "out" / "predictions.csv").row(0, named=True)

    page = visit(server.url)
    fill(page, model, PATIENT)
    calculate(page)
    assert shown_risk(page) == pytest.approx(expected["risk"], rel=1e-6)
    assert page.inner_text("#risk") == f"{expected['risk']:.1%}"
    assert page.inner_text("#group") == ("High risk" if expected["high_risk"] else "Low risk")
    *steps, total = (float(d.get_attribute("value")) for d in page.locator(".waterfall data").all())
    assert sum(steps) == pytest.approx(total) == pytest.approx(expected["risk"], rel=1e-6)
    assert "fitted to simulated data" in page.inner_text("main")
    assert f"{model.validation['auroc']:.2f}" in page.inner_text("#validation")


def test_a_unit_switch_changes_the_range_and_the_reading(server, visit, model):
    page = visit(server.url)
    fill(page, model, PATIENT | {"propofol_mg_kg_h": "60"})
    calculate(page)
    assert "is 60 mg/kg/h; it must be from 0 to 12 mg/kg/h" in page.inner_text("[role=alert]")
    page.get_by_label("Unit of Mean propofol dose").select_option("mcg/kg/min")
    assert "0 to 200 mcg/kg/min" in page.inner_text("form")
    calculate(page)
    assert shown_risk(page) == pytest.approx(predicted(model, PATIENT))
    page.get_by_role("button", name="Clear").click()
    assert "0 to 12 mg/kg/h" in page.inner_text("form")
    assert page.locator("#risk").is_hidden()
    assert server.log.read_text() == ""


def test_a_phone_and_a_keyboard_are_enough(server, visit, model):
    page = visit(server.url, phone=True)
    page.keyboard.press("Tab")
    page.keyboard.type("47,5")
    page.keyboard.press("Enter")
    alone = dict.fromkeys(PATIENT, "") | {"age_y": "47.5"}
    assert shown_risk(page) == pytest.approx(predicted(model, alone))
    assert 0 <= page.locator("#risk").bounding_box()["y"] < page.viewport_size["height"]
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def test_an_answer_goes_when_its_values_change_and_visitors_are_apart(server, visit, model):
    pages = [visit(server.url), visit(server.url)]
    patients = [PATIENT, PATIENT | {"age_y": "85", "propofol_mg_kg_h": "0.5"}]
    for page, patient in zip(pages, patients, strict=True):
        fill(page, model, patient)
        calculate(page)
    expected = [predicted(model, patient) for patient in patients]
    assert expected[0] > expected[1]
    assert [shown_risk(page) for page in pages] == pytest.approx(expected)
    pages[0].get_by_label("Age", exact=True).fill("30")
    assert pages[0].locator("#risk").is_hidden()
    assert pages[1].locator("#risk").is_visible()


def test_a_value_beyond_the_models_experience_is_pointed_out(model):
    position = [feature.name for feature in model.features].index("bmi_kg_m2")
    extreme = str(respond(model, {f"value{position}": "89"}))
    limit = re.search(r"Body mass index is 89 kg/m2, beyond .* It counts as ([\d.]+)", extreme)[1]
    row = np.full(len(model.features), np.nan)
    row[position] = float(limit)
    assert repr(float(model.risk(row)[0])) in extreme
    assert "beyond" not in str(respond(model, {f"value{position}": "28"}))


def test_typed_markup_stays_text(model):
    assert "&lt;b&gt;47" in str(respond(model, {"value0": "<b>47"}))


def test_a_folder_with_no_model_is_refused(cli, tmp_path):
    refused = cli("risk", "serve", tmp_path, "--no-browser")
    assert refused.code == 2
    assert "is not a saved model" in refused.err
