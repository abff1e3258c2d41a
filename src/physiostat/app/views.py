"""What the live views draw, from a result. `static/views.js` holds their other half."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from physiostat import perfusion
from physiostat.errors import check_range
from physiostat.report.theme import svg

if TYPE_CHECKING:
    from physiostat.perfusion.scenario import WhatIfResult
    from physiostat.rehab.prediction import PredictionResult
    from physiostat.waveforms.ppv_result import PpvResult

Options = Mapping[str, Any]


def _columns(frame: pl.DataFrame) -> dict[str, list[Any]]:
    return frame.with_columns(pl.col(pl.Float64).fill_nan(None).round(4)).to_dict(as_series=False)


def windows(result: "PpvResult", _: Options, index: int | None = None) -> dict[str, Any]:
    """Every window's figures or, with `index`, the drawings of one."""
    if index is None:
        label = pl.concat_str(pl.lit(""), *result.by, separator=" ").str.strip_chars()
        shown = ("start_s", "end_s", "n_beats", "rr_per_min", "status", "^ppv_.*pct$")
        return _columns(result.windows.select(*shown, recording=label))
    figures = [result.plot_trace(index)]
    if result.windows["status"][index] == "ok":
        figures.append(result.plot_window(index))
    return {"drawings": [svg(figure) for figure in figures]}


def replay(result: "PredictionResult", _: Options, index: int = 0) -> dict[str, Any]:
    """The names of all sessions, and the breaths of one."""
    names = result.sessions.select("patient", "session").rows()
    check_range("session", index, 0, len(names) - 1)
    patient, session = names[index]
    breaths = result.breaths.filter(patient=patient, session=session, status="ok").sort("time_s")
    minutes = (pl.col("time_s") - pl.col("time_s").min()) / 60
    return {
        "sessions": [name if name.startswith(who) else f"{who}, {name}" for who, name in names],
        "cuts": list(result.rule.cuts),
        "stop_at": result.rule.stop_at,
        **_columns(breaths.select("^vo2_.*$", "^p_.*$", "intensity", "stop", minutes=minutes)),
    }


def response(result: "WhatIfResult", options: Options, **settings: float) -> dict[str, Any]:
    """The course after a step to `settings`; with none, to those of the report."""
    model = result.model
    names = list(model.typical_settings)
    body = {name: options.get(name) for name in ("age_y", "weight_kg")}
    settings = settings or result.response.select(names).row(-1, named=True)
    course = perfusion.respond(model, **settings, **body)
    low, _, high = model.usual_oer
    return {
        "course": _columns(course),
        "ranges": dict(zip(names, model.ranges.tolist(), strict=True)),
        "unusual_extraction": not course["oer"].is_between(low, high).all(),
    }


VIEWS: dict[str, Callable[..., dict[str, Any]]] = {
    view.__name__: view for view in (windows, replay, response)
}
