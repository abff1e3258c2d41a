import json

import polars as pl


def test_from_simulation_to_prediction(cli, tmp_path):
    data, model = tmp_path / "cohort" / "breaths.csv", tmp_path / "fit" / "model"
    commands = {
        "cohort": ["simulate", "--patients", 5, "--sessions", 6, "--breaths", 3000],
        "fit": ["fit", data],
        "validate": ["validate", data, "--stop-at", 0.33],
        "predict": ["predict", model, data, "--calibrate", 120, "--cuts", "4,6,8"],
    }
    summaries = {}
    for folder, command in commands.items():
        assert cli("rehab", *command, "--out", tmp_path / folder).code == 0
        assert "<svg" in (tmp_path / folder / "report.html").read_text(encoding="utf-8")
        summaries[folder] = json.loads((tmp_path / folder / "summary.json").read_bytes())
    assert all(summary["simulated"] for summary in summaries.values())
    assert set(summaries["fit"]["parameters"]) == set(summaries["cohort"]["truth"])
    assert summaries["validate"]["parameters"] == summaries["fit"]["parameters"]
    assert summaries["validate"]["stop_at"] == 0.33
    assert summaries["predict"]["cuts_ml_kg_min"] == [4, 6, 8]
    assert len(pl.read_csv(tmp_path / "predict" / "breaths.csv")) == 3000


def test_bad_cuts_exit_2(cli, tmp_path):
    done = cli("rehab", "fit", "any.csv", "--cuts", "a,b", "--out", tmp_path)
    assert done.code == 2
    assert "--cuts is 'a,b'" in done.err
