"""Put a visitor's files in place, and see what they hold. Runs in the visitor's worker.

The working folder is laid out as the command expects it: inputs by their own names, a model in
`model`, and the files of a `folder` slot in the folder that it names.
"""

import filecmp
import shutil
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from physiostat.app.tasks import MODEL, SOURCE, Form, Slot, Task
from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.headers import likeliest_layout, matches_among, preamble_value
from physiostat.io.limits import check_limit
from physiostat.io.monitors import is_monitor_file, open_monitor_file, segment_headers
from physiostat.io.outputs import replace_file
from physiostat.io.sources import open_grids

_MODEL_FILES = ("model.json", "arrays.npz")
_MAX_MODEL_BYTES = 500_000_000
_SAMPLE_ROWS = 3


@dataclass(frozen=True)
class Held:
    """A slot's content. `paths` are what the command names; `names` may add WFDB's signal files.

    origin: where it came from, if the visitor did not upload it.
    """

    names: Sequence[str]
    paths: Sequence[str]
    origin: str = ""
    files_inside: int = 0


@dataclass(frozen=True)
class Found:
    """A declared column, and the headers that could be it, each with its written unit.

    in_title: the value that the file's title cells give instead.
    """

    column: Column
    candidates: Mapping[str, str]
    in_title: str = ""


@dataclass(frozen=True)
class Inputs:
    """`samples` has the source's headers, each with its first cells. `problem` is why not."""

    held: Mapping[str, Held] = field(default_factory=dict)
    samples: Mapping[str, str] = field(default_factory=dict)
    found: Sequence[Found] = ()
    problem: str = ""

    def column_choices(self, form: Form) -> dict[str, str]:
        """What the visitor changed, as `--column` takes it."""
        choices = {}
        for found in self.found:
            name = found.column.name
            header, unit = ("".join(form.get(f"{part}:{name}", ())) for part in ("header", "unit"))
            if unit and not header:
                if len(found.candidates) != 1:
                    raise InputError(f"{name} has a unit, {unit}, but no column. Choose one.")
                (header,) = found.candidates
            if header:
                choices[name] = f"{header}:{unit}" if unit else header
        return choices


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear() -> Inputs:
    for path in Path().iterdir():
        remove(path)
    return Inputs()


def take_example(task: Task, inputs: Inputs) -> Inputs:
    """Fill the slots that are empty."""
    contents, held = task.example() if task.example else {}, dict(inputs.held)
    for slot in task.slots:
        if slot.keyword in contents and slot.keyword not in held:
            name = MODEL if slot.kind == "model" else slot.folder or "simulated-example.csv"
            replace_file(Path(name), contents[slot.keyword])
            held[slot.keyword] = Held([name], [name], "simulated example")
    return _described(task, held)


def take_model(task: Task, inputs: Inputs, model: Path) -> Inputs:
    remove(Path(MODEL))
    shutil.copytree(model, MODEL)
    return _described(task, {**inputs.held, MODEL: Held([MODEL], [MODEL], "fitted in this visit")})


def take_uploads(task: Task, inputs: Inputs, slot: Slot, uploads: Sequence[Path]) -> Inputs:
    """Move `uploads` into the slot, in place of what it held. No uploads empty it."""
    held = {keyword: files for keyword, files in inputs.held.items() if keyword != slot.keyword}
    in_use = {name for files in held.values() for name in files.names}
    for name in {*inputs.held.get(slot.keyword, Held((), ())).names} - in_use:
        remove(Path(name))
    try:
        if uploads:
            held[slot.keyword] = _placed(slot, uploads, task.out)
    except InputError as error:
        return replace(_described(task, held), problem=str(error))
    return _described(task, held)


