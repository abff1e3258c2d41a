import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from physiostat import risk
from physiostat.app.calculator import respond

PATIENT = {
    "age_y": "47",
    "sex": "M",
    "bmi_kg_m2": "38.5",
    "diabetes": "",
    "covid19": "1",
    "propofol_mg_kg_h": "3.6",
}


@pytest.fixture(scope="module")
def folder():
    """A released model, which averages all six algorithms."""
    return Path(__file__).parents[1] / "risk/fixtures/model-v1"


@pytest.fixture(scope="module")
def model(folder):
    return risk.open_model(folder)


@pytest.fixture(scope="module")
def server(start_server, folder):
    return start_server("risk", "serve", folder)


@pytest.fixture(scope="module")
def regular(server, long_visit):
    return long_visit(server.url)


@pytest.fixture
def page(regular):
    regular.get_by_role("button", name="Clear").click()
    return regular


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


def test_the_page_gives_the_risk_that_risk_predict_gives(page, folder, model, cli, tmp_path):
    pl.DataFrame([PATIENT]).write_csv(tmp_path / "patient.csv")
    done = cli("risk", "predict", folder, tmp_path / "patient.csv", "--out", tmp_path / "out")
    assert done.code == 0
    expected = pl.read_csv(tmp_path / "out" / "predictions.csv").row(0, named=True)

    fill(page, model, PATIENT)
    calculate(page)
    assert shown_risk(page) == pytest.approx(expected["risk"], rel=1e-6)
    assert page.inner_text("#risk") == f"{expected['risk']:.1%}"
    assert page.inner_text("#group") == ("High risk" if expected["high_risk"] else "Low risk")
    *steps, total = (float(d.get_attribute("value")) for d in page.locator(".waterfall data").all())
    assert sum(steps) == pytest.approx(total) == pytest.approx(expected["risk"], rel=1e-6)
    assert "fitted to simulated data" in page.inner_text("main")
    assert f"{model.validation['auroc']:.2f}" in page.inner_text("#validation")


def test_a_unit_switch_changes_the_range_and_the_reading(server, page, model):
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


def test_an_answer_goes_when_its_values_change_and_visitors_are_apart(server, page, visit, model):
    pages = [page, visit(server.url)]
    patients = [PATIENT, PATIENT | {"age_y": "85", "propofol_mg_kg_h": "0.5"}]
    for own, patient in zip(pages, patients, strict=True):
        fill(own, model, patient)
        calculate(own)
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


def test_a_far_value_is_pointed_out_where_the_model_sets_no_limits(model):
    preparation = model.pipeline.preparation
    limits = np.full_like(preparation.coding.limits, np.inf) * [[-1], [1]]
    preparation = replace(preparation, coding=replace(preparation.coding, limits=limits))
    unlimited = replace(model, pipeline=replace(model.pipeline, preparation=preparation))
    name = f"value{[feature.name for feature in model.features].index('bmi_kg_m2')}"
    assert "is 89 kg/m2, far from" in str(respond(unlimited, {name: "89"}))
    assert "far from" not in str(respond(unlimited, {name: "35"}))


def test_typed_markup_stays_text(model):
    assert "&lt;b&gt;47" in str(respond(model, {"value0": "<b>47"}))


def test_a_folder_with_no_model_is_refused(cli, tmp_path):
    refused = cli("risk", "serve", tmp_path, "--no-browser")
    assert refused.code == 2
    assert "is not a saved model" in refused.err
