"""Every analysis gives the same findings from a file as people save it as from a clean one."""

import gzip
import re
from functools import cache, partial

import numpy as np
import polars as pl
import pytest

from physiostat import fluids, gam, perfusion, rehab, risk, waveforms
from physiostat.errors import InputError

RISK = {"config": "propofol", "algorithms": ["logistic"], "trials": 1, "folds": 2, "jobs": 1}


@cache
def recording():
    return waveforms.simulate(duration_s=30, rate_hz=100).data


@cache
def study():
    return fluids.simulate_ventilator(patients=16).wide


@cache
def breaths():
    return rehab.simulate(patients=4, sessions=5, breaths=750).data


@cache
def pump():
    return perfusion.simulate(14, minutes=70).data


@cache
def cohort():
    return risk.simulate(400, 2).data


def kidney():
    hours = np.tile(np.arange(0.0, 49, 6), 2)
    creatinine = 0.6 + hours * np.repeat([0.0, 0.02], 9)
    return pl.DataFrame(
        {
            "operation": np.repeat(["01", "02"], 9),
            "time_h": hours,
            "creatinine_mg_dl": creatinine,
            "urine_ml": 400.0,
            "weight_kg": 20.0,
            "age_y": 6.0,
            "height_cm": 115.0,
        }
    )


rehab_model = cache(lambda: rehab.fit(breaths()).model)
risk_model = cache(lambda: risk.develop(cohort(), **RISK).model)
ANALYSES = {
    "ppv": (recording, waveforms.ppv),
    "cvp": (recording, partial(waveforms.cvp, adaptive=False)),
    "gam": (recording, lambda path: gam.fit(path, "cvp_mmHg", [gam.Cubic("time_s")])),
    "fluids challenge": (lambda: fluids.simulate(patients=40).data, fluids.challenge),
    "fluids predict": (lambda: study().filter(vt_ml_per_kg=10, rr_per_min=10), fluids.predict),
    "fluids agree": (study, partial(fluids.agree, resamples=1000)),
    "fluids ventilator": (study, partial(fluids.ventilator, draws=1000)),
    "rehab fit": (breaths, rehab.fit),
    "rehab validate": (breaths, partial(rehab.validate, jobs=1)),
    "rehab predict": (breaths, lambda path: rehab.predict(rehab_model(), path)),
    "perfusion fit": (pump, partial(perfusion.fit, lags=2, max_lags=3, folds=2, repeats=2)),
    "perfusion review": (pump, perfusion.review),
    "perfusion kdigo": (kidney, perfusion.kdigo),
    "risk develop": (cohort, partial(risk.develop, **RISK)),
    "risk predict": (cohort, lambda path: risk.predict(risk_model(), path)),
}
SLOW = {"fluids ventilator", "rehab validate", "risk develop", "cvp"}
OTHER_UNITS = {
    "abp_mmHg": ("ABP (kPa)", 7.500617),
    "vt_l": ("VT [mL]", 1e-3),
    "vo2_ml_min": ("VO2 L/min", 1e3),
    "hb_g_dl": ("Hb (g/L)", 0.1),
    "creatinine_mg_dl": ("Creatinine (µmol/L)", 1 / 88.4),
}


def in_other_units(frame):
    units = {name: unit for name, unit in OTHER_UNITS.items() if name in frame}
    scaled = frame.with_columns(pl.col(name) / factor for name, (_, factor) in units.items())
    return scaled.rename({name: header for name, (header, _) in units.items()})


def with_clock_times(frame):
    name, seconds = ("time_s", 1) if "time_s" in frame else ("time_min", 60)
    nanoseconds = (pl.col(name) * seconds * 1e6).round().cast(pl.Int64) * 1000
    return frame.with_columns(nanoseconds.cast(pl.Time).dt.to_string("%H:%M:%S%.f"))


def titled(text):
    lines = text.splitlines()
    return "\n".join(["Export from Århus", "", *lines[:4], "", *lines[4:], "", ""])


def danish(frame):
    return frame.write_csv(separator=";", decimal_comma=True)


def shouting(frame):
    return frame.rename(lambda name: f" {name.upper()} ")


