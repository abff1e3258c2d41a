from physiostat.rehab import demo


def test_demo_runs_every_command_on_simulated_data():
    results = dict(demo.run(0))
    assert list(results) == ["simulate", "fit", "validate", "predict"]
    assert all(result.provenance.simulated and result.plot().axes for result in results.values())
