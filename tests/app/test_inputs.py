import zipfile
from pathlib import Path

import numpy as np
import pytest
import wfdb

from physiostat import fluids, perfusion
from physiostat.app import inputs
from physiostat.app.catalogue import TASKS
from physiostat.app.tasks import make_call
from physiostat.errors import InputError

TABLE = "Export 12\nTid;ART (kPa);AWP\n0;12,1;5\n0,01;12,4;6\n0,02;12,9;7\n"


@pytest.fixture
def take(tmp_path, monkeypatch):
    """Upload `files`, and whatever else is in `tmp_path / "in"`, to a task's slot."""
    for name in ("in", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def upload(key, files, slot="source", before=None):
        for name, text in files.items():
            (tmp_path / "in" / name).write_text(text)
        uploads, task = sorted((tmp_path / "in").iterdir()), TASKS[key]
        return inputs.take_uploads(task, before or inputs.Inputs(), task.slot(slot), uploads)

    return upload


def candidates(taken):
    return {found.column.name: found.candidates for found in taken.found if found.candidates}


def test_a_table_shows_its_headers_units_and_first_values(take):
    taken = take("ppv", {"a.csv": TABLE})
    assert candidates(taken) == {
        "time_s": {"Tid": ""},
        "abp_mmHg": {"ART (kPa)": "kPa"},
        "paw": {"AWP": ""},
    }
    assert taken.samples["ART (kPa)"] == "12,1 · 12,4 · 12,9"


def test_a_value_among_the_title_cells_is_shown(take):
    taken = take("rehab-fit", {"a.csv": "Weight:,71,kg\n\nt,VO2,VT,Rf,PetCO2\n1,300,0.5,14,38\n"})
    assert {f.column.name: f.in_title for f in taken.found if f.in_title} == {"weight_kg": "71 kg"}


def test_only_what_the_visitor_changed_becomes_a_choice(take):
    taken = take("ppv", {"a.csv": TABLE})
    form = {"header:abp_mmHg": [""], "unit:time_s": ["ms"], "header:co2": ["AWP"]}
    assert taken.column_choices(form) == {"time_s": "Tid:ms", "co2": "AWP"}
    with pytest.raises(InputError, match="pp_mmHg has a unit, kPa, but no column"):
        taken.column_choices({"unit:pp_mmHg": ["kPa"]})


def test_a_wfdb_record_is_named_by_its_header_and_offers_its_channels(take, tmp_path):
    samples = 80 + np.random.default_rng(0).normal(size=(500, 2))
    channels = {"units": ["mmHg", "mV"], "sig_name": ["ABP", "II"]}
    wfdb.wrsamp("r", 125, p_signal=samples, fmt=["16"] * 2, write_dir=tmp_path / "in", **channels)
    taken = take("ppv", {})
    assert taken.held["source"] == inputs.Held(["r.dat", "r.hea"], ["r.hea"])
    assert candidates(taken) == {"abp_mmHg": {"ABP": "mmHg"}}
    assert list(taken.samples) == ["ABP", "II"]


def test_a_new_file_replaces_the_old_on_disk(take):
    take("ppv", {"b.csv": TABLE}, before=take("ppv", {"a.csv": TABLE}))
    assert [path.name for path in Path().iterdir()] == ["b.csv"]


def test_another_slot_cannot_overwrite_a_file_of_the_same_name(take):
    taken = take("ppv", {"a.csv": "time_s\n1\n"}, "resp", take("ppv", {"a.csv": TABLE}))
    assert "already in use" in taken.problem
    assert list(taken.held) == ["source"]
    assert Path("a.csv").read_text() == TABLE


@pytest.mark.parametrize(
    ("key", "slot", "files", "message"),
    [
        ("ppv", "source", {"a.csv": TABLE, "b.csv": TABLE}, "takes one file"),
        ("ppv", "source", {"a.csv": ""}, "a.csv: the file is empty"),
        ("ppv", "source", {"a.edf": "cut"}, "a.edf: the file is damaged"),
        ("perfusion-whatif", "model", {"a.csv": TABLE}, "not one saved model"),
    ],
)
def test_unusable_files_are_named(take, key, slot, files, message):
    assert message in take(key, files, slot).problem


def test_only_the_model_is_taken_from_a_download(take, tmp_path):
    with zipfile.ZipFile(tmp_path / "in" / "fit.zip", "w") as archive:
        archive.writestr("../stray.csv", "x")
        for name, content in perfusion.example_model().saved().files().items():
            archive.writestr(f"results/model/{name}", content)
    assert not take("perfusion-whatif", {}, "model").problem
    assert perfusion.open_model("model").sigma == perfusion.example_model().sigma
    assert not list(tmp_path.rglob("stray.csv"))


def test_a_file_named_like_an_option_stays_a_file():
    call = make_call(TASKS["ppv"], {"source": ["-a.csv"]}, {}, {})
    assert call.words[2] == call.arguments[0] == "./-a.csv"


def test_a_header_with_a_comma_can_be_ticked():
    rng = np.random.default_rng(0)
    table = {"responder": np.arange(40) % 2, "SVV, %": rng.normal(12, 3, 40)}
    call = make_call(TASKS["fluids-predict"], {"source": ["a.csv"]}, {}, {"predictors": ["SVV, %"]})
    assert "SVV" in str(fluids.predict(table, **call.keywords))


@pytest.mark.parametrize(
    ("typed", "message"),
    [("1,200", "a decimal comma or a thousands"), ("x", "be a number"), ("2,5", "a whole number")],
)
def test_an_unusable_number_is_refused_by_its_label(typed, message):
    with pytest.raises(InputError, match=f"Minutes of history is '{typed}'.* {message}"):
        make_call(TASKS["perfusion-fit"], {"source": ["a.csv"]}, {}, {"lags": [typed]})
