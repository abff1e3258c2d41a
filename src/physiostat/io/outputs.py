"""Writing results: whole or not at all, never over an input, and safe to open."""

import dataclasses
import hashlib
import json
import logging
import math
import os
import shutil
import tempfile
from collections.abc import Container, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from physiostat.errors import InputError

SUMMARY = "summary.json"
REPORT = "report.html"
_EDITABLE = (".csv", ".html")
_log = logging.getLogger(__name__)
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


def _earlier_summary(folder: Path) -> dict[str, Any]:
    """The summary that physiostat has written in `folder`; empty if there is none."""
    try:
        summary = dict(json.loads((folder / SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    return summary if "physiostat" in summary else {}


def _listed(summary: Mapping[str, Any]) -> set[str]:
    return {*summary.get("files", ()), *summary.get("earlier_files", ())}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def check_destination(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse to replace an input, or a file that physiostat did not write."""
    if os.path.lexists(folder) and not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(f"--out {folder} is a file; it must be a folder.")
    earlier = _earlier_summary(folder)
    ours = _listed(earlier) | ({SUMMARY} if earlier else set())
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
    """Write `summary.json` and `files`, unless that would replace an input or a stranger's file."""
    check_destination(folder, [*files, SUMMARY], inputs)
    replace_results(folder, summary, files)


def replace_results(folder: Path, summary: Mapping[str, Any], files: Mapping[str, Content]) -> None:
    """Nothing in `folder` changes until all are on disk. They then move in, in their order."""
    earlier = _earlier_summary(folder)
    present = {name for name in _listed(earlier) - set(files) if (folder / name).exists()}
    left, stale = sorted(present - {REPORT}), sorted(present & {REPORT})
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
            for name, content in files.items():
                _write(Path(staging, name), content)
            new = {n: _checksum(Path(staging, n)) for n in files if n.endswith(_EDITABLE)}
            old = earlier.get("checksums", {})
            checksums = new | {name: old[name] for name in left if name in old}
            listing = {"files": sorted(files), "earlier_files": left, "checksums": checksums}
            _write(Path(staging, SUMMARY), json_text({**summary, **listing}))
            for name in [*new, *stale]:
                _set_aside_if_edited(folder / name, [old.get(name), new.get(name)])
            for name in [SUMMARY, *files]:
                if (folder / name).is_dir():
                    _copy_additions(folder / name, Path(staging, name))
                    shutil.move(folder / name, Path(staging, f"{name}.old"))
                Path(staging, name).replace(folder / name)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def _set_aside_if_edited(path: Path, our_checksums: Container[str | None]) -> None:
    if path.is_file() and _checksum(path) not in our_checksums:
        names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
        aside = path.rename(next(name for name in names if not os.path.lexists(name)))
        _log.warning("%s may hold your edits, so it was kept as %s.", path, aside.name)


def replace_file(path: Path, content: Content) -> None:
    """Write one file whole or not at all, such as a step of a run that can resume."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as staging:
            _write(Path(staging, path.name), content)
            Path(staging, path.name).replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
