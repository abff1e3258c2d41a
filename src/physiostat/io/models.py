"""Saved models: a folder of `model.json` and `arrays.npz`, never pickle."""

import hashlib
import io
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from physiostat.errors import InputError
from physiostat.io import limits
from physiostat.io.outputs import json_text, plain
from physiostat.io.provenance import Provenance

_DESCRIPTION = "model.json"
_ARRAYS = "arrays.npz"

Model = TypeVar("Model")
# A saved model's folder, the results folder that holds it, a fit, or the fit's model.
ModelSource = str | os.PathLike[str] | Any


@dataclass(frozen=True)
class SavedModel:
    """A model as stored. `kind` names the analysis, and `version` the layout of its fields."""

    kind: str
    version: int
    fields: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    simulated: bool = False
    path: Path | None = None

    @property
    def provenance(self) -> Provenance:
        return Provenance(inputs=(self.path,) if self.path else (), simulated=self.simulated)

    def files(self) -> dict[str, str | bytes]:
        packed = io.BytesIO()
        np.savez_compressed(packed, allow_pickle=False, **self.arrays)
        description = {
            "kind": self.kind,
            "format_version": self.version,
            "simulated": self.simulated,
            "fields": plain(self.fields),
        }
        description["sha256"] = _checksum(description, packed.getvalue())
        return {_DESCRIPTION: json_text(description), _ARRAYS: packed.getvalue()}


def _checksum(description: Mapping[str, Any], packed: bytes) -> str:
    """Over the values, not the text, so that changed line ends do no harm."""
    values = {key: value for key, value in description.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode() + packed).hexdigest()


def load_model(path: str | os.PathLike[str], kind: str, newest_version: int) -> SavedModel:
    """Open a model folder, or a results folder that holds one."""
    folder = Path(path).parent if Path(path).name == _DESCRIPTION else Path(path)
    if (folder / "model" / _DESCRIPTION).is_file():
        folder /= "model"
    if not (folder / _DESCRIPTION).is_file():
        raise InputError(f"{path} is not a saved model: it holds no {_DESCRIPTION}.")
    try:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        found_kind, version = description["kind"], int(description["format_version"])
        packed = (folder / _ARRAYS).read_bytes() if version <= newest_version else b""
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model in {path} is damaged: {error}.") from error
    if found_kind != kind:
        raise InputError(f"{path} holds a {found_kind} model; this needs a {kind} model.")
    if version > newest_version:
        raise InputError(
            f"The model in {path} has format {version}, and this physiostat reads up to "
            f"{newest_version}. Upgrade physiostat."
        )
    if description.get("sha256") != _checksum(description, packed):
        raise InputError(f"The model in {path} is damaged: it has changed since it was saved.")
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        size = sum(part.file_size for part in archive.zip.infolist())
        limits.check_limit("bytes in a model", size, limits.MAX_BYTES)
        arrays = dict(archive)
    return SavedModel(
        kind, version, description["fields"], arrays, description["simulated"], folder
    )


def resolve_model(
    source: ModelSource,
    model_type: type[Model],
    kind: str,
    newest_version: int,
    restore: Callable[[SavedModel], Model],
) -> Model:
    """The model that `source` is or holds. `restore` rebuilds one that was saved."""
    if isinstance(source, str | os.PathLike):
        return restore(load_model(source, kind, newest_version))
    model = getattr(source, "model", source)
    if not isinstance(model, model_type):
        raise InputError(
            f"model is a {type(source).__name__}; it must be a {kind} fit or its folder."
        )
    return model
