"""What the development report says about a model's private background."""

import numpy as np

from physiostat.report.page import Block, Caution
from physiostat.risk.model import RiskModel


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
    if unseen := [
        f.label for f, v in zip(model.features, rows.T, strict=True) if np.isnan(v).all()
    ]:
        blocks.append(
            Caution(
                f"At this ε there are too few patients to describe {', '.join(unseen)}, so the "
                "calculator compares a value with a blank. Its risks are not affected."
            )
        )
    return blocks
