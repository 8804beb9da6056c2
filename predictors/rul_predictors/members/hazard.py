"""A regression of the rate of failure on a unit's summaries, for large fleets in which most units have not failed.

There the other members learn mostly from lives that were filled in. This one learns only from what was seen: whether a
unit failed within a short time of each row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

HORIZON = 0.4  # In median lives.
_RIDGE = 4
_NEWTON_STEPS = 10
_LEAST_FAILURES = 50


def suits_hazard(failed: np.ndarray) -> bool:
    """Tell whether a fleet is one to try the regression on.

    Args:
        failed: Whether each unit failed. Shape (units,).

    Returns:
        True if many did, but under half.
    """
    return bool(_LEAST_FAILURES <= failed.sum() < len(failed) / 2)


@dataclass(frozen=True)
class Hazard:
    """A Poisson regression.

    Attributes:
        coefficients: Of the standardised summaries. Shape (features,).
        intercept: The logarithm of an average unit's failures in each sampling step.
    """

    coefficients: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, features: np.ndarray, lasted: np.ndarray, failed: np.ndarray, steps: np.ndarray, life: float) -> Self:
        """Find the likeliest coefficients, by Newton's method.

        Args:
            features: Standardised. Shape (rows, features).
            lasted: The time from each row to its unit's end, in sampling steps. Shape (rows,).
            failed: Whether that end was a failure. Shape (rows,).
            steps: The sampling steps that each row stands for. Shape (rows,).
            life: The median life, in sampling steps.

        Returns:
            The regression.
        """
        horizon = HORIZON * life
        weights = steps / horizon  # So each failure counts once, over all the rows that it lies ahead of.
        failures = torch.from_numpy(weights * (failed & (lasted <= horizon)))
        exposures = torch.from_numpy(weights * (np.minimum(lasted, horizon) + 0.5))
        terms = torch.from_numpy(np.column_stack([np.ones(len(features)), features]))
        ridge = torch.full((terms.shape[1],), _RIDGE, dtype=torch.float64)
        ridge[0] = 1e-6

        solution = torch.zeros_like(ridge)
        solution[0] = torch.log((failures.sum() + 0.5) / exposures.sum())
        for _ in range(_NEWTON_STEPS):
            expected = exposures * torch.exp(terms @ solution)
            gradient = (failures - expected) @ terms - ridge * solution
            # Taking the larger of the two counts shortens the steps, which would otherwise overshoot from below.
            curvature = (terms.T * torch.maximum(expected, failures)) @ terms + torch.diag(ridge)
            solution += torch.linalg.solve(curvature, gradient)
        return cls(coefficients=solution[1:].numpy(), intercept=float(solution[0]))

    def log_life(self, features: np.ndarray) -> np.ndarray:
        """Give the mean life that a unit would have at its present rate of failure.

        Args:
            features: Standardised. Shape (N, features).

        Returns:
            Its logarithm, in sampling steps. Shape (N,).
        """
        return -self.intercept - np.einsum("nf,f->n", features, self.coefficients)
