"""The two-piece logistic distribution, which has one scale to the left of its mode and another to the right.

It describes the logarithm of remaining life. A left scale of 1 is a steady rate of failure without warning, and small
scales are a failure that is seen coming. The arguments of each function broadcast against each other.
"""

import numpy as np
from scipy.special import logit


def quantile(chance: np.ndarray | float, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Find the value below which the distribution has a given chance.

    Args:
        chance: From 0 to 1.
        left: The left scale.
        right: The right scale.

    Returns:
        Its distance from the median.
    """
    return _from_mode(chance, left, right) - _from_mode(0.5, left, right)


def log_likelihood(error: np.ndarray, is_exact: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Measure how well the distribution explains what was seen.

    Args:
        error: A value's distance from the median.
        is_exact: False where the value is *censored*, so that the truth is only known to be higher.
        left: The left scale.
        right: The right scale.

    Returns:
        The logarithm of the density at an exact value, and of the chance of passing a censored one.
    """
    from_mode = error + _from_mode(0.5, left, right)
    is_left = from_mode < 0
    scale = np.where(is_left, left, right)
    distance = np.abs(from_mode) / scale
    softness = np.log1p(np.exp(-distance))

    log_density = np.log(2 / (left + right)) - distance - 2 * softness
    log_tail = log_density + softness + np.log(scale)  # The chance of lying further from the mode, on the same side.
    log_survival = np.where(is_left, np.log1p(-np.exp(log_tail)), log_tail)
    return np.where(is_exact, log_density, log_survival)


def _from_mode(chance: np.ndarray | float, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    left_mass = left / (left + right)
    is_left = chance < left_mass
    share_of_piece = np.where(is_left, chance / left_mass, (1 - chance) / (1 - left_mass))
    return np.where(is_left, left, -right) * logit(share_of_piece / 2)
