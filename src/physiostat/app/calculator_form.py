"""A form for a model's features, and a filled one as a row of a feature matrix."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from htmltools import Tag, TagAttrs, tags

from physiostat.app.typed import typed_number
from physiostat.errors import InputError, check_choice
from physiostat.io.units import factor_and_offset
from physiostat.risk.columns import Feature

# calculator.js sends the whole form at once, so that no answer mixes old and new values.
_UNBOUND: TagAttrs = {"data-shiny-no-bind-input": ""}
_LONGEST_ENTRY = 30


def level_labels(feature: Feature) -> tuple[str, ...]:
    is_flag = feature.levels == ("0", "1")
    return feature.level_labels or (("No (0)", "Yes (1)") if is_flag else feature.levels)


def _units(feature: Feature) -> dict[str, tuple[float, float]]:
    units = feature.column().units or {"": 1.0}
    return {unit: factor_and_offset(conversion) for unit, conversion in units.items()}


def plain_number(value: float, digits: int = 4) -> str:
    return np.format_float_positional(value, precision=digits, fractional=False, trim="-")


def _limits(feature: Feature, unit: str) -> tuple[float, float]:
    """The range in `unit`, as it is shown. What is shown is what is accepted."""
    if not feature.range:
        return -math.inf, math.inf
    factor, offset = _units(feature)[unit]
    low, high = sorted((end - offset) / factor for end in feature.range)
    return min(low, float(plain_number(low))), max(high, float(plain_number(high)))


def _range_text(feature: Feature, unit: str) -> str:
    low, high = _limits(feature, unit)
    return f"{plain_number(low)} to {plain_number(high)} {unit}".strip() if feature.range else ""


def _field(number: int, feature: Feature) -> Tag:
    name = f"value{number}"
    label = tags.label(feature.label, for_=name)
    if feature.levels:
        options = (tags.option(text, value=i) for i, text in enumerate(level_labels(feature)))
        blank = tags.option("Not known", value="")
        return tags.div(
            label, tags.select(_UNBOUND, blank, *options, id=name, name=name, class_="form-select")
        )
    entry = tags.input(
        _UNBOUND,
        id=name,
        name=name,
        type="text",
        # A phone's decimal keypad has no minus sign.
        inputmode="decimal" if feature.range and feature.range[0] >= 0 else "text",
        maxlength=_LONGEST_ENTRY,
        aria_describedby=f"range{number}",
        class_="form-control",
    )
    switch = tags.span(feature.unit, class_="input-group-text") if feature.unit else None
    if len(units := _units(feature)) > 1:
        switch = tags.select(
            _UNBOUND,
            *(tags.option(u, value=u, data_range=_range_text(feature, u)) for u in units),
            name=f"unit{number}",
            aria_label=f"Unit of {feature.label}",
            data_hint=f"range{number}",
            class_="form-select",
        )
    hint = tags.div(_range_text(feature, feature.unit), id=f"range{number}", class_="hint")
    return tags.div(label, tags.div(entry, switch, class_="input-group"), hint)


def form(features: Sequence[Feature]) -> Tag:
    return tags.form(
        tags.div(*(_field(i, feature) for i, feature in enumerate(features)), class_="fields"),
        tags.div(
            # Shiny would take over a button marked type="submit"; an unmarked one submits too.
            tags.button("Calculate", class_="btn btn-primary"),
            tags.button("Clear", type="reset", class_="btn btn-outline-secondary"),
            class_="actions",
        ),
        id="patient-form",
        autocomplete="off",
    )


def _number(feature: Feature, text: str, unit: str) -> float:
    check_choice(f"The unit of {feature.label}", unit, _units(feature))
    if (typed := typed_number(feature.label, text)) is None:
        return math.nan
    factor, offset = _units(feature)[unit]
    if typed * factor + offset in feature.missing_codes:
        return math.nan
    low, high = _limits(feature, unit)
    if not low <= typed <= high:
        given = f"{typed:g} {unit}".strip()
        raise InputError(
            f"{feature.label} is {given}; it must be from {_range_text(feature, unit)}."
        )
    return typed * factor + offset


def _level(feature: Feature, position: str) -> float:
    if not position:
        return math.nan
    check_choice(feature.label, position, [str(i) for i in range(len(feature.levels))])
    return float(position)


def read_form(features: Sequence[Feature], fields: Mapping[str, str]) -> np.ndarray:
    """A blank is NaN. Anything else that cannot be used is refused, with every fault named."""
    row, faults = np.full(len(features), np.nan), []
    for i, feature in enumerate(features):
        text, unit = str(fields.get(f"value{i}", "")), str(fields.get(f"unit{i}", feature.unit))
        try:
            row[i] = _level(feature, text) if feature.levels else _number(feature, text, unit)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))
    return row
