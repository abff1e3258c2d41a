"""A finished risk model: what it needs, what it predicts and how well it did."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from physiostat.errors import InputError
from physiostat.io.models import ModelSource, SavedModel, resolve_model
from physiostat.io.provenance import Provenance
from physiostat.risk.columns import Feature
from physiostat.risk.predictors import Kernel, Linear, Network, Predictor, Trees
from physiostat.risk.preparation import Coding, Imputer, Preparation
from physiostat.risk.privacy.background import Background, Privacy
from physiostat.risk.storage import pack, unpack
from physiostat.stats.calibration import Calibration, risk_from_log_odds
from physiostat.stats.estimate import Estimate

KIND, VERSION = "risk", 1
_CELLS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Member:
    """One tuned algorithm. `settings["inputs"]` says which prepared inputs it takes."""

    algorithm: str
    settings: Mapping[str, Any]
    predictor: Predictor
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Pipeline:
    """risk = expit(calibration(Σ weight × member's log odds)); high from `threshold` up."""

    preparation: Preparation
    members: tuple[Member, ...]
    calibration: Calibration = Calibration()
    threshold: float = 0.5

    def risk(self, x: np.ndarray) -> np.ndarray:
        log_odds = np.zeros(len(x))
        step = _CELLS_AT_ONCE // max(100, len(self.preparation.coding.source))
        for start in range(0, len(x), step):
            inputs = self.preparation(x[start : start + step])
            for member in self.members:
                own = member.predictor(inputs[member.settings["inputs"]])
                log_odds[start : start + step] += member.weight * own
        return risk_from_log_odds(self.calibration(log_odds))


@dataclass(frozen=True, eq=False, kw_only=True)
class RiskModel:
    """Holds no patient's row.

    features: those that the model uses, in the order of a feature matrix's columns.
    validation: held-out estimates by name (`auroc`, `brier`, `sensitivity`, …).
    validated_by: how they were held out, as a phrase.
    background: synthetic rows for SHAP, made with differential privacy.
    """

    title: str
    outcome: str
    features: tuple[Feature, ...]
    pipeline: Pipeline
    rows: int
    events: int
    sites: int
    validation: Mapping[str, Estimate]
    validated_by: str
    background: Background | None = None
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def threshold(self) -> float:
        return self.pipeline.threshold

    def risk(self, x: np.ndarray) -> np.ndarray:
        """The risk of each row of a feature matrix (see `physiostat.risk.columns`)."""
        x = np.atleast_2d(np.asarray(x, dtype=float))
        if x.shape[1] != len(self.features):
            raise InputError(f"x has {x.shape[1]} columns; the model takes {len(self.features)}.")
        return self.pipeline.risk(x)

    def saved(self) -> SavedModel:
        unsourced = replace(self, provenance=None)  # type: ignore[arg-type]
        return pack(unsourced, KIND, VERSION, self.provenance.simulated)


PIPELINE_TYPES = (Pipeline, Preparation, Coding, Imputer, Member, Calibration)
PREDICTOR_TYPES = (Linear, Kernel, Trees, Network)


def open_model(model: ModelSource) -> RiskModel:
    """From a saved model's folder, the results folder that holds it, or a fit."""
    return resolve_model(model, RiskModel, KIND, VERSION, _restore)


def _restore(saved: SavedModel) -> RiskModel:
    own_types = (RiskModel, Feature, Estimate, Background, Privacy)
    opened = unpack(saved, (*own_types, *PIPELINE_TYPES, *PREDICTOR_TYPES))
    # JSON has no NaN, so a figure that could not be estimated was saved as null.
    validation = {
        name: Estimate(*(math.nan if value is None else value for value in astuple(estimate)))
        for name, estimate in opened.validation.items()
    }
    return replace(opened, validation=validation, provenance=saved.provenance)
