"""Study files: the outcome, the site and the candidate features, in TOML."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from physiostat.errors import InputError
from physiostat.io.provenance import Provenance
from physiostat.io.units import Conversion
from physiostat.risk.columns import Feature

READY_MADE = Path(__file__).parent / "studies"
Config = str | os.PathLike[str] | Mapping[str, Any]


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


Schema = TypeVar("Schema", bound=Strict)


class Declared(Strict):
    """One `[features.NAME]` table. With no levels, unit or range, the data decide its kind."""

    label: str = ""
    unit: str = ""
    range: tuple[float, float] | None = None
    levels: tuple[str, ...] = ()
    level_labels: tuple[str, ...] = ()
    other_units: dict[str, Conversion] = {}
    missing_codes: tuple[float, ...] = ()
    aliases: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _agrees(self) -> "Declared":
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [lowest, highest]")
        if self.levels and (self.range or self.unit):
            raise ValueError("a feature has levels, or a unit and range, but not both")
        if len({level.casefold() for level in self.levels}) < len(self.levels):
            raise ValueError("levels must all differ")
        if len(self.level_labels) not in (0, len(self.levels)):
            raise ValueError("level_labels must have one label for each level")
        return self

    @property
    def has_kind(self) -> bool:
        return bool(self.levels or self.unit or self.range)

    def feature(self, name: str) -> Feature:
        return Feature(name, self.label or name, **self.model_dump(exclude={"label"}))


class Study(Strict):
    title: str = ""
    outcome: str = ""
    outcome_label: str = ""
    event: tuple[str, ...] = ()
    site: str = ""
    patient: str = ""
    sex: str = ""
    age: str = ""
    sensitivity: float | None = None
    features: dict[str, Declared] = {}


def read_config(config: Config, schema: type[Schema], folder: Path) -> tuple[Schema, Provenance]:
    """A TOML file, the name of one that ships in `folder`, or the same content as a dict."""
    shipped = {path.stem: path for path in sorted(folder.glob("*.toml"))}
    name, provenance = "config", Provenance()
    try:
        if not isinstance(config, Mapping):
            path = shipped.get(str(config), Path(config))
            name, provenance = path.name, Provenance(inputs=(path,))
            if not path.is_file():
                raise InputError(
                    f"{config} is not a TOML file, nor one of the ready-made: {', '.join(shipped)}."
                )
            config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return schema.model_validate(config), provenance
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{name} cannot be read as TOML: {error}.") from None
