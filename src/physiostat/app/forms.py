"""The steps of any task: its files, its columns and its options."""

from collections.abc import Iterable, Mapping
from urllib.parse import quote

from htmltools import Tag, TagAttrs, TagChild, tags

from physiostat.app.inputs import Found, Held, Inputs
from physiostat.app.layout import panel, problem
from physiostat.app.tasks import Form, Option, Slot, Task
from physiostat.io.columns import Column

_MOST_NAMED = 6
# The page sends the form whole, so Shiny is to leave its controls alone.
_UNBOUND: TagAttrs = {"data-shiny-no-bind-input": True}
_MODEL_HINT = "The download of a fit (.zip), or a model's model.json and arrays.npz."
# Columns whose own names would not do as labels.
_LABELS = {
    "abp_mmHg": "Arterial pressure",
    "age_y": "Age",
    "bsa_m2": "Body surface area",
    "ci_l_min_m2": "Flow index",
    "co2": "Capnogram",
    "creatinine_mg_dl": "Creatinine",
    "cvp_mmHg": "Venous pressure",
    "ecg": "ECG",
    "flow": "Airway flow",
    "flow_l_min": "Pump flow",
    "gppaq": "Activity (GPPAQ)",
    "hb_g_dl": "Haemoglobin",
    "hct_pct": "Haematocrit",
    "height_cm": "Height",
    "paw": "Airway pressure",
    "petco2_mmHg": "End-tidal CO2",
    "pp_mmHg": "Pulse pressure",
    "ppv_pct": "PPV",
    "resp": "Respiratory impedance",
    "resp_pos": "Position in the breath",
    "rr0_s": "Last beat interval",
    "rr1_s": "Beat interval before that",
    "rr_per_min": "Respiratory rate",
    "sao2_pct": "SaO2",
    "sofa": "SOFA score",
    "spo2_pct": "SpO2",
    "sv_baseline": "Stroke volume, baseline",
    "sv_baseline2": "Second baseline",
    "sv_full": "After all the fluid",
    "sv_mini": "After the mini-challenge",
    "svo2_pct": "SvO2",
    "temp_c": "Temperature",
    "time_h": "Time since surgery",
    "time_min": "Time",
    "time_s": "Time",
    "urine_ml": "Urine",
    "vo2_per_kg": "VO2 per kg",
    "vo2_ml_min": "Oxygen uptake",
    "vt_l": "Tidal volume",
    "vt_ml_per_kg": "Tidal volume per kg",
    "weight_kg": "Weight",
}


def steps(task: Task, inputs: Inputs, form: Form, address: str, has_fitted: bool) -> Tag:
    is_ready = all(slot.keyword in inputs.held for slot in task.slots if slot.required)
    panels = []
    if task.slots:
        example = tags.div(
            _button("Use the example", "example"),
            tags.span("Simulated data, to see how it works.", class_="hint"),
            class_="row-of",
        )
        files = _files(task, inputs, address, has_fitted)
        panels.append(panel("Choose the data", *files, None if is_ready else example))
    if is_ready and inputs.found:
        panels.append(panel("Check columns and units", *_columns(inputs, form)))
    if is_ready:
        fields = [_field(o, inputs.samples, form.get(o.keyword, ())) for o in task.options]
        run = tags.button("Run the analysis", type="submit", class_="btn btn-primary", id="run")
        panels.append(panel("Run", tags.div(*fields, class_="fields"), run))
    return tags.form(
        tags.h1(task.title),
        tags.p(task.question, class_="lead"),
        tags.fieldset(*panels, id="controls"),
        data_task=task.key,
        tabindex="-1",
        aria_label=task.title,
    )


def _button(label: str, action: str, **attributes: str) -> Tag:
    return tags.button(label, {"class": "btn quiet", **attributes}, type="button", data_do=action)


def _files(task: Task, inputs: Inputs, address: str, has_fitted: bool) -> list[TagChild]:
    def slots(required: bool) -> list[Tag]:
        chosen = (slot for slot in task.slots if slot.required == required)
        return [_slot(slot, inputs.held.get(slot.keyword), address, has_fitted) for slot in chosen]

    in_use = any(slot.keyword in inputs.held for slot in task.slots if not slot.required)
    further = tags.details(tags.summary("Further files (optional)"), *slots(False), open=in_use)
    return [
        *slots(True),
        further if slots(False) else None,
        problem(inputs.problem) if inputs.problem else None,
    ]


