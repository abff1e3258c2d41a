import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

from physiostat.risk import nested
from physiostat.risk.assembly import stacking_weights
from physiostat.risk.folds import Sample
from physiostat.risk.plan import Plan
from physiostat.risk.storage import pack
from physiostat.work import watch_progress

ALL_SIX = {"algorithms": None, "trials": 2, "folds": 2}


def contents(fitted):
    packed = pack(fitted, "", 1)
    return packed.fields, [array.tobytes() for array in packed.arrays.values()]


def assert_same(one, other):
    assert contents(one.fitted) == contents(other.fitted)
    assert one.summary() == other.summary()


def test_a_held_out_sites_outcomes_change_nothing_fitted_for_it(make_table, quick, developed):
    flipped = pl.when(site="B").then(1 - pl.col("died")).otherwise("died").alias("died")
    changed = quick(make_table().with_columns(flipped), **ALL_SIX)
    assert contents(changed.fitted["site B"]) == contents(developed.fitted["site B"])
    assert contents(changed.fitted["site A"]) != contents(developed.fitted["site A"])
    ours, theirs = (r.tables()["held_out"].filter(site="B") for r in (changed, developed))
    assert ours.drop("outcome").equals(theirs.drop("outcome"))


def test_nor_do_its_features(make_table, quick):
    table = make_table()
    changed = table.with_columns(
        a=pl.when(site="B").then(pl.col("a") * 50).otherwise("a"),
        noise=pl.when(pl.col("site") != "B").then("noise"),
    )
    assert contents(quick(changed).fitted["site B"]) == contents(quick(table).fitted["site B"])


def test_two_jobs_give_the_same_result(make_table, quick, developed):
    assert_same(quick(make_table(), **ALL_SIX, jobs=2), developed)


def test_a_cluster_gives_the_same_result(make_table, quick, developed, dask_scheduler):
    assert_same(quick(make_table(), **ALL_SIX, scheduler=dask_scheduler), developed)


class StoppedError(Exception):
    pass


def test_a_stopped_run_resumes_where_it_was(make_table, quick, developed, tmp_path, monkeypatch):
    def stop(label, done, total):
        if done == 20:
            raise StoppedError

    with watch_progress(stop), pytest.raises(StoppedError):
        quick(make_table(), **ALL_SIX, resume=tmp_path)
    tune, tuned = nested.tune, []
    monkeypatch.setattr(nested, "tune", lambda *given: tuned.append(given) or tune(*given))
    assert_same(quick(make_table(), **ALL_SIX, resume=tmp_path), developed)
    assert len(tuned) == 24 - 20


def test_steps_of_other_data_or_damaged_ones_are_not_used(make_table, quick, tmp_path):
    quick(make_table(seed=1), resume=tmp_path)
    expected = quick(make_table())
    assert_same(quick(make_table(), resume=tmp_path), expected)
    for path in tmp_path.glob("*/arrays.npz"):
        path.write_bytes(b"cut short")
    assert_same(quick(make_table(), resume=tmp_path), expected)


def test_the_command_resumes_after_a_kill(make_table, cli, tmp_path):
    make_table().write_csv(tmp_path / "table.csv")
    command = ["risk", "develop", tmp_path / "table.csv", "--outcome", "died", "--site", "site"]
    command += ["--algorithms", "forest", "--trials", "2", "--jobs", "1", "--no-report", "--out"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    with subprocess.Popen([sys.executable, "-m", "physiostat", *command, killed]) as process:
        while process.poll() is None and len(list(killed.glob(".resume/*/arrays.npz"))) < 2:
            time.sleep(0.01)
        process.kill()
    assert not (killed / "summary.json").exists()
    assert cli(*command, killed).code == cli(*command, whole).code == 0
    assert (killed / "held_out.csv").read_bytes() == (whole / "held_out.csv").read_bytes()
    assert not (killed / ".resume").exists()


def test_recognising_a_site_earns_nothing_in_the_comparison():
    rng, site = np.random.default_rng(0), np.arange(3000) % 2
    signal = rng.normal(size=3000)
    y = 1.0 * (rng.logistic(size=3000) < signal + 3 * site - 1.5)
    sample = Sample(np.zeros((3000, 0)), y, np.arange(3000), np.zeros(0), site)
    # The first candidate knows the patient; the second half knows, but can tell the site.
    log_odds = np.c_[signal, (signal + rng.normal(size=3000)) / 2 + 3 * site - 1.5]
    assert stacking_weights(log_odds, sample, Plan())[0] > 0.8
    assert stacking_weights(log_odds, sample, Plan(within_sites=False))[0] < 0.4
