"""Run a task, and keep its result for the live view. Runs in the visitor's worker."""

import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from physiostat.app.inputs import Inputs, remove
from physiostat.app.tasks import MODEL, Call
from physiostat.app.views import VIEWS
from physiostat.errors import InputError, require_extra
from physiostat.report.theme import new_figure, svg
from physiostat.result import Result
from physiostat.work import report_progress

_COMMON_LIBRARIES = ("physiostat.app.catalogue", "scipy.optimize", "scipy.ndimage", "jinja2")
# A worker serves one visitor, so this is that visitor's alone.
_latest: list[tuple[Result, Call]] = []


@dataclass(frozen=True)
class Outcome:
    command: str
    files: list[str]
    has_model: bool
    is_simulated: bool


def api_function(name: str) -> Any:
    area, _, function = name.partition(".")
    if area == "risk":
        require_extra("risk")
    return getattr(import_module(f"physiostat.{area}"), function)


def prepare() -> None:
    """Load what nearly every task needs, before a visitor comes."""
    for library in _COMMON_LIBRARIES:
        import_module(library)
    svg(new_figure()[0])


def warm_up(function: str) -> None:
    """Load the task's own libraries while the visitor chooses a file."""
    _latest.clear()
    api_function(function)


def run(function: str, call: Call, out: str, keep_model_in: Path) -> Outcome:
    _latest.clear()
    remove(Path(out))
    report_progress("Analysing", 0, 0)
    result = api_function(function)(*call.arguments, **call.keywords)
    report_progress("Drawing the report", 0, 0)
    result.save(out)
    _latest.append((result, call))
    if has_model := Path(out, MODEL).is_dir():
        remove(keep_model_in)
        shutil.copytree(Path(out, MODEL), keep_model_in)
    tables = sorted(path.name for path in Path(out).glob("*.csv"))
    return Outcome(call.command, tables, has_model, result.provenance.simulated)


def view(name: str, request: Mapping[str, Any]) -> dict[str, Any]:
    if not _latest:
        raise InputError("There is no result to show. Run the analysis again.")
    result, call = _latest[0]
    return VIEWS[name](result, call.keywords, **request)


def pack(archive: Path, out: str, inputs: Inputs, command: str) -> None:
    """The results, with whatever the command needs besides the visitor's own files."""
    ours = [Path(name) for held in inputs.held.values() if held.origin for name in held.names]
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        packed.writestr("command.txt", command + "\n")
        for top in [Path(out), *ours]:
            for path in [top, *sorted(top.rglob("*"))]:
                packed.write(path)
