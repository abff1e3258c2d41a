"""What the development report says about a model's private background."""

import numpy as np

from physiostat.report.page import Block, Caution
from physiostat.risk.columns import Feature
from physiostat.risk.model import RiskModel

_COMMON_SHARE = 0.1


def _is_swamped(feature: Feature, made: np.ndarray, real: np.ndarray) -> bool:
    """Whether the synthetic values are all blank, or lack a level that many patients have."""
    common = [i for i in range(len(feature.levels)) if np.mean(real == i) >= _COMMON_SHARE]
    return bool(np.isnan(made).all() or not np.isin(common, made).all())


def describe_background(model: RiskModel, x: np.ndarray) -> list[Block]:
    """`x` is the training matrix. These figures are for the report, and are not private."""
    if model.background is None:
        return []
    rows = model.background.rows
    blocks: list[Block] = [
        f"For the calculator's explanations the model keeps {model.background}. Their mean risk "
        f"is {model.risk(rows).mean():.1%}; that of the real rows is {model.risk(x).mean():.1%}. "
        "The guarantee covers those synthetic rows, not the fitted model or this report."
    ]
    columns = zip(model.features, rows.T, x.T, strict=True)
    if unseen := [own.label for own, made, real in columns if _is_swamped(own, made, real)]:
        blocks.append(
            Caution(
                f"At this ε there are too few patients to describe {', '.join(unseen)}, so the "
                "calculator's reference patients have blanks there. Its risks are not affected."
            )
        )
    return blocks
