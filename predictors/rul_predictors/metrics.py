"""Error measures (Eqs. 33-35). An error is predicted less true RUL, so a late prediction is positive."""

import numpy as np
from numpy.typing import ArrayLike


def _errors(predicted: ArrayLike, truth: ArrayLike) -> np.ndarray:
    return np.asarray(predicted, float) - np.asarray(truth, float)


def rmse(predicted: ArrayLike, truth: ArrayLike) -> float:
    return float(np.sqrt(np.mean(_errors(predicted, truth) ** 2)))


def mae(predicted: ArrayLike, truth: ArrayLike) -> float:
    return float(np.mean(np.abs(_errors(predicted, truth))))


def r2(predicted: ArrayLike, truth: ArrayLike) -> float:
    """NaN if the truth is the same everywhere."""
    variance = np.var(np.asarray(truth, float))
    return float(1 - rmse(predicted, truth) ** 2 / variance) if variance else float("nan")


def score(predicted: ArrayLike, truth: ArrayLike) -> float:
    """Eq. 35: a sum that punishes late predictions more than early ones. Its constants are in cycles."""
    errors = _errors(predicted, truth)
    with np.errstate(over="ignore"):
        return float(np.sum(np.expm1(np.where(errors < 0, -errors / 13, errors / 10))))


def accuracy(predicted: ArrayLike, truth: ArrayLike) -> float:
    """Eq. 34: the percentage of errors within [-13, 10] cycles."""
    errors = _errors(predicted, truth)
    return float(100 * np.mean((errors >= -13) & (errors <= 10)))


def summarise(
    rul: np.ndarray, lower: np.ndarray, upper: np.ndarray, truth: np.ndarray, cap: float | None, step: float
) -> dict[str, float]:
    """All the measures, against truth held at the cap. Score and Accuracy count errors in sampling steps."""
    capped = np.minimum(truth, cap or np.inf)
    return {
        "units": len(truth),
        "rmse": rmse(rul, capped),
        "rmse_uncapped": rmse(rul, truth),
        "mae": mae(rul, capped),
        "r2": r2(rul, capped),
        "score": score(rul / step, capped / step),
        "accuracy": accuracy(rul / step, capped / step),
        "coverage": float(np.mean((lower <= capped) & (capped <= upper))),
        "width": float(np.mean(upper - lower)),
    }
