"""Agreement between two raters."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def kappas(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Quadratic-weighted Cohen's kappa along the last axis. NaN where both give one and the same rating throughout."""
    a, b = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    by_chance = a.var(-1) + b.var(-1) + (a.mean(-1) - b.mean(-1)) ** 2
    with np.errstate(invalid="ignore"):
        return np.asarray(1 - ((a - b) ** 2).mean(-1) / by_chance)


def kappa(first: ArrayLike, second: ArrayLike) -> float:
    """Where it is undefined, nothing has been shown, so it counts as 0."""
    return float(np.nan_to_num(kappas(first, second)))