def _placed(slot: Slot, uploads: Sequence[Path], out: str) -> Held:
    if slot.kind == "model":
        replace_file(Path(MODEL), _model_files(uploads))
        return Held([MODEL], [MODEL], f"from {uploads[0].name}")
    if slot.kind == "folder":
        Path(slot.folder).mkdir()
        for path in uploads:
            path.replace(Path(slot.folder, path.name))
        return Held([slot.folder], [slot.folder], files_inside=len(uploads))
    sources = _without_companions(uploads)
    if slot.kind == "file" and len(sources) > 1:
        raise InputError(f"This takes one file, and {len(sources)} were chosen.")
    for path in uploads:
        taken = Path(path.name).exists() and not filecmp.cmp(path, path.name, shallow=False)
        if taken or path.name.lower() in (MODEL, out):
            raise InputError(f"The name {path.name} is already in use here. Rename the file.")
    for path in uploads:
        path.replace(path.name)
    return Held([path.name for path in uploads], [path.name for path in sources])


def _without_companions(paths: Sequence[Path]) -> list[Path]:
    """A WFDB record is named by its main header alone."""
    headers = [path for path in paths if path.suffix == ".hea"]
    segments = {segment for header in headers for segment in segment_headers(header)}
    return [header for header in headers if header not in segments] or list(paths)


def _model_files(uploads: Sequence[Path]) -> dict[str, bytes]:
    """From the files themselves, or from a fit's download."""
    files = {path.name: path.read_bytes() for path in uploads if path.name in _MODEL_FILES}
    if not files and zipfile.is_zipfile(uploads[0]):
        try:
            with zipfile.ZipFile(uploads[0]) as archive:
                members = [m for m in archive.infolist() if Path(m.filename).name in _MODEL_FILES]
                if len(members) == len(_MODEL_FILES):
                    size = sum(member.file_size for member in members)
                    check_limit("bytes in a model", size, _MAX_MODEL_BYTES)
                    files = {Path(m.filename).name: archive.read(m) for m in members}
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise InputError(f"{uploads[0].name} is damaged or locked.") from error
    if len(files) != len(_MODEL_FILES):
        raise InputError(
            f"{uploads[0].name} is not one saved model. Choose the download of a fit, or a "
            f"model's {' and '.join(_MODEL_FILES)} together."
        )
    return files


def _described(task: Task, held: Mapping[str, Held]) -> Inputs:
    if SOURCE not in held:
        return Inputs(held)
    path = Path(held[SOURCE].paths[0])
    if path.is_dir():
        path = _without_companions(sorted(path.iterdir()))[0]
    try:
        if not callable(task.columns):
            declared = task.columns
        else:
            declared = task.columns(MODEL) if MODEL in held else ()
    except InputError as error:
        return Inputs(held, problem=str(error))
    try:
        return Inputs(held, *(_channels if is_monitor_file(path) else _headers)(path, declared))
    except InputError as error:
        return Inputs(held, problem=f"{path.name}: {error}")


def _short(cell: str) -> str:
    """Long enough for a date with its time."""
    return cell if len(cell) < 20 else f"{cell[:16]}…"


def _headers(path: Path, declared: Sequence[Column]) -> tuple[dict[str, str], list[Found]]:
    layout = likeliest_layout(open_grids(path), declared, {})
    rows = layout.grid.head[layout.first_row :][:_SAMPLE_ROWS]
    samples = {
        header: " · ".join(_short(cell) for row in rows for cell in row[position : position + 1])
        for position, header in enumerate(layout.headers)
        if header
    }
    found = []
    for column in declared:
        candidates = {m.header: m.unit for m in layout.matches if m.column is column}
        titled = column.in_preamble and not candidates and preamble_value(layout, column)
        found.append(Found(column, candidates, f"{titled[0]} {titled[1].unit}" if titled else ""))
    return samples, found


def _channels(path: Path, declared: Sequence[Column]) -> tuple[dict[str, str], list[Found]]:
    channels = open_monitor_file(path).channels
    names = [(i, channel.name.rpartition("/")[2]) for i, channel in enumerate(channels)]
    found = []
    # A monitor's file has its own clock, and no table of beats.
    for column in declared:
        if column.kind != "time" and (column.any_unit or column.name.startswith(("abp", "cvp"))):
            matched = (channels[m.position] for m in matches_among(column, names, None))
            found.append(Found(column, {channel.name: channel.unit for channel in matched}))
    return dict.fromkeys((channel.name for channel in channels), ""), found
