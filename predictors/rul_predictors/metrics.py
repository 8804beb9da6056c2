"""Measures of error in remaining useful life (RUL), from the paper's Eqs. 33-35.

An error is the predicted less the true RUL. A *late* prediction, which promises more life than there is, is positive.
"""

import numpy as np
from numpy.typing import ArrayLike

# The C-MAPSS challenge's tolerances, in cycles.
_EARLY_TOLERANCE = 13
_LATE_TOLERANCE = 10


def _errors(predicted: ArrayLike, truth: ArrayLike) -> np.ndarray:
    return np.asarray(predicted, float) - np.asarray(truth, float)


def rmse(predicted: ArrayLike, truth: ArrayLike) -> float:
    """Compute the root mean squared error (Eq. 33).

    Args:
        predicted: RUL, in any unit of time. Shape (N,).
        truth: In the same unit. Shape (N,).

    Returns:
        The error, in that unit.

    Example:
        >>> rmse([11, 27], [10, 20])
        5.0
    """
    return float(np.sqrt(np.mean(_errors(predicted, truth) ** 2)))


def mae(predicted: ArrayLike, truth: ArrayLike) -> float:
    """Compute the mean absolute error.

    Args:
        predicted: RUL, in any unit of time. Shape (N,).
        truth: In the same unit. Shape (N,).

    Returns:
        The error, in that unit.
    """
    return float(np.mean(np.abs(_errors(predicted, truth))))


def r2(predicted: ArrayLike, truth: ArrayLike) -> float:
    """Compute R², the share of the truth's variance that the predictions explain.

    Args:
        predicted: RUL, in any unit of time. Shape (N,).
        truth: In the same unit. Shape (N,).

    Returns:
        1 for perfect predictions, and 0 for always predicting the mean. NaN if the truth is the same everywhere.
    """
    variance = np.var(np.asarray(truth, float))
    if variance == 0:
        return float("nan")
    return float(1 - rmse(predicted, truth) ** 2 / variance)


def score(predicted: ArrayLike, truth: ArrayLike) -> float:
    """Compute the Score (Eq. 35), which punishes a late prediction more than an early one.

    Args:
        predicted: RUL, in cycles or sampling steps. Shape (N,).
        truth: In the same unit. Shape (N,).

    Returns:
        The sum of exp(error / 10) - 1 over late predictions, and exp(-error / 13) - 1 over early ones. 0 is best.

    Example:
        >>> round(score([120], [100]), 1), round(score([80], [100]), 1)
        (6.4, 3.7)
    """
    errors = _errors(predicted, truth)
    exponents = np.where(errors < 0, -errors / _EARLY_TOLERANCE, errors / _LATE_TOLERANCE)
    with np.errstate(over="ignore"):
        return float(np.sum(np.expm1(exponents)))


def accuracy(predicted: ArrayLike, truth: ArrayLike) -> float:
    """Compute the Accuracy (Eq. 34).

    Args:
        predicted: RUL, in cycles or sampling steps. Shape (N,).
        truth: In the same unit. Shape (N,).

    Returns:
        The percentage of predictions that are at most 13 early and at most 10 late.
    """
    errors = _errors(predicted, truth)
    tolerable = (errors >= -_EARLY_TOLERANCE) & (errors <= _LATE_TOLERANCE)
    return float(100 * np.mean(tolerable))


def summarise(
    rul: np.ndarray, lower: np.ndarray, upper: np.ndarray, truth: np.ndarray, cap: float | None, step: float
) -> dict[str, float]:
    """Compute every measure. All the arguments are in the fleet's unit of time.

    Args:
        rul: The predictions. Shape (N,).
        lower: Their intervals' lower ends. Shape (N,).
        upper: Their upper ends. Shape (N,).
        truth: The true RUL. Shape (N,).
        cap: The model's cap on RUL, if any. The truth is held at it, for all but `rmse_uncapped`.
        step: The sampling step. Score and Accuracy count errors in these.

    Returns:
        `units` (N), `rmse`, `rmse_uncapped`, `mae`, `r2`, `score`, `accuracy`, `coverage` (the share of true values
        within their intervals) and `width` (the intervals' mean).
    """
    capped = np.minimum(truth, cap or np.inf)
    covered = (lower <= capped) & (capped <= upper)
    return {
        "units": len(truth),
        "rmse": rmse(rul, capped),
        "rmse_uncapped": rmse(rul, truth),
        "mae": mae(rul, capped),
        "r2": r2(rul, capped),
        "score": score(rul / step, capped / step),
        "accuracy": accuracy(rul / step, capped / step),
        "coverage": float(np.mean(covered)),
        "width": float(np.mean(upper - lower)),
    }