def _slot(slot: Slot, held: Held | None, address: str, has_fitted: bool) -> Tag:
    hint = _MODEL_HINT if slot.kind == "model" else slot.hint or "CSV, Excel or Parquet."
    picker = tags.input(
        _UNBOUND, type="file", multiple=True, aria_label=slot.label, class_="visually-hidden"
    )
    offers_fit = has_fitted and slot.kind == "model" and not held
    return tags.div(
        tags.div(
            tags.strong(slot.label),
            _listing(held, address)
            if held
            else tags.div(f"{hint} Drop here, or choose.", class_="hint"),
        ),
        tags.div(
            _button("Use the model that you fitted", "fitted") if offers_fit else None,
            tags.label("Replace…" if held else "Choose…", picker, class_="btn quiet"),
            _button("Remove", "remove", aria_label=f"Remove: {slot.label}") if held else None,
            class_="row-of",
        ),
        class_="slot filled" if held else "slot",
        data_slot=slot.keyword,
    )


def _listing(held: Held, address: str) -> Tag:
    names: TagChild = ", ".join(held.names[:_MOST_NAMED])
    if held.files_inside:
        names = f"{held.files_inside:,} file(s)"
    if held.origin and held.names[0].endswith(".csv"):
        names = tags.a(names, href=f"{address}/files/{quote(held.names[0])}", download=True)
    more = len(held.names) - _MOST_NAMED
    return tags.div(
        names, f" and {more} more" if more > 0 else None, held.origin and f" ({held.origin})"
    )


def _select(name: str, choices: Mapping[str, str], chosen: Iterable[str], **attributes: str) -> Tag:
    """The first choice is the blank one, which leaves the matter to physiostat."""
    options = (tags.option(text, value=v, selected=v in chosen) for v, text in choices.items())
    return tags.select(_UNBOUND, {"class": "form-select", **attributes}, *options, name=name)


def _columns(inputs: Inputs, form: Form) -> list[TagChild]:
    main = [
        found
        for found in inputs.found
        if found.candidates or found.in_title or found.column.required
    ]
    rest = [found for found in inputs.found if found not in main]
    heads = map(tags.span, ("Quantity", "Column in your file", "Unit", "First values"))
    more = tags.details(
        tags.summary(f"Not found in the file ({len(rest)})"),
        *(_column(found, inputs.samples, form) for found in rest),
        open=len(main) < 2,
    )
    return [
        tags.div(*heads, class_="column heads", aria_hidden="true"),
        *(_column(found, inputs.samples, form) for found in main),
        more if rest else None,
    ]


def _automatic_unit(column: Column, written: str) -> str:
    if written:
        return column.known_unit(written) or written
    if column.kind == "time":
        return f"{column.unit}, or clock times"
    return "From the values" if column.unlabelled else f"{column.unit} (assumed)"


def _column(found: Found, samples: Mapping[str, str], form: Form) -> Tag:
    column, headers = found.column, list(found.candidates)
    label = _LABELS.get(column.name, column.name.replace("_", " ").capitalize())
    automatic = " or ".join(headers) or ("Choose a column…" if column.required else "None")
    automatic = f"Title cell: {found.in_title}" if found.in_title else automatic
    offered = {"": automatic} | {header: header for header in samples if [header] != headers}
    name, unit_name = f"header:{column.name}", f"unit:{column.name}"
    header = _select(name, offered, form.get(name, ()), aria_label=f"{label}: column")
    for option, value in zip(header.children, offered, strict=True):
        assert isinstance(option, Tag)
        option.attrs["data-sample"] = samples.get(value or "".join(headers[:1]), "")
    unit = None
    if column.units and not found.in_title:
        written = found.candidates[headers[0]] if len(headers) == 1 else ""
        units = {"": _automatic_unit(column, written)} | {
            unit: f"Read as {unit}" for unit in column.units
        }
        unit = _select(unit_name, units, form.get(unit_name, ()), aria_label=f"{label}: unit")
    return tags.div(
        tags.span(label),
        header,
        unit or tags.span(),
        tags.span(class_="hint sample"),
        class_="column" if headers or found.in_title or not column.required else "column absent",
    )


def _field(option: Option, headers: Iterable[str], given: Iterable[str]) -> TagChild:
    name, kind = option.keyword, option.kind
    default = f"{option.default:g}" if not isinstance(option.default, str) else option.default
    choices = option.choices or {header: header for header in headers}

    def tick(value: str, label: str) -> Tag:
        box = tags.input(_UNBOUND, type="checkbox", name=name, value=value, checked=value in given)
        return tags.label(box, label, class_="tick")

    if kind in ("on", "off"):
        return tick("yes", option.label)
    if kind in ("choices", "headers"):
        note = tags.span(f"(if none is ticked: {default})", class_="hint") if default else None
        boxes = tags.div(*(tick(*choice) for choice in choices.items()), class_="ticks")
        ticked = any(value in given for value in choices)
        return tags.details(tags.summary(option.label, note), boxes, open=ticked, class_="wide")
    if kind in ("choice", "header"):
        control = _select(name, {"": default or "–", **choices}, given)
    else:
        control = tags.input(
            _UNBOUND,
            name=name,
            type="text",
            value="".join(given),
            placeholder=default,
            required=option.required,
            autocomplete="off",
            class_="form-control",
        )
    return tags.label(tags.span(option.label), control, class_="field")
