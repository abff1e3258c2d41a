import json


def test_from_simulation_to_whatif(cli, tmp_path):
    def run(command, *arguments):
        done = cli("perfusion", command, *arguments, "--out", tmp_path / command)
        assert done.code == 0, done.err
        assert "(simulated data)" in done.out
        assert "Simulated" in (tmp_path / command / "report.html").read_text(encoding="utf-8")
        return json.loads((tmp_path / command / "summary.json").read_text(encoding="utf-8"))

    data, model = tmp_path / "simulate" / "data.csv", tmp_path / "fit" / "model"
    truth = run("simulate", "--operations", 100)["truth"]
    fit = run("fit", data, "--lags", 7, "--repeats", 2, "--by", "kdigo")
    assert fit["q10"]["low"] < truth["q10"] < fit["q10"]["high"]
    assert run("review", data, "--model", model, "--threshold", 340)["operations"] == 100
    assert run("whatif", model, "--ci", 1.5)["peak_gap_pct"] < -10
