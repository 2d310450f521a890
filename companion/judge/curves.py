"""Fits the curve that turns a model's log-odds into the probability of a failure."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from companion.judge.calibration import Curve


def fit_curve(log_odds: Sequence[float], failed: Sequence[bool], base_rate: float | None = None) -> Curve:
    """Needs both outcomes. `base_rate` is for planted cases, whose share of failures says nothing of real turns."""
    rate = float(np.mean(failed))
    wanted = rate if base_rate is None else base_rate
    weights = {True: wanted / rate, False: (1 - wanted) / (1 - rate)}
    model = LogisticRegression(class_weight=weights).fit(np.reshape(log_odds, (-1, 1)), failed)
    if (slope := float(model.coef_[0, 0])) <= 0:
        # A model that is surest where it is wrong is told apart from chance only by luck.
        return Curve(slope=0, shift=round(float(np.log(wanted / (1 - wanted))), 3))
    return Curve(slope=round(slope, 3), shift=round(float(model.intercept_[0]), 3))
