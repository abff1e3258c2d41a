"""Writing results: whole or not at all, never over an input, and safe to open."""

import dataclasses
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from physiostat.errors import InputError

SUMMARY = "summary.json"
REPORT = "report.html"
# A spreadsheet would run text that starts like this, unless it is simply a number.
_FORMULA = r"^\s*[=+\-@\t\r]"
_NUMBER = r"^[-+]?[\d.]+$"

# Text, bytes, a table to write as CSV, or a folder of these.
Content = str | bytes | pl.DataFrame | Mapping[str, Any]


def plain(value: Any) -> Any:
    """`value` in JSON's own types. A number that is not finite becomes null."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, pl.DataFrame):
        value = value.to_dicts()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_text(value: Any) -> str:
    return json.dumps(plain(value), indent=2, ensure_ascii=False) + "\n"


def _as_inert_text(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(is_formula).then("'" + text).otherwise(text)


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """CSV in which a formula stays text, and NaN is an empty cell."""
    headers = pl.DataFrame({"h": frame.columns}).select(_as_inert_text(pl.col("h"))).to_series()
    columns = []
    for position, (header, dtype) in enumerate(zip(headers, frame.dtypes, strict=True)):
        column = pl.nth(position)
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            column = _as_inert_text(column.cast(pl.String))
        columns.append((column.fill_nan(None) if dtype.is_float() else column).alias(header))
    frame.select(columns).write_csv(path)


def _write(path: Path, content: Content) -> None:
    if isinstance(content, Mapping):
        path.mkdir()
        for name, item in content.items():
            _write(path / name, item)
        return
    if isinstance(content, pl.DataFrame):
        write_csv(content, path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _earlier_outputs(folder: Path) -> list[str]:
    """The names that physiostat has written in `folder`, by its summary there."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        return (
            [SUMMARY, *summary["files"], *summary["earlier_files"]]
            if "physiostat" in summary
            else []
        )
    except (OSError, ValueError, KeyError, TypeError):
        return []


def check_destination(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse to replace an input, or a file that physiostat did not write."""
    if os.path.lexists(folder) and not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(f"--out {folder} is a file; it must be a folder.")
    ours = _earlier_outputs(folder)
    sources = [part for path in inputs for part in (path.resolve(), *path.resolve().parents)]
    for target in (folder / name for name in names if os.path.lexists(folder / name)):
        if any(source.exists() and target.samefile(source) for source in sources):
            raise InputError(f"Writing {target} would replace an input. Choose another --out.")
        if target.name not in ours:
            raise InputError(f"{target} exists and is not an earlier result. Choose another --out.")


def _copy_additions(old: Path, new: Path) -> None:
    """What the user has put in a folder of ours stays when that folder is replaced."""
    ours = [path.name for path in new.iterdir()]
    shutil.copytree(old, new, dirs_exist_ok=True, ignore=lambda at, _: ours * (Path(at) == old))


def write_results(
    folder: Path,
    summary: Mapping[str, Any],
    files: Mapping[str, Content],
    inputs: Iterable[Path] = (),
) -> None:
    """Write `summary.json` and `files`. Nothing in `folder` changes until all are on disk."""
    check_destination(folder, [*files, SUMMARY], inputs)
    earlier = set(_earlier_outputs(folder)) - {SUMMARY}
    stale_report = REPORT in earlier and REPORT not in files
    kept = {name for name in earlier - {REPORT} if (folder / name).exists()}
    listing = json_text(
        {**summary, "files": sorted(files), "earlier_files": sorted(kept - set(files))}
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
            staged = {SUMMARY: listing, **files}
            for name, content in staged.items():
                _write(Path(staging, name), content)
            for name in staged:
                if (folder / name).is_dir():
                    _copy_additions(folder / name, Path(staging, name))
                    shutil.move(folder / name, Path(staging, f"{name}.old"))
                Path(staging, name).replace(folder / name)
        if stale_report:
            (folder / REPORT).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def replace_file(path: Path, content: Content) -> None:
    """Write one file whole or not at all, such as a step of a run that can resume."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as staging:
            _write(Path(staging, path.name), content)
            Path(staging, path.name).replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
