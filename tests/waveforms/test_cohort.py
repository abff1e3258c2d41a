import pytest
from polars.testing import assert_frame_equal

from physiostat.waveforms import cohort, ppv_cohort, simulate


@pytest.fixture
def folder(tmp_path):
    for index, place in enumerate(["a.csv", "ward/a.csv", "ward/b.csv"]):
        path = tmp_path / "in" / place
        path.parent.mkdir(parents=True, exist_ok=True)
        simulate(duration_s=60, ppv_pct=5 + 5 * index).data.write_csv(path)
    (tmp_path / "in/broken.csv").write_text("nothing,here\n1,2\n")
    return tmp_path / "in"


def test_a_bad_file_is_listed_and_the_rest_go_on(cli, folder, tmp_path):
    run = cli("ppv", folder, "--out", tmp_path / "out", "--jobs", 1)
    assert run.code == 0 and "3 of 4" in run.out and "broken.csv: no column" in run.out
    index = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    reports = list((tmp_path / "out").glob("recordings/*/report.html"))
    assert len(reports) == 3 and all(report.parent.name in index for report in reports)


def test_an_interrupted_run_resumes(folder, tmp_path, monkeypatch):
    options, analyse = {"out": tmp_path / "out", "report": False, "jobs": 1}, cohort.ppv

    def interrupted(path, **settings):
        if path.name == "b.csv":
            raise KeyboardInterrupt
        return analyse(path, **settings)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cohort, "ppv", interrupted)
        ppv_cohort(folder, **options)
    resumed = ppv_cohort(folder, **options)
    assert resumed.resumed == 2
    assert_frame_equal(resumed.windows, ppv_cohort(folder, jobs=1).windows)
    simulate(duration_s=70).data.write_csv(folder / "a.csv")
    assert ppv_cohort(folder, **options).resumed == 2
    assert ppv_cohort(folder, step_s=5, **options).resumed == 0


def test_cores_and_a_cluster_give_the_same_table(folder, dask_scheduler):
    alone = ppv_cohort(folder, jobs=1)
    assert alone.files["median_ppv_pct"].drop_nulls().to_list() == pytest.approx([5, 10, 15], abs=1)
    assert_frame_equal(ppv_cohort(folder, jobs=2).windows, alone.windows)
    assert_frame_equal(ppv_cohort(folder, scheduler=dask_scheduler).windows, alone.windows)


def test_a_cohort_counts_rows_skips_results_and_saves_no_name(cli, folder):
    (folder / "broken.csv").write_text("Patient,Surname Givenname,MRN 12345\nZeit,Druck\n0,80\n")
    with (folder / "a.csv").open("a") as file:
        file.write("lost,80,8,0,5,true\n")
    for out in ("first", "second"):
        run = cli("ppv", folder, "--out", folder / out, "--jobs", 1, "--no-report")
        assert "3 of 4" in run.out and "no time_s (1)" in run.out
    assert not any(b"Surname" in path.read_bytes() for path in (folder / "second").glob("*.*"))
