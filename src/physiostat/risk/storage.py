"""Nested dataclasses as a saved model's JSON and arrays, and back."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from physiostat.io.models import SavedModel


def pack(value: Any, kind: str, version: int, simulated: bool = False) -> SavedModel:
    arrays: dict[str, np.ndarray] = {}

    def flatten(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            arrays[f"a{len(arrays)}"] = item
            return {"@array": f"a{len(arrays) - 1}"}
        if dataclasses.is_dataclass(item):
            parts = {f.name: flatten(getattr(item, f.name)) for f in dataclasses.fields(item)}
            return {"@type": type(item).__name__, **parts}
        if isinstance(item, Mapping):
            return {"@items": [[key, flatten(part)] for key, part in item.items()]}
        return [flatten(part) for part in item] if isinstance(item, list | tuple) else item

    return SavedModel(kind, version, flatten(value), arrays, simulated)


def unpack(saved: SavedModel, types: Iterable[type]) -> Any:
    """Builds no class but those in `types`. Lists come back as tuples."""
    allowed = {cls.__name__: cls for cls in types}

    def build(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(build, item))
        if not isinstance(item, Mapping):
            return item
        if "@array" in item:
            return saved.arrays[item["@array"]]
        if "@items" in item:
            return {key: build(part) for key, part in item["@items"]}
        parts = {name: build(part) for name, part in item.items() if name != "@type"}
        return allowed[item["@type"]](**parts)

    return build(saved.fields)
