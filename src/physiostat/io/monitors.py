"""WFDB, EDF and VitalDB files, through their own libraries. No patient field is read."""

import contextlib
import gzip
import io
import math
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from physiostat.errors import InputError
from physiostat.io import limits
from physiostat.io.sources import check_unpacked_size

_WAVE = 1  # VitalDB's type of a sampled track.
Samples = tuple[np.ndarray, np.ndarray]
# What the three libraries raise on a damaged file.
_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    EOFError,
    TypeError,
    ArithmeticError,
    RuntimeError,
    struct.error,
    zlib.error,
)


@dataclass(frozen=True)
class Channel:
    """`load` gives the times in seconds and the physical values."""

    name: str
    unit: str
    load: Callable[[], Samples]


@dataclass(frozen=True)
class MonitorFile:
    channels: list[Channel]
    origin_s: float | None = None
    notes: tuple[str, ...] = ()


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{Path(error.filename or '').name} does not exist.") from error
    except _DAMAGE as error:
        raise InputError(f"the file is damaged or cut short ({type(error).__name__}).") from error


def _evenly_timed(values: np.ndarray, rate_hz: float) -> Samples:
    return np.arange(len(values)) / rate_hz, np.asarray(values, dtype=float)


def _check_samples(count: float) -> None:
    limits.check_limit("samples in a channel", int(count), limits.MAX_SAMPLES, "Split the file.")


def _open_wfdb(path: Path) -> MonitorFile:
    import wfdb

    # An absolute path, so that the library never takes the name for an address.
    record = str(path.resolve().with_suffix(""))
    header = wfdb.rdheader(record, rd_segments=True)
    units: dict[str, str] = {}
    for segment in filter(None, getattr(header, "segments", [header])):
        if None in (segment.sig_name or []):
            raise InputError("a signal has no name. Add one at the end of its line in the header.")
        units |= dict(zip(segment.sig_name or [], segment.units or [], strict=True))
        _check_samples((header.sig_len or 0) * max(segment.samps_per_frame or [1]))

    @_reading()
    def load(name: str) -> Samples:
        read = wfdb.read_record(record, channel_names=[name], layout="expanded").signals
        return _evenly_timed(read.values[0], header.fs * read.samples_per_frame[0])

    return MonitorFile([Channel(name, unit, partial(load, name)) for name, unit in units.items()])


def _open_edf(path: Path) -> MonitorFile:
    import edfio

    with warnings.catch_warnings(record=True) as faults:
        warnings.simplefilter("always", UserWarning)
        edf = edfio.read_edf(path)
    notes = tuple(
        f"The EDF file: {fault.message}" for fault in faults if fault.category is UserWarning
    )
    if not edf.is_continuous:
        raise InputError("it is a discontinuous EDF+ file. Export each part as its own file.")

    @_reading()
    def load(signal: Any) -> Samples:
        _check_samples(edf.duration * signal.sampling_frequency)
        return _evenly_timed(signal.data, signal.sampling_frequency)

    return MonitorFile(
        [Channel(s.label, s.physical_dimension, partial(load, s)) for s in edf.signals], notes=notes
    )


def _open_vital(path: Path) -> MonitorFile:
    import vitaldb

    with contextlib.suppress(EOFError, gzip.BadGzipFile):  # A recorder that lost power.
        check_unpacked_size(path.read_bytes())
    vital = vitaldb.VitalFile(None)
    vital.dtstart = vital.dtend = 0
    with contextlib.redirect_stdout(io.StringIO()):
        if not vital.load_vital(str(path.resolve())):
            raise InputError("the file is damaged, or not a VitalDB file.")

    @_reading()
    def load(name: str) -> Samples:
        rate_hz = vital.trks[name].srate
        _check_samples(math.ceil((vital.dtend - vital.dtstart) * rate_hz))
        return _evenly_timed(vital.get_track_samples(name, 1 / rate_hz), rate_hz)

    waves = {
        name: track for name, track in vital.trks.items() if track.type == _WAVE and track.recs
    }
    channels = [Channel(name, track.unit, partial(load, name)) for name, track in waves.items()]
    return MonitorFile(channels, vital.dtstart)


_OPENERS = {".hea": _open_wfdb, ".edf": _open_edf, ".vital": _open_vital, ".vit": _open_vital}
MONITOR_SUFFIXES = tuple(_OPENERS)


def _header_of(path: Path) -> Path:
    """A WFDB record may be named by its header, its signal file, or without a suffix."""
    header = path.with_suffix(".hea") if path.suffix in ("", ".dat", ".mat") and path.name else path
    return header if header.is_file() else path


def is_monitor_file(path: Path) -> bool:
    return _header_of(path).suffix.lower() in _OPENERS


@_reading()
def open_monitor_file(path: Path) -> MonitorFile:
    path = _header_of(path)
    limits.check_limit("bytes", path.stat().st_size, limits.MAX_BYTES, "Split the file.")
    return _OPENERS[path.suffix.lower()](path)


def _wfdb_header(path: Path) -> Any:
    import wfdb

    with contextlib.suppress(*_DAMAGE):  # Reported when the record itself is read.
        return wfdb.rdheader(str(path.resolve().with_suffix("")))
    return None


def segment_headers(path: Path) -> list[Path]:
    """The headers that are only parts of the WFDB record at `path`."""
    names = getattr(_wfdb_header(path), "seg_name", []) if path.suffix == ".hea" else []
    return [path.with_name(f"{name}.hea") for name in names]


def companion_files(path: Path) -> list[Path]:
    """The files that hold the samples of the WFDB record at `path`."""
    headers = [
        _wfdb_header(part) for part in (path, *segment_headers(path)) if part.suffix == ".hea"
    ]
    names = {name for header in headers for name in getattr(header, "file_name", None) or []}
    return [path.parent / name for name in sorted(names)]
