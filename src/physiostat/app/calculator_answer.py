"""One patient's risk, group and SHAP waterfall.

The waterfall is a table with bars in it, which fits a phone and can be read aloud.
"""

from collections.abc import Iterator

import numpy as np
from htmltools import Tag, TagList, tags

from physiostat.app.calculator_form import level_labels, plain_number
from physiostat.app.layout import caution
from physiostat.errors import InputError
from physiostat.risk.columns import Feature
from physiostat.risk.explanation import Explanation, shap_values
from physiostat.risk.model import RiskModel

_MOST_STEPS = 12
_FAR_SCALES = 5


def _percent(risk: float) -> str:
    return "<0.1%" if risk < 0.0005 else ">99.9%" if risk >= 0.9995 else f"{risk:.1%}"


def _value_text(feature: Feature, value: float) -> str:
    if np.isnan(value):
        return "not known"
    if feature.levels:
        return level_labels(feature)[int(value)]
    return f"{plain_number(value, 5)} {feature.unit}".strip()


def _steps(model: RiskModel, row: np.ndarray, shap: np.ndarray) -> list[tuple[str, str, float]]:
    """Label, value and change in risk, the largest first, with the smallest taken together."""
    steps = [
        (model.features[j].label, _value_text(model.features[j], row[j]), float(shap[j]))
        for j in np.argsort(-np.abs(shap), kind="stable")
    ]
    if len(steps) <= _MOST_STEPS:
        return steps
    rest = steps[_MOST_STEPS - 1 :]
    others = (f"{len(rest)} other features", "", sum(change for _, _, change in rest))
    return [*steps[: _MOST_STEPS - 1], others]


def _waterfall(model: RiskModel, row: np.ndarray, explanation: Explanation) -> Tag:
    steps = _steps(model, row, explanation.values[0])
    path = explanation.base + np.cumsum([0, *(change for _, _, change in steps)])
    low, high = min(0, path.min()), 1.04 * max(path.max(), model.threshold)

    def line(label: str, value: str, start: float, end: float, kind: str) -> Tag:
        left, right, mark = (np.array([*sorted([start, end]), model.threshold]) - low) / (
            high - low
        )
        is_total = kind == "total"
        change = f"{100 * (end - start):+.1f}".replace("-", "−")
        text = _percent(end) if is_total else "0.0" if change[1:] == "0.0" else change
        return tags.tr(
            tags.th(label, " ", tags.span(value, class_="hint"), scope="row"),
            tags.td(
                tags.span(class_="threshold", style=f"left:{mark:.2%}"),
                tags.span(class_="bar", style=f"left:{left:.2%};width:{right - left:.2%}"),
                class_="track",
            ),
            tags.td(tags.data(text, value=repr(float(end - start))), class_="change"),
            class_=kind,
        )

    return tags.table(
        tags.caption(
            "From the mean risk of synthetic reference patients, each feature adds or takes away "
            "percentage points (its SHAP value). These describe the model, not what a treatment "
            "would change. The dashed line is where the high-risk group starts."
        ),
        tags.tbody(
            line("Reference patients", "", 0, path[0], "total"),
            *(
                line(label, value, start, start + change, "raises" if change > 0 else "lowers")
                for (label, value, change), start in zip(steps, path, strict=False)
            ),
            line("This patient", "", 0, explanation.risk[0], "total"),
        ),
        class_="waterfall",
    )


def _cautions(model: RiskModel, row: np.ndarray) -> Iterator[str]:
    if blank := int(np.isnan(row).sum()):
        yield (
            f"Not known: {blank} of {len(row)} values. The model allows for blanks, "
            "but the risk is less certain."
        )
    coding = model.pipeline.preparation.coding
    columns = zip(coding.source, coding.level, *coding.limits, coding(row[None])[0], strict=True)
    for j, level, low, high, scaled in columns:
        feature = model.features[j]
        if np.isnan(level) and (row[j] < low or row[j] > high):
            yield (
                f"{feature.label} is {_value_text(feature, row[j])}, beyond nearly all that the "
                f"model has seen. It counts as {_value_text(feature, row[j].clip(low, high))}."
            )
        elif np.isinf(high) and abs(scaled) > _FAR_SCALES:
            yield (
                f"{feature.label} is {_value_text(feature, row[j])}, far from what the model has "
                "seen, so the risk is an extrapolation. Check the value and its unit."
            )
    for feature, value, known in zip(model.features, row, coding.known, strict=True):
        if feature.levels and not np.isnan(value) and not known[int(value)]:
            yield (
                f"{feature.label} is {_value_text(feature, value)}, which the model has seen too "
                "seldom. It counts as not known."
            )


def answer(model: RiskModel, row: np.ndarray) -> TagList:
    if model.background is None:
        raise InputError("The model has no private background. Make it with `risk develop`.")
    explanation = shap_values(model, row, model.background.rows)
    risk = float(explanation.risk[0])
    group = "High" if risk >= model.threshold else "Low"
    return TagList(
        tags.p(
            tags.data(_percent(risk), value=repr(risk), id="risk"),
            " ",
            tags.span(f"{group} risk", id="group", class_=group.lower()),
            class_="verdict",
        ),
        tags.p(f"The high-risk group starts at {100 * model.threshold:.3g}%.", class_="hint"),
        *map(caution, _cautions(model, row)),
        tags.h3("What moves this risk"),
        _waterfall(model, row, explanation),
    )
