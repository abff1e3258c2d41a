import json
import sys

import polars as pl
import pytest

from physiostat.fluids import demo


@pytest.fixture
def run(cli, tmp_path):
    def summary(command, *arguments):
        done = cli("fluids", command, *arguments, "--out", tmp_path / command)
        assert done.code == 0, done.err
        assert "<svg" in (tmp_path / command / "report.html").read_text("utf-8")
        return json.loads((tmp_path / command / "summary.json").read_bytes())

    return summary


def test_a_planned_study_is_analysed(run, tmp_path):
    assert run("simulate", "--patients", 500, "--error-ml", 2)["truth"]["error_ml"] == 2
    found = run("challenge", tmp_path / "simulate" / "data.csv")
    assert found["simulated"] and found["patients"] == 500
    assert found["auc_coupled"]["low"] > found["auc_independent"]["high"]


def test_a_ventilator_study_goes_through_every_command(run, tmp_path):
    run("simulate-ventilator")
    wide = tmp_path / "simulate-ventilator" / "wide.csv"
    by = ["--by", "vt_ml_per_kg,rr_per_min"]
    assert len(run("predict", wide, *by)["comparisons"]) == 10
    assert len(run("agree", wide, *by)["groups"]) == 10
    assert run("agree", wide, "--test", "ppv_classic", "--reference", "ppv_gam")["bias"]["high"] < 0
    assert run("ventilator", wide, "--draws", 1000)["max_rhat"] <= 1.01
    effects = pl.read_csv(tmp_path / "ventilator" / "effects.csv")
    assert effects.columns == ["method", "term", "ratio", "low", "high"]
    reading = ["--ppv", 5, "--vt", 6, "--rr", 10, "--method", "gam"]
    converted = run("convert", tmp_path / "ventilator", *reading)["expected_ppv_pct"]
    assert converted["estimate"] == pytest.approx(5 / 0.64, rel=0.05)


def test_commands_that_read_no_file(run):
    assert run("sample-size")["enrol"] == 34
    assert run("venous-return", "--output-l-min", 4)["response_pct"] == 0


def test_bad_input_exits_2_with_one_message(cli, tmp_path):
    (tmp_path / "study.csv").write_text("sv_baseline,sv_mini\n70,72\n")
    done = cli("fluids", "challenge", tmp_path / "study.csv", "--out", tmp_path / "out")
    assert done.code == 2 and "sv_full" in done.err and not (tmp_path / "out").exists()


def test_the_demo_needs_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.setitem(sys.modules, "numpyro", None)
    results = dict(demo.run(0))
    assert len(results) == 8
    assert all(result.plot().axes for result in results.values())