FORMS = {
    "semicolons, decimal commas": lambda f: danish(f).encode(),
    "tabs, UTF-16, CRLF": lambda f: f.write_csv(separator="\t", line_terminator="\r\n").encode(
        "utf-16"
    ),
    "quoted, with a byte-order mark": lambda f: f.write_csv(quote_style="always").encode(
        "utf-8-sig"
    ),
    "capitals and spaces": lambda f: shouting(f).write_csv().encode(),
    "title and empty rows": lambda f: titled(f.write_csv()).encode(),
    "other units": lambda f: in_other_units(f).write_csv().encode(),
    "clock times": lambda f: with_clock_times(f).write_csv().encode(),
    "gzip": lambda f: gzip.compress(f.write_csv(null_value="NA").encode()),
    "parquet": lambda f: f.write_parquet,
    "xlsx": lambda f: f.write_excel,
    "several at once": lambda f: titled(danish(shouting(f))).encode("cp1252"),
}
ONLY_FOR = {
    "other units": ("ppv", "rehab", "perfusion"),
    "clock times": ("ppv", "cvp", "rehab", "perfusion fit", "perfusion review"),
}
CASES = [
    (analysis, form)
    for analysis in ANALYSES
    for form in FORMS
    if analysis.startswith(ONLY_FOR.get(form, ""))
    and (analysis not in SLOW or form in ("xlsx", "several at once"))
]


def numbers(value):
    if isinstance(value, dict | list):
        return [
            n
            for item in (value.values() if isinstance(value, dict) else value)
            for n in numbers(item)
        ]
    return [value] if isinstance(value, int | float) else []


@cache
def table(analysis):
    return ANALYSES[analysis][0]().with_columns(pl.col(pl.Float64).round(4))


@cache
def clean(analysis, folder):
    table(analysis).write_csv(folder / "clean.csv")
    return numbers(ANALYSES[analysis][1](folder / "clean.csv").summary())


@pytest.mark.parametrize("analysis, form", CASES)
def test_the_findings_do_not_depend_on_how_the_file_was_saved(
    analysis, form, tmp_path, tmp_path_factory
):
    path = tmp_path / ("saved.xlsx" if form == "xlsx" else "saved.txt")
    content = FORMS[form](table(analysis))
    if callable(content):
        content(path)
    else:
        path.write_bytes(content)
    found = numbers(ANALYSES[analysis][1](path).summary())
    assert len(found) > 2
    assert found == pytest.approx(
        clean(analysis, tmp_path_factory.getbasetemp()), rel=1e-3, abs=1e-4
    )


def constant(frame, which):
    measured = [name for name in frame.columns if frame[name].dtype.is_float()]
    return frame.with_columns(pl.col(measured[which]).drop_nulls().first())


def unsorted(frame):
    """Sessions and operations keep their order, which says which came first."""
    series = [name for name in ("session", "operation") if name in frame]
    kept = [pl.struct(series).rle_id()] if series else []
    return frame.sort(*kept, pl.int_range(pl.len()).shuffle(1))


def first_subject(frame):
    subject = frame.columns[0]
    return frame.filter(pl.col(subject) == frame[subject][0])


def with_markup(frame):
    labels = [c for c in ("patient", "session", "operation", "site", "patient_id") if c in frame]
    return frame.with_columns((MARKUP + pl.col(name).cast(str)).alias(name) for name in labels)


MARKUP = "=1+<img src=x>$^$"
SPOILERS = {
    "shuffled": lambda f: unsorted(f).write_csv(),
    "every row twice": lambda f: pl.concat([f, f]).write_csv(),
    "first number constant": lambda f: constant(f, 0).write_csv(),
    "second number constant": lambda f: constant(f, 1).write_csv(),
    "last number constant": lambda f: constant(f, -1).write_csv(),
    "one subject": lambda f: first_subject(f).write_csv(),
    "three rows": lambda f: f.head(3).write_csv(),
    "cut short": lambda f: f.write_csv()[:-37],
    "header only": lambda f: f.head(0).write_csv(),
    "markup in labels": lambda f: with_markup(f).write_csv(),
}
TIME_SERIES = ("ppv", "cvp", "rehab", "perfusion")


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("analysis", sorted(set(ANALYSES) - {"fluids ventilator"}))
def test_a_hard_file_gets_a_result_or_a_message(analysis, spoiler, tmp_path, tmp_path_factory):
    path = tmp_path / "hard.csv"
    path.write_text(SPOILERS[spoiler](table(analysis)), encoding="utf-8")
    try:
        result = ANALYSES[analysis][1](path)
    except InputError as error:
        assert spoiler != "markup in labels" and len(str(error)) > 20
        return
    out = result.save(tmp_path / "out", report=spoiler in ("markup in labels", "one subject"))
    for written in out.glob("*.*"):
        text = written.read_text(encoding="utf-8")
        assert "<img src=x>" not in text or written.suffix != ".html"
        assert not re.search(r'(^|,)"?=1\+', text, re.MULTILINE) or written.suffix != ".csv"
    if spoiler == "shuffled" and analysis.startswith(TIME_SERIES):
        expected = clean(analysis, tmp_path_factory.getbasetemp())
        assert numbers(result.summary()) == pytest.approx(expected, rel=1e-6)
