import csv
import errno
import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from physiostat.errors import InputError
from physiostat.io.models import SavedModel, load_model
from physiostat.io.outputs import write_results

SUMMARY = {"physiostat": "0"}


def contents(folder):
    return {
        p.relative_to(folder): p.read_bytes()
        for p in folder.rglob("*")
        if p.is_file() and ".writing" not in str(p)
    }


def test_a_formula_stays_text(tmp_path):
    write_results(
        tmp_path,
        SUMMARY,
        {"t.csv": pl.DataFrame({"=h()": ["=1+1", "@x", "-3", "ok"], "n": [-1.0, np.nan, 2, 3]})},
    )
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows == [["'=h()", "n"], ["'=1+1", "-1.0"], ["'@x", ""], ["-3", "2.0"], ["ok", "3.0"]]


def test_inputs_and_strangers_files_are_never_replaced(tmp_path):
    (tmp_path / "mine.csv").write_text("precious")
    with pytest.raises(InputError, match="not an earlier result"):
        write_results(tmp_path, SUMMARY, {"mine.csv": "new"})
    write_results(tmp_path, SUMMARY, {"beats.csv": "first"})
    with pytest.raises(InputError, match="replace an input"):
        write_results(tmp_path, SUMMARY, {"beats.csv": "second"}, [tmp_path / "beats.csv"])
    assert [(tmp_path / name).read_text() for name in ("mine.csv", "beats.csv")] == [
        "precious",
        "first",
    ]


def test_a_rerun_drops_a_stale_report_and_keeps_a_model(tmp_path):
    write_results(tmp_path, SUMMARY, {"report.html": "old", "model": {"a": "1"}})
    write_results(tmp_path, SUMMARY, {"t.csv": "x"})
    assert {path.name for path in tmp_path.iterdir()} == {"summary.json", "model", "t.csv"}
    (tmp_path / "model/notes.txt").write_text("mine")
    write_results(tmp_path, SUMMARY, {"model": {"a": "2"}})
    assert {p.name: p.read_text() for p in (tmp_path / "model").iterdir()} == {
        "a": "2",
        "notes.txt": "mine",
    }


def test_a_rerun_keeps_a_table_or_report_that_the_user_edited(tmp_path, caplog):
    write_results(tmp_path, SUMMARY, {"a.csv": "1", "b.csv": "1", "report.html": "1"})
    (tmp_path / "report.html").write_text("annotated")
    write_results(tmp_path, SUMMARY, {"a.csv": "2"})
    for edit in ("first edit", "second edit"):
        (tmp_path / "a.csv").write_text(edit)
        write_results(tmp_path, SUMMARY, {"a.csv": "3", "b.csv": "3"})
    assert {p.name: p.read_text() for p in tmp_path.iterdir() if p.suffix != ".json"} == {
        "a.csv": "3",
        "a.edited-1.csv": "first edit",
        "a.edited-2.csv": "second edit",
        "b.csv": "3",
        "report.edited-1.html": "annotated",
    }
    assert "a.edited-2.csv" in caplog.text


def test_a_full_disk_leaves_earlier_results_whole(tmp_path, monkeypatch):
    write_results(tmp_path, SUMMARY, {"a.csv": "1", "b.csv": "2"})
    before, room = contents(tmp_path), iter([True, True, False])

    def fsync(_):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space"):
        write_results(tmp_path, SUMMARY | {"new": 1}, {"a.csv": "3", "b.csv": "4"})
    assert contents(tmp_path) == before and len(list(tmp_path.iterdir())) == 3


def test_a_kill_in_mid_write_leaves_earlier_results_whole(tmp_path):
    write_results(tmp_path, SUMMARY, {"a.csv": "1", "b.csv": "2"})
    before = contents(tmp_path)
    script = """
import os, pathlib, sys
from physiostat.io.outputs import write_results
calls = iter([1, 1])
os.fsync = lambda _: next(calls, None) or os._exit(9)
write_results(pathlib.Path(sys.argv[1]), {"physiostat": "1"}, {"a.csv": "3", "b.csv": "4"})
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert contents(tmp_path) == before


@pytest.fixture
def saved(tmp_path):
    model = SavedModel("toy", 2, {"k": 0.1}, {"b": np.arange(3.0)}, simulated=True)
    write_results(tmp_path, SUMMARY, {"model": model.files()})
    return tmp_path / "model"


def test_a_model_opens_as_it_was_saved(saved):
    model = load_model(saved.parent, "toy", 2)
    assert (model.fields, model.arrays["b"].tolist(), model.simulated) == (
        {"k": 0.1},
        [0, 1, 2],
        True,
    )


def test_a_newer_foreign_or_damaged_model_is_refused(saved):
    with pytest.raises(InputError, match="Upgrade"):
        load_model(saved, "toy", 1)
    with pytest.raises(InputError, match="holds a toy model"):
        load_model(saved, "risk", 2)
    description = json.loads((saved / "model.json").read_text())
    for text in (json.dumps(description | {"fields": {"k": 0.2}}), "{", "[]"):
        (saved / "model.json").write_text(text)
        with pytest.raises(InputError, match="damaged"):
            load_model(saved, "toy", 2)
